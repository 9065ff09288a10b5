"""The mock EHR's side of CDS Hooks: it builds requests and keeps the orders signed so far."""

import uuid
from dataclasses import dataclass, field

from cds_service.web.demo.catalogue import stamped
from cds_service.web.demo.cds_client import CdsClient, Exchange
from cds_service.web.demo.fhir_api import Grants
from cds_service.web.demo.records import Json, Records, Unavailable, extended

ORDER_TYPES = ("ServiceRequest", "MedicationRequest")


@dataclass
class Ehr:
    records: Records
    client: CdsClient
    fhir_base: str
    # None when the records are on someone else's server, for which we have no token to give.
    grants: Grants | None
    signed: dict[str, list[Json]] = field(default_factory=dict)

    def sign(self, patient: str, orders: list[Json]) -> None:
        self.signed.setdefault(patient, []).extend(stamped(o, patient, "active") for o in orders)

    def fire(self, patient: str, draft: Json | None = None) -> Exchange:
        """Calls order-sign for a draft order, else patient-view."""
        hook = "order-sign" if draft else "patient-view"
        context: Json = {"userId": "Practitioner/demo", "patientId": patient}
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
        if self.grants is None:
            return self.client.call(service, request | prefetch)
        with self.grants.lend(patient) as authorization:
            request["fhirAuthorization"] = authorization
            return self.client.call(service, request | prefetch)

    def _prefetch(self, templates: dict[str, str], patient: str) -> Json:
        filled = {}
        for key, template in templates.items():
            path = template.replace("{{context.patientId}}", patient)
            kind = path.partition("?")[0].partition("/")[0]
            signed = [o for o in self.signed.get(patient, []) if o["resourceType"] == kind]
            # Orders held in memory can reach the service in no other way.
            if signed or self._volunteers(kind):
                try:
                    filled[key] = extended(self.records.get(path), signed)
                except Unavailable as error:
                    filled[key] = error.outcome
        return filled

    def _volunteers(self, kind: str) -> bool:
        """Like a real EHR it fills only some keys, so the service has to fetch the rest."""
        if self.grants is None:
            return kind == "Patient"
        return kind not in ("Observation", "Encounter")
