"""From each admission's evidence to the file of labels and its report."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cds_service.models.predictor import Predictor
from cds_service.outputs import csv_bytes
from cds_service.study.labels.actions import labels_with
from cds_service.study.labels.comparison import Comparison
from cds_service.study.labels.evidence import Evidence
from cds_service.study.labels.lacking import why_no_zero
from cds_service.study.labels.methods import METHODS, NAMES
from cds_service.study.page import render
from cds_service.terminology.actions import action_inputs
from cds_service.terminology.tables import Tables

_HEADER = "encounter", "patient", "delirium", "method"
_TITLE = b"<title>Delirium labels: "
_NOBODY = {
    "icd": "No admission has ended with its diagnoses read whole.",
    "kim": "No admission has ended with its diagnoses and drugs read whole.",
    "keywords": "No admission has notes that could all be read: DocumentReferences with "
    "plain text or HTML in them.",
    "actions": "No admission has all the records that the model reads.",
    "screen": "No admission has a screen: `mappings coverage` shows which codes to map.",
}


class Tried(NamedTuple):
    """A learner, with its held-out AUROC here and in the paper."""

    name: str
    auroc: float
    published: float | None


def is_own_output(path: Path) -> bool:
    """Whether it is, to all appearances, a report or a file of labels as they are written here."""
    content = path.read_bytes()
    if path.suffix == ".html":
        return _TITLE in content
    header, *rows = content.splitlines() or [b""]
    methods = {row.rpartition(b",")[2].decode(errors="replace") for row in rows}
    return [header] == csv_bytes(_HEADER, ()).splitlines() and methods in ({m} for m in METHODS)


class Labelling:
    def __init__(self, found: Iterable[Iterable[Evidence]], method: str) -> None:
        self.method = method
        self.admissions = [one for of_patient in found for one in of_patient]
        self.admissions.sort(key=lambda one: (one.patient, one.start, one.encounter))
        self.model: Predictor | None = None
        self._learners: Sequence[Tried] = ()
        self._lacks = [*self._doubt_what_is_lacking()]

    def _doubt_what_is_lacking(self) -> Iterator[str]:
        held = {name for one in self.admissions for name in one.lists}
        for method in METHODS:
            if reasons := why_no_zero(method, held):
                for one in self.admissions:
                    one.labels[method] = one.labels[method] or None
                yield from reasons

    def use(self, model: Predictor, learners: Sequence[Tried] = ()) -> None:
        self.model, self._learners = model, learners
        labels = labels_with(model, [one.counts for one in self.admissions])
        for one, label in zip(self.admissions, labels, strict=True):
            one.labels["actions"] = label

    @property
    def labels(self) -> list[bool | None]:
        return [one.labels[self.method] for one in self.admissions]

    @property
    def cautions(self) -> list[str]:
        found = [*self._lacks]
        if all(label is None for label in self.labels):
            found.append(_NOBODY[self.method])
        elif self.method in ("keywords", "actions") and (lacking := self._lacking_notes()):
            found.append(
                f"{lacking:,} unknown admissions have no note, or one that could not be read."
            )
        if self.model and self.model.unfit:
            found.append(f"The clinician-actions model is unfit: {'; '.join(self.model.unfit)}.")
        return found

    def _lacking_notes(self) -> int:
        unknown = (one for one in self.admissions if one.labels[self.method] is None)
        return sum(bool(one.notes_unread or not one.notes_read) for one in unknown)

    def csv(self) -> bytes:
        rows = (
            (one.encounter, one.patient, None if label is None else int(label), self.method)
            for one, label in zip(self.admissions, self.labels, strict=True)
        )
        return csv_bytes(_HEADER, rows)

    def report(self, tables: Tables, cautions: Sequence[str]) -> bytes:
        methods = [method for method in METHODS if self.model or method != "actions"]
        actions = action_inputs(tables)
        used = [actions[name] for name in self.model.names] if self.model else []
        return render(
            "labels.html",
            method=self.method,
            names=NAMES,
            admissions=len(self.admissions),
            patients=len({one.patient for one in self.admissions}),
            notes_read=sum(one.notes_read for one in self.admissions),
            notes_unread=sum(one.notes_unread for one in self.admissions),
            cautions=[*cautions, *self.cautions],
            comparison=Comparison(self.admissions, methods),
            model=self.model and self.model.spec,
            learners=self._learners,
            inputs=[one.label + "*" * (one.source != "paper") for one in used],
        )
