"""What the readers of diagnoses, drugs, observations and operations share."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeVar, cast

from cds_service.terminology.site import SiteCodes
from cds_service.terminology.systems import Code, Systems
from cds_service.terminology.tables import Tables
from cds_service.terminology.words import Names

F = TypeVar("F", bound=Callable[..., object])

# In characters, for each kind of look-up.
_MEMORY_SIZE = 4_000_000
_ENTRY_SIZE = 200


@dataclass(frozen=True)
class Vocabulary:
    tables: Tables
    systems: Systems
    site: SiteCodes

    def codes(self, table: str, column: str = "concept") -> dict[Code, set[str]]:
        found = defaultdict(set)
        for concept, system, code in self.tables.rows(table, column, "system", "code"):
            found[self.systems.code(system, code)].add(concept)
        return dict(found)

    def names(self, table: str, column: str = "concept") -> Names:
        return Names(self.tables.rows(table, column, "words"))


def remembered(lookup: F) -> F:
    """Charts repeat the same few codes, so each is looked up once."""
    size = 0

    @cache
    def recall(*key: object) -> object:
        nonlocal size
        # Bounded by size and not by count, since a chart decides how long a key is.
        size += len(repr(key)) + _ENTRY_SIZE
        if size > _MEMORY_SIZE:
            size = 0
            recall.cache_clear()
        return lookup(*key)

    return cast(F, recall)
