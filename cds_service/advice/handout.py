"""The page for the patient and family."""

from cds_service.advice.verdict import Verdict
from cds_service.terminology.tables import Tables

_CIRCUMSTANCES = "chance_known", "chance_high", "chance_open", "operation_ahead"


class Handout:
    def __init__(self, tables: Tables) -> None:
        known = {
            *_CIRCUMSTANCES,
            *(name.lower() for (name,) in tables.rows("risk-factors", "factor")),
        }
        self._rows = [
            (row["section"], row.some_of("when", known), row.some_of("unless", known), row["text"])
            for row in tables.checked("handout", "section", "when", "unless", "text")
        ]

    def of(self, verdict: Verdict) -> dict[str, list[str]]:
        """Sentences by heading."""
        operation, in_100 = verdict.situation.moment.operation, verdict.in_100
        holds = {
            "chance_known": in_100 is not None,
            "chance_high": verdict.band in ("high", "very-high"),
            "chance_open": verdict.band == "undetermined",
            "operation_ahead": operation and not operation.begun,
        }
        true = {*verdict.situation.factors, *(name for name, held in holds.items() if held)}
        sections: dict[str, list[str]] = {}
        for section, when, unless, text in self._rows:
            if when <= true and not unless & true and (in_100 is not None or "{}" not in text):
                sections.setdefault(section, []).append(text.replace("{}", str(in_100)))
        return {section: list(dict.fromkeys(texts)) for section, texts in sections.items()}
