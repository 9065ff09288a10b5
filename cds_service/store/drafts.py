"""Orders that were being signed. They are in no chart yet, so the app learns of them here."""

from sqlalchemy import bindparam, select

from cds_service.fhir.dates import HOUR, MINUTE
from cds_service.store.audit import assessment_of
from cds_service.store.database import Database
from cds_service.store.schema import PatientKey, assessments, drafts, of_patient

KEPT_FOR = HOUR
# Where the EHR does not say which card was clicked, a signing this recent is taken for it.
JUST_NOW = 10 * MINUTE

_CALL = select(*assessments.c[(*PatientKey._fields, "service", "shown")]).where(
    assessments.c.id == bindparam("id")
)
_DRAFTS = (
    select(*drafts.c["id", "user_id", "expires", "orders"])
    .where(*of_patient(drafts), drafts.c.expires > bindparam("now"))
    .order_by(drafts.c.expires.desc())
)


def keep(
    database: Database, key: PatientKey, user: str, assessment: str, orders: str, now: float
) -> None:
    row = {"id": assessment, "expires": now + KEPT_FOR, "user_id": user, "orders": orders}
    database.add(drafts, key._asdict() | row)


def origin_of(database: Database, card: str) -> tuple[PatientKey | None, bool]:
    """Whose card it is, and whether it was about an operation that was being signed."""
    for *key, hook, shown in database.read(_CALL, id=assessment_of(card)):
        return PatientKey(*key), hook == "order-sign" and "deliriumRisk" in shown.split()
    return None, False


def behind(database: Database, key: PatientKey, user: str, card: str, now: float) -> str:
    """The orders of that card or, without one, those that the user was signing just now."""
    for assessment, signer, expires, orders in database.read(_DRAFTS, **key._asdict(), now=now):
        is_recent = signer == user and now - (expires - KEPT_FOR) < JUST_NOW
        if assessment == assessment_of(card) if card else is_recent:
            return str(orders)
    return ""
