"""One search's result: what came, and whether that is all of it."""

from msgspec import Struct

from cds_service.fhir.datatypes import codes_of
from cds_service.fhir.decode import Page
from cds_service.fhir.resources import Issue, OperationOutcome
from cds_service.sources.queries import Query

# Epic's codes for "no results" and for a parameter that it ignored.
_HARMLESS = {"4101", "4122", "59100"}
_WITHHELD = {"4119", "incomplete", "suppressed"}
# Many servers have no such resource at all, and then nothing of it is missing.
OPTIONAL_TYPES = {"MedicationStatement", "Appointment"}


class Search(Struct):
    query: Query
    pages: list[Page] = []
    failure: str = ""

    @property
    def next_url(self) -> str | None:
        return self.pages[-1].link("next") if self.pages else None

    @property
    def damaged(self) -> int:
        """How many entries of its type, or of no known type, could not be read."""
        types = self.query.type, ""
        return len([d for page in self.pages for d in page.damaged if d.type in types])

    def is_plainly_whole(self) -> bool:
        """The usual case, which needs none of the checks of `gap` and `damaged`."""
        if self.failure or len(self.pages) != 1:
            return False
        page = self.pages[0]
        if page.damaged or OperationOutcome in page.resources or (page.links and self.next_url):
            return False
        return not page.total or page.total <= len(page.resources.get(self.query.kind, ()))

    @property
    def gap(self) -> str:
        """Why the list is not whole; empty if it is."""
        if self.failure:
            return self.failure
        if self.next_url:
            return "only the first part was sent"
        for page in self.pages:
            if OperationOutcome in page.resources and any(map(withholds, issues(page))):
                return "the EHR says that part may be missing"
        return "fewer entries were sent than the EHR counted" if self._is_short() else ""

    def _is_short(self) -> bool:
        """Some servers count warnings in `total`, but that looks just like a missing entry."""
        pages, kind = self.pages, self.query.kind
        if len(pages) == 1:
            total, found = pages[0].total, len(pages[0].of(kind))
        else:
            # HAPI may give it on a later page only. Pages that overlap have skipped as much.
            total = max((page.total or 0 for page in pages), default=0)
            found = len({record.key or id(record) for page in pages for record in page.of(kind)})
        return total is not None and found < total and found + self.damaged < total


def issues(page: Page) -> list[Issue]:
    return [issue for outcome in page.of(OperationOutcome) for issue in outcome.issue]


def withholds(issue: Issue) -> bool:
    codes = codes_of(issue.details) | {issue.code}
    if codes & _WITHHELD:
        return True
    return issue.severity != "information" and not codes & _HARMLESS
