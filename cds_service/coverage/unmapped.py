"""The codes that no table knows, counted, each with a concept that its name suggests."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cds_service.chart.interventions import Planned, descriptions_of
from cds_service.chart.readings import VOID, cannot_assess
from cds_service.chart.records import Records
from cds_service.fhir.datatypes import Concept
from cds_service.fhir.resources import (
    Appointment,
    Observation,
    Procedure,
    ServiceRequest,
    read_concept,
    read_quantity,
)
from cds_service.terminology.diagnoses import SEDATIVE_CAUTION
from cds_service.terminology.observations import MALFORMED, Meaning
from cds_service.terminology.systems import STANDARD
from cds_service.terminology.terminology import Terminology
from cds_service.terminology.values import Part
from cds_service.terminology.words import Names

ANSWER = "answer"
DIAGNOSIS = "diagnosis"
SERVICE = "order or procedure"


class Unmapped(NamedTuple):
    kind: str
    system: str
    code: str
    name: str
    suggested: str
    records: int
    # In a standard system, where most codes are simply of no use to us.
    standard: bool


def tally(
    kind: str, concepts: Counter[Concept], suggest: Callable[[Concept], str], terms: Terminology
) -> list[Unmapped]:
    """One row per code, named as it most often is."""
    rows: dict[tuple[str, str], Unmapped] = {}
    for concept, count in concepts.most_common():
        codes = terms.systems.codes(concept)
        if not codes or (kind != ANSWER and terms.site.concepts(codes)):
            continue
        coding = next((c for c in concept.coding if c.code is not None), None)
        system, code = (coding.system or "", str(coding.code)) if coding else ("", concept.name)
        standard = any(name in STANDARD.values() for name, _ in codes)
        row = rows.get((system, code)) or Unmapped(
            kind, system, code, concept.name, suggest(concept), 0, standard
        )
        rows[system, code] = row._replace(records=row.records + count)
    return list(rows.values())


def diagnoses(found: Counter[Concept], terms: Terminology) -> list[Unmapped]:
    def suggest(concept: Concept) -> str:
        return min(
            (
                f.concept
                for f in terms.diagnoses.read(concept).findings
                if not f.past and f.concept != SEDATIVE_CAUTION
            ),
            default="",
        )

    unknown = Counter({c: n for c, n in found.items() if not terms.diagnoses.by_code(c)})
    return tally(DIAGNOSIS, unknown, suggest, terms)


def service_names(records: Records) -> Iterator[tuple[Concept, ...]]:
    planned: list[Planned] = [
        *records.of(ServiceRequest),
        *records.of(Procedure),
        *records.of(Appointment),
    ]
    return (descriptions_of(record)[0] for record in planned)


def services(found: Counter[tuple[Concept, ...]], terms: Terminology) -> list[Unmapped]:
    def suggest(concept: Concept) -> str:
        service = terms.operations.read((concept,), ())
        if service is None or not service.is_operation:
            return min(service.marks, default="") if service else ""
        return service.kind.id if service.kind else "operation"

    unknown: Counter[Concept] = Counter()
    for names, count in found.items():
        if names and not terms.operations.by_code(names):
            unknown[names[-1]] += count
    return tally(SERVICE, unknown, suggest, terms)


def unknown_observations(records: Records, terms: Terminology) -> Iterator[Concept]:
    """Those matched by name are listed too: a server is searched by code, and would miss them."""
    for part, meaning in _parts(records, terms):
        if (not meaning or meaning.by_name) and (code := read_concept(part.code_json)):
            yield code


def observations(unknown: Counter[Concept], terms: Terminology) -> list[Unmapped]:
    named = [*terms.tables.rows("observation-names", "concept", "words")]
    hints = Names([*named, *terms.tables.rows("observation-hints", "concept", "words")])

    def suggest(concept: Concept) -> str:
        # A LOINC that we lack is of another specimen or method, however alike its name.
        if any(system == "loinc" for system, _ in terms.systems.codes(concept)):
            return ""
        found = hints.find(concept.name)
        return max(sorted(found), key=found.__getitem__, default="")

    return tally("observation", unknown, suggest, terms)


class Unusable(NamedTuple):
    """The value of a recognised Observation that was passed over."""

    concept: str
    cause: str
    # If that was an answer that a site could map.
    answer: Concept | None


def unusable_values(records: Records, terms: Terminology) -> Iterator[Unusable]:
    values = terms.observations.values
    for part, meaning in _parts(records, terms):
        if meaning is None or values.read(meaning.measure, part, meaning.usual_unit) is not None:
            continue
        measure, quantity = meaning.measure, read_quantity(part.quantity_json)
        answer = None
        if quantity and quantity.value is not None:
            unit = quantity.code or quantity.unit or meaning.usual_unit
            fits = measure.scale != "measured" or values.factor(measure.concept, unit)
            cause = "an impossible value" if fits else f"the unit {unit!r}" if unit else "no unit"
        elif (text := values.answer(measure, part)) and not cannot_assess(measure, part, values):
            cause = "an answer that was not understood"
            answer = part.value_codeable_concept or Concept(text=text)
        else:
            cause = "no value"
        yield Unusable(measure.concept, cause, answer)


def answers(found: Counter[Unusable], terms: Terminology) -> list[Unmapped]:
    by_concept: dict[str, Counter[Concept]] = {}
    for (concept, _, answer), count in found.items():
        if answer:
            by_concept.setdefault(concept, Counter())[answer] += count
    return [
        row._replace(suggested=concept)
        for concept, counts in by_concept.items()
        for row in tally(ANSWER, counts, lambda _: "", terms)
    ]


def _parts(records: Records, terms: Terminology) -> Iterator[tuple[Part, Meaning | None]]:
    for observation in records.of(Observation):
        if observation.status not in VOID:
            parts: tuple[Part, ...] = (observation, *observation.component)
            for part in parts:
                meaning = terms.observations.meaning(bytes(part.code_json))
                if meaning is not MALFORMED:
                    yield part, meaning
