"""One search's result: what came, and whether that is all of it."""

from dataclasses import dataclass, field

from cds_service.fhir.datatypes import codes_of
from cds_service.fhir.decode import Page
from cds_service.fhir.resources import Issue, OperationOutcome
from cds_service.sources.queries import Query

# Epic's codes for "no results" and for a parameter that it ignored.
_HARMLESS = {"4101", "4122", "59100"}
_WITHHELD = {"4119", "incomplete", "suppressed"}
# Many servers have no such resource at all, and then nothing of it is missing.
OPTIONAL_TYPES = {"MedicationStatement", "Appointment"}


@dataclass
class Search:
    query: Query
    pages: list[Page] = field(default_factory=list)
    failure: str = ""

    @property
    def next_url(self) -> str | None:
        return self.pages[-1].link("next") if self.pages else None

    @property
    def gap(self) -> str:
        """Why the list is not whole; empty if it is."""
        if self.failure:
            return self.failure
        if self.next_url:
            return "only the first part was sent"
        if any(_withholds(issue) for page in self.pages for issue in issues(page)):
            return "the EHR says that part may be missing"
        found = sum(len(page.of(self.query.kind)) + len(page.damaged) for page in self.pages)
        if self.pages and found < (self.pages[0].total or 0) - len(
            self.pages[0].of(OperationOutcome)
        ):
            return "fewer entries were sent than the EHR counted"
        return ""


def issues(page: Page) -> list[Issue]:
    return [issue for outcome in page.of(OperationOutcome) for issue in outcome.issue]


def _withholds(issue: Issue) -> bool:
    codes = codes_of(issue.details) | {issue.code}
    if codes & _WITHHELD:
        return True
    return issue.severity != "information" and not codes & _HARMLESS
