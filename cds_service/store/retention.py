"""Deletes what is past its time."""

import time

from sqlalchemy import Column, Delete, bindparam, delete, select

from cds_service.fhir.dates import DAY
from cds_service.store.database import Database
from cds_service.store.schema import census_runs, metadata

# Small, so that a hook call never waits long for the lock.
_BATCH = 200


def _batch_before(column: Column[float]) -> Delete:
    (key,) = column.table.primary_key
    old = select(key).where(column < bindparam("before"))
    return delete(column.table).where(key.in_(old.suffix_with(f"LIMIT {_BATCH}")))


# A run goes before its entries, or it would show with only some of its patients.
_TABLES = sorted(metadata.sorted_tables, key=lambda table: table is not census_runs)
# A table's rows go when they expire or, if they have no expiry, after the retention period.
_EXPIRING = [_batch_before(t.c.expires) for t in _TABLES if "expires" in t.c]
_RETAINED = [_batch_before(t.c.at) for t in _TABLES if "expires" not in t.c]


def purge(database: Database, retention_days: float, now: float) -> int:
    deleted = 0
    for statements, before in ((_EXPIRING, now), (_RETAINED, now - retention_days * DAY)):
        for statement in statements:
            while count := database.change(statement, before=before):
                deleted += count
                time.sleep(0.01)
    return deleted
