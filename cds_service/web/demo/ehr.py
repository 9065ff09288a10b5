"""The mock EHR's side of CDS Hooks: it builds requests and keeps the orders signed so far."""

import uuid
from dataclasses import dataclass, field

from cds_service.sources.addresses import is_within
from cds_service.web.demo.catalogue import stamped
from cds_service.web.demo.cds_client import CdsClient, Exchange
from cds_service.web.demo.filed import Filed
from cds_service.web.demo.oauth import AuthServer
from cds_service.web.demo.records import USER, Json, Records, Unavailable

ORDER_TYPES = ("ServiceRequest", "MedicationRequest")


@dataclass
class Ehr:
    records: Records
    client: CdsClient
    fhir_base: str
    # None when the records are on someone else's server, for which we have no token to give.
    auth: AuthServer | None
    filed: Filed = field(default_factory=Filed)

    def sign(self, patient: str, orders: list[Json]) -> None:
        for order in orders:
            self.filed.put(patient, stamped(order, patient, "active"))

    def fire(self, patient: str, draft: Json | None = None) -> Exchange:
        """Calls order-sign for a draft order, else patient-view."""
        hook = "order-sign" if draft else "patient-view"
        context: Json = {"userId": USER, "patientId": patient}
        if draft:
            orders = {"type": "collection", "entry": [{"resource": draft}]}
            context["draftOrders"] = {"resourceType": "Bundle", **orders}
        service = self.client.service_for(hook)
        request = {
            "hook": hook,
            "hookInstance": str(uuid.uuid4()),
            "context": context,
            "fhirServer": self.fhir_base,
        }
        prefetch = {"prefetch": self._prefetch(service.get("prefetch", {}), patient)}
        if self.auth is None:
            return self.client.call(service, request | prefetch)
        with self.auth.grants.lend(patient) as authorization:
            request["fhirAuthorization"] = authorization
            return self.client.call(service, request | prefetch)

    def launch(self, patient: str, url: str, app_context: str | None) -> str:
        """The address that launches the app of a card's smart link."""
        self.records.get(f"Patient/{patient}")
        if self.auth is None or not is_within(url, self.auth.app.redirect_uri.rpartition("/")[0]):
            raise Unavailable("This app is not registered with the EHR.", 400)
        return f"{url}{'&' if '?' in url else '?'}{self.auth.launch(patient, app_context)}"

    def _prefetch(self, templates: dict[str, str], patient: str) -> Json:
        filled = {}
        for key, template in templates.items():
            path = template.replace("{{context.patientId}}", patient)
            kind = path.partition("?")[0].partition("/")[0]
            # Another's server does not hold what is filed here.
            if self.filed.of(patient, kind) or self._volunteers(kind):
                try:
                    filled[key] = self.filed.added_to(self.records, path)
                except Unavailable as error:
                    filled[key] = error.outcome
        return filled

    def _volunteers(self, kind: str) -> bool:
        """Like a real EHR it fills only some keys, so the service has to fetch the rest."""
        if self.auth is None:
            return kind == "Patient"
        return kind not in ("Observation", "Encounter")
