"""The app's launch from the EHR, for one patient."""

import re
import time

from cds_service.config import App, Client
from cds_service.fhir.resources import RECORD_TYPES
from cds_service.sources.ehr import FHIR_ID
from cds_service.sources.smart import Endpoints, Tokens, scopes_for
from cds_service.store import drafts
from cds_service.store.schema import PatientKey
from cds_service.web.app.session import OPEN_AGAIN, Access, Session
from cds_service.web.pages import Problem
from cds_service.web.signin import Identity, SignIn, scope_version

WRITTEN_TYPES = "Observation", "RiskAssessment"
_UUID = re.compile(r"[0-9a-f-]{36}")


class Launcher(SignIn[App]):
    home, name, again = "/app", "app", OPEN_AGAIN

    def registered(self, client: Client) -> tuple[App, tuple[str, ...]] | None:
        return (client.app, client.fhir_servers) if client.app else None

    @staticmethod
    def scope(settings: App, endpoints: Endpoints, launched: bool) -> str:
        read = ["Patient", *(kind.__name__ for kind in RECORD_TYPES), "Medication"]
        written = WRITTEN_TYPES if settings.write else ()
        return scopes_for(read, written, scope_version(settings, endpoints))

    def admit(self, who: Identity, settings: App) -> dict[str, object]:
        if not FHIR_ID.fullmatch(patient := who.tokens.patient or ""):
            raise Problem(403, "The EHR named no patient", "Open a patient's chart first.")
        key = PatientKey(who.client.name, who.server, patient)
        orders = self._drafts(key, who.user, who.tokens)
        access = Access(key, who.user, who.name, who.tokens.access_token, who.scope, orders)
        session = Session.begin(self.service, access, settings)
        return {"secret": session.row.secret, "patient": patient, "label": session.label}

    def _drafts(self, key: PatientKey, user: str, tokens: Tokens) -> str | None:
        context = tokens.app_context
        card = context if isinstance(context, str) and _UUID.fullmatch(context) else ""
        database = self.service.keeper.database
        of, was_signing = drafts.origin_of(database, card) if card else (None, False)
        # A hook call may name no server.
        if of and of._replace(server=of.server or key.server) != key:
            advice = "The EHR launched the app for one patient from another's card. "
            raise Problem(403, "The card is for another patient", advice + OPEN_AGAIN)
        orders = drafts.behind(database, key, user, card, time.time())
        return None if was_signing and not orders else orders
