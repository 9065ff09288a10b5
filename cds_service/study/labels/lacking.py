"""An export without a single diagnosis or drug left them out: it does not deny them."""

from collections.abc import Collection

from cds_service.chart.records import Records
from cds_service.fhir.resources import Condition, MedicationAdministration, MedicationRequest
from cds_service.study.labels.methods import NAMES

_DIAGNOSES, _DRUGS = "diagnosis", "drug order or dose"
_NEEDS = {"icd": (_DIAGNOSES,), "kim": (_DIAGNOSES, _DRUGS)}


def lists_in(records: Records) -> frozenset[str]:
    """Those of which this patient has any entry."""
    entries = {
        _DIAGNOSES: bool(records.of(Condition)),
        _DRUGS: bool(records.of(MedicationRequest) or records.of(MedicationAdministration)),
    }
    return frozenset(name for name, found in entries.items() if found)


def why_no_zero(method: str, held: Collection[str]) -> list[str]:
    """Empty if the method can say "no". `held` are the lists that any patient has."""
    return [
        f'The records hold no {what} at all, so the {NAMES[method]} method gives no "no".'
        for what in _NEEDS.get(method, ())
        if what not in held
    ]
