"""What was wrong with the files, and whose lists that leaves incomplete."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from cds_service.batch import lacks
from cds_service.batch.results import Account
from cds_service.batch.roster import Roster
from cds_service.batch.survey import File
from cds_service.fhir.decode import Damaged
from cds_service.fhir.resources import CHART_TYPES, DrugRecord
from cds_service.sources.losses import Lost

MALFORMED = "an entry is malformed"
TWO_PATIENTS = "two patients in the files share this id"
_CHART_NAMES = [kind.__name__ for kind in CHART_TYPES]
_DRUG_NAMES = [kind.__name__ for kind in CHART_TYPES if issubclass(kind, DrugRecord)]
# These say who is in hospital.
_PEOPLE = {"Patient", "Encounter"}


@dataclass
class Notes:
    """What sorting met. Each entry begins with the number of its file."""

    # By type and cause.
    strays: Counter[tuple[int, str, str]] = field(default_factory=Counter)
    damaged: Counter[tuple[int, Damaged]] = field(default_factory=Counter)
    # By the patient's key and the type.
    gaps: dict[tuple[int, str, str], str] = field(default_factory=dict)
    lines: Counter[int] = field(default_factory=Counter)
    cut_off: dict[int, str] = field(default_factory=dict)
    types: set[tuple[int, str]] = field(default_factory=set)
    # The types of records that have a subject, but not one that can be looked up.
    ownerless: set[tuple[int, str]] = field(default_factory=set)

    def update(self, other: "Notes") -> None:
        self.strays.update(other.strays)
        self.damaged.update(other.damaged)
        self.lines.update(other.lines)
        self.gaps |= other.gaps
        self.cut_off |= other.cut_off
        self.types |= other.types
        self.ownerless |= other.ownerless


class Damage:
    """The files are taken as the whole chart, so only damage leaves a list incomplete."""

    def __init__(self, files: Sequence[File], types: Collection[type], account: Account) -> None:
        self._files, self._account = files, account
        self._names = [kind.__name__ for kind in types]
        # By the patient's number.
        self.gaps: dict[int, dict[str, str]] = defaultdict(dict)
        # The keys of those who have an Encounter that could not be decoded, and its file.
        self.unread_stays: list[tuple[str, int]] = []
        # The types of which some file holds records.
        self._held = {name for file in files if not file.is_empty for name in file.types}
        self._excused = lacks.rightly_empty(files)

    def note(self, notes: Notes, roster: Roster) -> None:
        causes: dict[int, Counter[str]] = defaultdict(Counter)
        for (number, name, cause), count in sorted(notes.strays.items(), key=_by_type):
            causes[number][f"{name} {cause}"] += count
        for (number, key, name), why in notes.gaps.items():
            for owner in roster.owners(key, number, -1 if key else 2):
                self.gaps[owner][name] = why
        for number, name in sorted(notes.ownerless):
            file = self._files[number]
            self.may_miss(f"{file.name}: {name} whose patient is unclear", [name])
            self._for_file(file, name, "a record does not say whose it is", roster)
        damaged = notes.damaged.copy()
        for file in self._files:
            damaged.update({(file.number, entry): n for entry, n in file.damaged.items()})
            if file.is_foreign:
                causes[file.number]["a file that is not FHIR"] += 1
            if file.next_page:
                causes[file.number]["the search's next page, which is not among the files"] += 1
                self.may_miss(f"{file.name}: only the first part was saved", file.types)
        for (number, entry), count in damaged.items():
            causes[number][f"malformed {entry.type or 'entry'}"] += count
            self._malformed(self._files[number], entry, roster)
        for number, why in notes.cut_off.items():
            file = self._files[number]
            causes[number][f"the rest of the file: {why}"] += 1
            self._for_all(_named_type(file), "a file was cut off", f"{file.name}: was cut off")
        for file in self._files:
            if file.number not in notes.cut_off:
                self._check_whole(file, notes.lines[file.number], roster)
        self._check_broken(roster)
        for part in lacks.by_manifests(self._files, notes.lines, self._names):
            self.lost(part, roster)
        for number in sorted(causes, key=lambda n: (self._files[n].path is None, n)):
            name = self._files[number].name
            self._account.skipped.update({f"{name}: {why}": n for why, n in causes[number].items()})

    def lost(self, part: Lost, roster: Roster) -> None:
        told, why = f"{part.name}: {part.why}", "part of the export is missing"
        self._account.skipped[told] += part.entries
        if part.type is None:
            return
        if not part.patient:
            self._for_all(part.type, why, told)
            return
        self.may_miss(told, [part.type] if part.type else _PEOPLE)
        for owner in roster.anywhere(part.patient, -1):
            self.gaps[owner] |= dict.fromkeys(self._touched(part.type), why)

    def require(self, name: str) -> None:
        """A type that was left out of an export must not pass for none."""
        if name in self._names and name not in {*self._held, *self._account.incomplete}:
            self._account.skipped[f"the export: it holds no {name} at all"] += 1
            self._account.incomplete[name] = "the export holds none at all"

    def unjoined(self, keys: Collection[str], roster: Roster) -> None:
        why = "merged with a record that cannot be found"
        for owner in {owner for key in keys for owner in roster.anywhere(key, -1)}:
            self._account.skipped[f"a Patient: {why}"] += 1
            self.gaps[owner] |= dict.fromkeys(self._touched(""), why)

    def _check_whole(self, file: File, lines: int, roster: Roster) -> None:
        errors = lacks.errors_in(file)
        if errors and file.is_bundle and roster.in_file(file.number):
            self._account.skipped[f"{file.name}: holds an error"] += 1
            self._for_file(file, "", "the document holds an error", roster)
            errors = []
        elif not errors and (short := (file.stated_entries or 0) - lines) > 0:
            why = "fewer resources than the manifest counts"
            errors = [Lost(file.name, file.stated_type, why, short)]
        for part in [*errors, *lacks.lacking(file, self._held, self._excused)]:
            self.lost(part, roster)

    def _check_broken(self, roster: Roster) -> None:
        of_records = (f for f in self._files if not f.types.isdisjoint(_CHART_NAMES))
        all_are_charts = all(f.is_bundle and "Patient" in f.types for f in of_records)
        for file in self._files:
            for part in lacks.broken(file, all_are_charts) if file.broken else ():
                self.lost(part, roster)

    def may_miss(self, why: str, names: Collection[str] = _PEOPLE) -> None:
        if _PEOPLE & set(names) and why not in self._account.may_miss_patients:
            self._account.may_miss_patients.append(why)

    def _malformed(self, file: File, entry: Damaged, roster: Roster) -> None:
        name = entry.type or _sole_type(file)
        told = f"{file.name}: malformed {entry.type or 'entry'}"
        self.may_miss(told, [name] if name else _PEOPLE)
        if entry.type and entry.type not in self._names:
            return
        if not entry.owner:
            self._for_file(file, name, MALFORMED, roster)
            return
        if name == "Encounter":
            self.unread_stays.append((entry.owner, file.number))
        for owner in roster.owners(entry.owner, file.number, -1):
            self.gaps[owner] |= dict.fromkeys(self._touched(name), MALFORMED)

    def _for_file(self, file: File, name: str, why: str, roster: Roster) -> None:
        """For a Bundle's own patients, or else for all."""
        gaps = dict.fromkeys(self._touched(name), why)
        if not (file.is_bundle and (suspects := roster.in_file(file.number))):
            self._account.incomplete |= gaps
            return
        for owner in suspects:
            self.gaps[owner] |= gaps

    def _for_all(self, name: str, why: str, told: str) -> None:
        self.may_miss(told, [name] if name else _PEOPLE)
        self._account.incomplete |= dict.fromkeys(self._touched(name), why)

    def _touched(self, name: str) -> Iterator[str]:
        """The lists that lack something when records of a type, or of any, were lost."""
        names = {"": sorted(_CHART_NAMES), "Medication": _DRUG_NAMES}.get(name, [name])
        return (name for name in names if name in self._names)


def _by_type(item: tuple[tuple[int, str, str], int]) -> int:
    return _CHART_NAMES.index(item[0][1])


def _sole_type(file: File) -> str:
    """An entry of unknown type could be of any type, unless its file holds just one."""
    if len(file.types) == 1 and file.types <= set(_CHART_NAMES) and not file.is_bundle:
        return next(iter(file.types))
    return _named_type(file)


def _named_type(file: File) -> str:
    """One chart may begin with a run of one type, so the file's name must say the same."""
    if file.stated_type:
        return file.stated_type
    name = next(iter(file.types), "")
    named = name.lower() in file.name.replace("\\", "/").rpartition("/")[2].lower()
    return name if named and len(file.types) == 1 and not file.is_bundle else ""
