"""Groups many files by patient, on disk: who there is, who is wanted, and then their lines."""

import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cds_service.batch.charts import NO_PATIENT, Outcome
from cds_service.batch.damage import TWO_PATIENTS, Damage, Notes
from cds_service.batch.heads import page_of_line
from cds_service.batch.parcels import Parcel, Parcels, perform_all
from cds_service.batch.results import Account, Failed, Job, Progress, T
from cds_service.batch.roster import Roster
from cds_service.batch.shared import Shared
from cds_service.batch.sorting import Piece, Sorting
from cds_service.batch.spill import BUFFER, Run
from cds_service.batch.survey import File, Survey
from cds_service.batch.workers import Workers
from cds_service.errors import BadInput
from cds_service.fhir.resources import Encounter, Patient, Record
from cds_service.sources.files import ENDLESS, is_packed, text_size
from cds_service.sources.losses import Lost

# Of the text that one task reads. It nearly fills the buffer, and so makes one run.
_SORTED_AT_ONCE = BUFFER * 7 // 8
_SURVEYED_AT_ONCE = 2**23
_UNREAD_STAY = "an Encounter is malformed, so the patient may be in hospital"


@dataclass(frozen=True)
class Wanted:
    types: Sequence[type[Record]]
    select: Job[bool] | None
    only: Collection[str]
    strays: bool
    # Of the server that the files came from, if that is known.
    base: str = ""


