"""The whole of a coverage report."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct, field
from msgspec.structs import astuple

from cds_service.assess import Assessor
from cds_service.chart.medications import Described
from cds_service.chart.records import Records
from cds_service.coverage import unmapped
from cds_service.coverage.drugs import DrugCoverage, descriptions, drug_coverage
from cds_service.coverage.inputs import InputCoverage, input_coverage, reasons
from cds_service.coverage.systems import likely_standards
from cds_service.fhir.datatypes import Concept
from cds_service.fhir.resources import Condition
from cds_service.terminology.terminology import Terminology


class Counts(Struct):
    """Of one patient's records, or of many patients'."""

    inputs: Counter[tuple[str, str]] = field(default_factory=Counter)
    drugs: Counter[tuple[str, Described]] = field(default_factory=Counter)
    diagnoses: Counter[Concept] = field(default_factory=Counter)
    services: Counter[tuple[Concept, ...]] = field(default_factory=Counter)
    observations: Counter[Concept] = field(default_factory=Counter)
    unusable: Counter[unmapped.Unusable] = field(default_factory=Counter)


class Coverage(Struct):
    patients: int
    inputs: dict[str, InputCoverage]
    drugs: DrugCoverage
    # Those most worth mapping come first.
    unrecognised: list[unmapped.Unmapped]
    # Local systems that seem to be standard ones, for the code_systems setting.
    code_systems: dict[str, str]
    skipped: dict[str, int]


def count(at: float | None, assessor: Assessor, records: Records) -> Counts:
    """Records that have no patient count too: their codes need mapping like any others."""
    terms = assessor.terms
    return Counts(
        inputs=Counter(() if "Patient" in records.gaps else reasons(assessor, records, at)),
        drugs=Counter(descriptions(records, terms.drugs)),
        diagnoses=Counter(c.code for c in records.of(Condition) if c.code),
        services=Counter(unmapped.service_names(records)),
        observations=Counter(unmapped.unknown_observations(records, terms)),
        unusable=Counter(unmapped.unusable_values(records, terms)),
    )


def total(each: Iterable[Counts]) -> Counts:
    summed = Counts()
    for counts in each:
        for whole, part in zip(astuple(summed), astuple(counts), strict=True):
            whole.update(part)
    return summed


def measure(counts: Counts, terms: Terminology, skipped: Mapping[str, int]) -> Coverage:
    inputs = input_coverage(counts.inputs)
    drugs, rows = drug_coverage(counts.drugs, terms)
    rows += unmapped.observations(counts.observations, terms)
    rows += unmapped.diagnoses(counts.diagnoses, terms)
    rows += unmapped.services(counts.services, terms)
    causes: Counter[str] = Counter()
    for value, records in counts.unusable.items():
        causes[f"{value.concept}: {value.cause}"] += records
    first = next(iter(inputs.values()), InputCoverage())
    return Coverage(
        patients=first.known + sum(first.unknown.values()),
        inputs=inputs,
        drugs=drugs,
        unrecognised=sorted(
            rows + unmapped.answers(counts.unusable, terms),
            key=lambda r: (not r.suggested, r.standard, -r.records, r),
        ),
        code_systems=likely_standards(rows, terms),
        skipped=dict(skipped) | dict(causes.most_common()),
    )
