"""Puts each line in the slot of its patient and type. Most lines are never decoded here."""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cds_service.assess import Assessor
from cds_service.batch.damage import TWO_PATIENTS, Notes
from cds_service.batch.heads import ODD, Block, page_of_line
from cds_service.batch.references import is_foreign, patient_key
from cds_service.batch.roster import Roster
from cds_service.batch.scratch import writing_in
from cds_service.batch.shared import SHARED_TYPES, Shared
from cds_service.batch.spill import Run, Spill
from cds_service.batch.survey import File
from cds_service.batch.versions import kept_line
from cds_service.fhir.datatypes import codes_of
from cds_service.fhir.decode import decode_lines
from cds_service.fhir.resources import Composition, Record, Resource
from cds_service.sources.files import CutOff, blocks, text_size
from cds_service.sources.names import word_of

# Records that have no patient are spread over this many made-up ones, after the real ones.
STRAYS = 256
_SECTIONS = {"11450-4": "Condition", "10160-0": "MedicationStatement"}
_UNWANTED, _DECODE = -1, -2
_MOST_REMEMBERED = 2**18
_SMALL = 2**22


class Piece(NamedTuple):
    file: int
    path: str
    start: int
    end: int
    # Whether it is a page of a search whose next page is missing.
    is_partial: bool


class _Remembered(dict[str, int]):
    find: Callable[[str], int]

    def __missing__(self, text: str) -> int:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        found = self[text] = self.find(text)
        return found


@dataclass(frozen=True, eq=False)
class Sorting:
    folder: Path
    types: Sequence[type[Record]]
    # A byte for each patient's number: whether their records are wanted.
    chosen: bytes
    keeps_strays: bool
    keeps_shared: bool
    # Of the server that the files came from, if that is known.
    base: str
    # The patient's number for each reference that this process has met.
    numbers: _Remembered = field(default_factory=_Remembered)

    def __call__(self, _: Assessor, pieces: list[Piece]) -> tuple[list[Run], Notes]:
        with (
            writing_in(self.folder),
            closing(Roster(self.folder)) as roster,
            closing(Shared(self.folder, writing=True)) as shared,
        ):
            sorter = _Sorter(self, roster, shared)
            for piece in pieces:
                sorter.sort(piece)
            sorter.spill.flush()
        return sorter.spill.runs, sorter.notes

    def column(self, name: str) -> int:
        for column, kind in enumerate(self.types):
            if kind.__name__ == name:
                return column if kind.owner is Record.owner else _DECODE
        if name in (kind.__name__ for kind in SHARED_TYPES):
            return _DECODE if self.keeps_shared else _UNWANTED
        # The decoder knows which types of older FHIR versions we would miss.
        is_old = decode_lines([json.dumps({"resourceType": name}).encode()]).damaged
        return _DECODE if is_old or name in (ODD, "Bundle", "Patient", "Composition") else _UNWANTED

    def passes_over(self, file: File) -> bool:
        """A large one whose name and first lines agree that it holds a type of no use here."""
        if not file.path or file.stated_type or len(file.types) != 1:
            return False
        (name,) = file.types
        is_idle = self.column(name) == _UNWANTED and name != "OperationOutcome"
        return is_idle and name.lower() == word_of(file.name) and text_size(file.path) > _SMALL