class Grouping:
    def __init__(self, folder: Path, wanted: Wanted, workers: Workers, progress: Progress) -> None:
        self._scratch = self._folder = folder
        self._wanted, self._workers, self._progress = wanted, workers, progress

    def group(self, files: list[File], lost: Iterable[Lost], account: Account) -> None:
        """A file is judged by its first lines. If that hid people, all is done again."""
        deciding = {"Patient", "Encounter"} if self._wanted.select else {"Patient"}
        while True:
            self._folder = Path(tempfile.mkdtemp(dir=self._scratch))
            self.files, self.people = self._survey(files)
            plan = self._plan(self._wanted.types, self._choose(), self._wanted.strays, True)
            runs, notes = self._sort(plan, self.files, "Sorting")
            hidden = [(n, t) for n, t in notes.types if t in deciding - self.files[n].types]
            if not hidden:
                break
            shutil.rmtree(self._folder)
            for number, name in hidden:
                files[number].types.add(name)
        for number, name in notes.types:
            self.files[number].types.add(name)
        self._account, self._parcels = account, Parcels(plan, runs)
        self._damage = Damage(self.files, plan.types, account)
        with closing(Roster(self._folder)) as roster:
            self._damage.note(notes, roster)
            for part in lost:
                self._damage.lost(part, roster)
            self._damage.unjoined(self._unjoined, roster)
            if self._wanted.select:
                for name in ("Observation", "Condition", "MedicationRequest"):
                    self._damage.require(name)
                self._list_undecided(plan.chosen, roster)
            if absent := [key for key, found in roster.with_ids(self._wanted.only) if not found]:
                raise BadInput(f"--patient {min(absent)!r}: not in the files")
        for outcome in self._passed_over:
            self.count(outcome)
        if self._nameless:
            self._damage.may_miss("an Encounter in hospital names no patient")

    def parcels(self) -> Iterator[Parcel]:
        return self._parcels.each(self._account.incomplete, self._damage.gaps)

    def __len__(self) -> int:
        return len(self._parcels.numbers)

    def count(self, outcome: Outcome[Any]) -> None:
        """Adds the damage that only decoding showed."""
        for (number, name), count in outcome.malformed.items():
            told = f"{self.files[number].name}: malformed {name}"
            self._account.skipped[told] += count
            self._damage.may_miss(told, [name])

    def _list_undecided(self, chosen: bytes, roster: Roster) -> None:
        for place, result in enumerate(self.undecided):
            if result.why == NO_PATIENT and len(roster.anywhere(result.patient)) > 1:
                self.undecided[place] = Failed(result.patient, TWO_PATIENTS)
        listed, only = {result.patient for result in self.undecided}, self._wanted.only
        for key, file in self._damage.unread_stays:
            for number in roster.owners(key, file, -1):
                own = page_of_line(roster.person(number)[0]).of(Patient)[0].key
                if not chosen[number] and own not in listed and (not only or own in only):
                    listed.add(own)
                    self.undecided.append(Failed(own, _UNREAD_STAY))

    def _survey(self, given: list[File]) -> tuple[list[File], int]:
        for store in (Roster, Shared):
            with closing(store(self._folder, writing=True)) as opened:
                opened.create()
        survey = Survey(self._folder, {*self._wanted.types, Encounter}, bool(self._wanted.select))
        tasks = _in_tasks(((f, text_size(f.path)) for f in given if f.path), _SURVEYED_AT_ONCE)
        files: list[File] = []
        for some in self._workers(survey, tasks):
            files += some
            self._progress("Reading", len(files), len(given))
        addresses = {file.address for file in files}
        for file in files:
            file.next_page = None if file.next_page in addresses else file.next_page
        with closing(Roster(self._folder, writing=True)) as roster:
            self._unjoined = roster.unjoined
            return files, roster.number()

    def _choose(self) -> bytes:
        """A byte for each patient's number."""
        chosen = bytearray([0, *[not self._wanted.only] * self.people])
        with closing(Roster(self._folder)) as roster:
            for _, numbers in roster.with_ids(self._wanted.only):
                for number in numbers:
                    chosen[number] = True
        self.undecided: list[Failed] = []
        self._passed_over: list[Outcome[bool]] = []
        self._nameless = False
        if select := self._wanted.select:
            plan = self._plan([Encounter], bytes(chosen), not self._wanted.only, False)
            files = [file for file in self.files if "Encounter" in file.types]
            parcels = Parcels(plan, self._sort(plan, files, "Choosing")[0]).each({}, {})
            for outcomes in self._workers(partial(perform_all, select), parcels):
                for outcome in outcomes:
                    self._decide(outcome, chosen)
        return bytes(chosen)

    def _decide(self, outcome: Outcome[bool], chosen: bytearray) -> None:
        if outcome.malformed and outcome.number >= len(chosen):
            self._passed_over.append(outcome)
        for result in outcome.results:
            is_in = not isinstance(result, Failed) and bool(result.value)
            if isinstance(result, Failed):
                self.undecided.append(result)
            if outcome.number < len(chosen):
                chosen[outcome.number] = is_in
                if outcome.malformed and not is_in:
                    self._passed_over.append(outcome)
                    if not isinstance(result, Failed):
                        self.undecided.append(Failed(result.patient, _UNREAD_STAY))
            elif is_in and result.patient:
                self.undecided.append(Failed(result.patient, NO_PATIENT))
            elif is_in:
                self._nameless = True

    def _plan(
        self, types: Sequence[type[Record]], chosen: bytes, strays: bool, shared: bool
    ) -> Sorting:
        return Sorting(self._folder, types, chosen, strays, shared, self._wanted.base)

    def _sort(self, plan: Sorting, files: list[File], stage: str) -> tuple[list[Run], Notes]:
        pieces = (p for file in files if not plan.passes_over(file) for p in _pieces(file))
        tasks = list(_in_tasks(pieces, _SORTED_AT_ONCE))
        runs, notes = list[Run](), Notes()
        for done, (more, noted) in enumerate(self._workers(plan, tasks), 1):
            runs += more
            notes.update(noted)
            self._progress(stage, done, len(tasks))
        return runs, notes


def _pieces(file: File) -> Iterator[tuple[Piece, int]]:
    """Each with its size. A gzip can only be read from its start."""
    if file.path:
        size = text_size(file.path)
        starts = [0] if is_packed(file.path) else range(0, size or 1, _SORTED_AT_ONCE)
        for start, end in zip(starts, [*starts[1:], ENDLESS], strict=True):
            piece = Piece(file.number, str(file.path), start, end, bool(file.next_page))
            yield piece, min(end, size) - start


def _in_tasks(sized: Iterable[tuple[T, int]], most: int) -> Iterator[list[T]]:
    task: list[T] = []
    total = 0
    for item, size in sized:
        if task and total + size > most:
            yield task
            task, total = [], 0
        task.append(item)
        total += size
    if task:
        yield task
