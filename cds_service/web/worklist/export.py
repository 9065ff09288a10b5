"""The list as a spreadsheet."""

from cds_service.advice.text import percent
from cds_service.outputs import csv_bytes
from cds_service.store.census import GROUPS
from cds_service.web.worklist.board import Page, Row
from cds_service.web.worklist.words import Words

_COLUMNS = (
    *("rank", "hospital", "ward", "bed", "name", "mrn", "patient", "age", "sex", "priority"),
    *("risk_24h_percent", "model_drivers", "reasons", "drugs_to_review", "not_read"),
    *("last_screen", "screen_overdue", "seen_by", "as_of", "notice"),
)


def csv_of(page: Page, words: Words) -> str:
    """Each row carries the list's time and warnings, since rows get sorted and copied."""
    notice = " ".join(notice.title for notice in words.notices())
    rows = ([n, *_cells(row, words), words.as_of, notice] for n, row in enumerate(page.rows, 1))
    return csv_bytes(_COLUMNS, rows).decode()


def _cells(row: Row, words: Words) -> list[object]:
    entry, daily = row.entry, row.entry.daily
    risk = daily.probability if daily else None
    return [
        *(entry.hospital, entry.ward, entry.bed, entry.name, entry.number, entry.patient),
        *(entry.age, entry.sex, GROUPS[entry.group]),
        None if risk is None else int(percent(risk).removesuffix("%")),
        *map("; ".join, [daily.drivers if daily else (), entry.reasons, entry.drugs, entry.unread]),
        words.screen(entry),
        "unknown" if entry.screen == "unknown" else "yes" if entry.overdue else "no",
        "; ".join(f"{tick.user_name} ({words.when(tick.at)})" for tick in row.ticks),
    ]
