"""What the EHR sent with the call. Epic lets an analyst name the keys, so types count, not keys."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from cds_service.fhir.decode import Page
from cds_service.fhir.resources import TYPE_NAMES, OperationOutcome, Patient
from cds_service.sources.queries import Query
from cds_service.sources.search import OPTIONAL_TYPES, Search, issues


class Prefetched(Struct):
    patients: list[Patient] = []
    # By type, the answers to our own templates.
    answered: dict[str, Search] = {}
    # By type, the answers to queries that we have not seen; they may have been narrower.
    others: dict[str, list[Search]] = {}
    # One of those failed, and nothing tells which list it belonged to.
    other_failed: bool = False
    pages: list[Page] = []


def sort_prefetch(prefetch: Mapping[str, Page | None], queries: Sequence[Query]) -> Prefetched:
    """A value of None means that the EHR has no data for that key."""
    ours = {query.key: query for query in queries}
    found = Prefetched()
    for key, page in prefetch.items():
        if page is None:
            if key in ours:
                found.answered[ours[key].type] = Search(ours[key])
            continue
        found.pages.append(page)
        query = ours.get(key)
        if query and _is_just_the_answer(query, page):
            found.answered[query.type] = Search(query, [page])
            continue
        found.patients += page.of(Patient)
        if not (query or page.is_bundle) and Patient in page.resources:
            continue
        types = _types(page, key)
        found.other_failed |= (
            key not in ours and not page.is_bundle and bool(page.of(OperationOutcome))
        )
        if query and (search := _answer(query, page, types)):
            found.answered[query.type] = search
        for other in queries:
            if other.type in types and other is not query and page.is_bundle:
                found.others.setdefault(other.type, []).append(Search(other, [page]))
    return found


def _is_just_the_answer(query: Query, page: Page) -> bool:
    """The usual case, which needs none of the sorting."""
    if not page.is_bundle or page.damaged:
        return False
    return page.resources.keys() == {query.kind} if page.resources else not page.links


def _answer(query: Query, page: Page, types: set[str]) -> Search | None:
    if page.is_bundle:
        return (
            Search(query, [page])
            if query.type in types or not (types or page.of(Patient))
            else None
        )
    if not page.of(OperationOutcome):
        return None
    unsupported = any(issue.code in ("not-found", "not-supported") for issue in issues(page))
    if unsupported and query.type in OPTIONAL_TYPES:
        return Search(query)
    return Search(query, failure="the EHR reported an error")


def _types(page: Page, key: str) -> set[str]:
    """The types of record that it holds or, if it is empty, that it was a search for."""
    held = {kind.__name__ for kind in page.resources} | {damaged.type for damaged in page.damaged}
    searched = {(page.link("self") or "").partition("?")[0].rpartition("/")[2]}
    if found := held & TYPE_NAMES or searched & TYPE_NAMES:
        return found
    letters = "".join(filter(str.isalpha, key.lower())).removesuffix("s")
    return {name for name in TYPE_NAMES if name.lower() == letters}