class _Sorter:
    def __init__(self, plan: Sorting, roster: Roster, shared: Shared) -> None:
        self.spill, self.notes = Spill(plan.folder), Notes()
        self._plan, self._roster, self._shared = plan, roster, shared
        self._columns = {kind: column for column, kind in enumerate(plan.types)}
        self._column_of, self._number_of = _Remembered(), plan.numbers
        self._column_of.find, self._number_of.find = plan.column, self._number
        self._met: list[Resource] = []

    def sort(self, piece: Piece) -> None:
        place = piece.start
        try:
            for block in map(Block, blocks(Path(piece.path), piece.start, piece.end)):
                self._sort(block, piece)
                if self._met:
                    self._shared.add(piece.file, place, self._met)
                    self._met.clear()
                place += block.size
        except CutOff as error:
            self.notes.cut_off[piece.file] = str(error)

    def _sort(self, block: Block, piece: Piece) -> None:
        names, count = block.names, len(block.lines)
        self.notes.lines[piece.file] += count
        self.notes.types.update((piece.file, name) for name in names - {ODD, "Bundle"})
        if len(names) > 1:
            columns = np.fromiter(map(self._column_of.__getitem__, block.types()), int, count)
        elif (column := self._column_of[min(names)]) == _UNWANTED:
            return
        else:
            columns = np.full(count, column)
        numbers = np.fromiter(map(self._number_of.__getitem__, block.subjects()), int, count)
        slots = numbers * len(self._columns) + columns
        slots[(numbers == _DECODE) | piece.is_partial] = _DECODE
        slots[(numbers == _UNWANTED) | (columns == _UNWANTED)] = _UNWANTED
        slots[columns == _DECODE] = _DECODE
        kept = slots != _UNWANTED
        slots, lines = slots[kept], list(compress(block.lines, kept.tobytes()))
        if _DECODE not in slots:
            self.spill.add(piece.file, slots, lines)
            return
        placed: list[tuple[int, bytes]] = []
        for slot, line in zip(slots.tolist(), lines, strict=True):
            placed += self._decode(line, piece) if slot == _DECODE else [(slot, line)]
        self.spill.add(piece.file, [slot for slot, _ in placed], [line for _, line in placed])

    def _number(self, reference: str) -> int:
        owners = self._roster.anywhere(key) if (key := patient_key(reference)) else []
        if len(owners) != 1 or is_foreign(reference, self._plan.base):
            return _DECODE
        return owners[0] if self._plan.chosen[owners[0]] else _UNWANTED

    def _decode(self, line: bytes, piece: Piece) -> Iterator[tuple[int, bytes]]:
        page = page_of_line(line)
        self.notes.damaged.update((piece.file, entry) for entry in page.damaged)
        for kind, resources in page.resources.items():
            self.notes.types.add((piece.file, kind.__name__))
            if kind in SHARED_TYPES and self._plan.keeps_shared:
                self._met += resources
            elif kind in self._columns:
                for record in resources:
                    if (number := self._owner(record, piece)) != _UNWANTED:
                        slot = number * len(self._columns) + self._columns[kind]
                        yield slot, kept_line(record, page, line)
        for document in page.of(Composition):
            for name in _left_out(document):
                why = "the document leaves that section out"
                self.notes.gaps[piece.file, document.owner, name] = why

    def _owner(self, record: Record, piece: Piece) -> int:
        name, chosen = type(record).__name__, self._plan.chosen
        subject = record.subject or record.patient
        reference = (subject and subject.reference) or ""
        if (key := patient_key(reference) if subject else record.owner) is None:
            self.notes.strays[piece.file, name, "whose subject is not a patient"] += 1
            return _UNWANTED
        owners = self._roster.owners(key, piece.file)
        if key and is_foreign(reference, self._plan.base):
            self.notes.gaps[piece.file, key, name] = "a record names this id on another server"
            owners = []
        if len(owners) > 1 and key:
            self.notes.gaps[piece.file, key, name] = TWO_PATIENTS
        elif len(owners) > 1 and subject:
            self.notes.ownerless.add((piece.file, name))
        if owners and piece.is_partial:
            self.notes.gaps[piece.file, key, name] = "only the first part was saved"
        if len(owners) == 1:
            return owners[0] if chosen[owners[0]] else _UNWANTED
        cause = "whose patient is unclear" if owners else "whose patient is missing"
        self.notes.strays[piece.file, name, cause] += 1
        spread = zlib.crc32(key.encode()) if key else piece.file
        return len(chosen) + spread % STRAYS if self._plan.keeps_strays else _UNWANTED


def _left_out(document: Composition) -> list[str]:
    """A summary's section may be empty because nobody asked, which is not "none known"."""
    return [
        _SECTIONS[code]
        for section in document.section
        if section.empty_reason and "nilknown" not in codes_of(section.empty_reason)
        for code in codes_of(section.code) & _SECTIONS.keys()
    ]
