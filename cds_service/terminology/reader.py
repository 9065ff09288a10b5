"""What the readers of diagnoses, drugs, observations and operations share."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar, cast

from cds_service.terminology.site import SiteCodes
from cds_service.terminology.systems import Code, Systems
from cds_service.terminology.tables import Tables
from cds_service.terminology.words import Names

F = TypeVar("F", bound=Callable[..., object])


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
    return cast(F, lru_cache(maxsize=8192)(lookup))
