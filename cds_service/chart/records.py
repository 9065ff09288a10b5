"""One patient's resources, as a source delivers them."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from cds_service.fhir.decode import Page, R
from cds_service.fhir.resources import Location, Medication, Observation, Patient, Record

Owned = TypeVar("Owned", bound=Record)

# Of an Observation.
VOID = {"entered-in-error", "cancelled"}


class Seen(NamedTuple):
    """What the chart showed of an input to the clinician who answered it."""

    value: bool | float | None
    evidence: frozenset[str]


class Grouped(NamedTuple):
    by_code: dict[bytes, list[Observation]]
    # Those that have components.
    panels: list[Observation]
    of: list[Observation]
    size: int


@dataclass(eq=False)
class Records:
    patient: Patient
    resources: defaultdict[type, list[Any]] = field(default_factory=lambda: defaultdict(list))
    # By every key that a reference may use.
    medications: ChainMap[str, Medication] = field(default_factory=ChainMap)
    # The name of each resource type whose list is not whole, and why.
    gaps: dict[str, str] = field(default_factory=dict)
    # The orders being signed.
    signing: Page = field(default_factory=Page)
    locations: Mapping[str, Location] = field(default_factory=dict)
    # By the source of each answer that was given in the app.
    seen: Mapping[str, Seen] = field(default_factory=dict)
    # The source sorted the records by patient itself, so none can be somebody else's.
    is_sorted: bool = False

    def __post_init__(self) -> None:
        # What references to the patient end in. A record with no subject came in their search.
        self.keys = self.patient.keys | {""}
        self._reference = self.patient.source
        self._grouped: Grouped | None = None

    def of(self, kind: type[R]) -> list[R]:
        return self.resources.get(kind, [])

    def add(self, page: Page) -> None:
        for kind, resources in page.resources.items():
            self.resources[kind] += resources

    def owns(self, record: Record) -> bool:
        usual = record.subject is not None and record.subject.reference == self._reference
        return usual or self.is_sorted or record.owner in self.keys

    def owned(self, records: list[Owned]) -> list[Owned]:
        return records if self.is_sorted else [*filter(self.owns, records)]

    def grouped_observations(self) -> Grouped:
        """The patient's own that are not void. It is kept for as long as their list is the same."""
        given = self.of(Observation)
        if not (self._grouped and self._grouped.of is given and self._grouped.size == len(given)):
            by_code, panels = defaultdict(list), []
            # One pass, since there are thousands. For b"" see `as_keys`.
            for one in self.owned(given):
                if one.status not in VOID:
                    by_code[b"" + one.code_json].append(one)
                    if one.component:
                        panels.append(one)
            self._grouped = Grouped(by_code, panels, given, len(given))
        return self._grouped


def by_key(resources: Iterable[R]) -> dict[str, R]:
    return {key: resource for resource in resources for key in resource.keys}
