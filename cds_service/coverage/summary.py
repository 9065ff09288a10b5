"""The whole of a coverage report."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from cds_service.assess import Assessor
from cds_service.chart.records import Records
from cds_service.coverage import unmapped
from cds_service.coverage.drugs import DrugCoverage, drug_coverage
from cds_service.coverage.inputs import InputCoverage, input_coverage
from cds_service.coverage.systems import likely_standards
from cds_service.fhir.decode import Page


class Coverage(Struct):
    patients: int
    inputs: dict[str, InputCoverage]
    drugs: DrugCoverage
    # Those most worth mapping come first.
    unrecognised: list[unmapped.Unmapped]
    # Local systems that seem to be standard ones, for the code_systems setting.
    code_systems: dict[str, str]
    skipped: dict[str, int]


def measure(
    assessor: Assessor,
    pages: Collection[Page],
    patients: Iterable[Records],
    skipped: Mapping[str, int],
    at: float | None,
) -> Coverage:
    terms = assessor.terms
    inputs = input_coverage(assessor, patients, at)
    drugs, rows = drug_coverage(pages, terms)
    causes, answers = unmapped.unusable_values(pages, terms)
    for find in (unmapped.observations, unmapped.diagnoses, unmapped.services):
        rows += find(pages, terms)
    first = next(iter(inputs.values()))
    return Coverage(
        patients=first.known + sum(first.unknown.values()),
        inputs=inputs,
        drugs=drugs,
        unrecognised=sorted(
            rows + answers, key=lambda r: (not r.suggested, r.standard, -r.records, r)
        ),
        code_systems=likely_standards(rows, terms),
        skipped=dict(skipped) | dict(causes.most_common()),
    )
