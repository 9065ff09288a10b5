"""What was wrong with the files, and whose lists that leaves incomplete."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from cds_service.batch.results import Account
from cds_service.batch.roster import Roster
from cds_service.batch.survey import File
from cds_service.fhir.decode import Damaged
from cds_service.fhir.resources import CHART_TYPES, DrugRecord
from cds_service.sources.losses import Lost

MALFORMED = "an entry is malformed"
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

    def update(self, other: "Notes") -> None:
        self.strays.update(other.strays)
        self.damaged.update(other.damaged)
        self.lines.update(other.lines)
        self.gaps |= other.gaps
        self.cut_off |= other.cut_off
        self.types |= other.types


class Damage:
    """The files are taken as the whole chart, so only damage leaves a list incomplete."""

    def __init__(self, files: Sequence[File], types: Collection[type], account: Account) -> None:
        self._files, self._account = files, account
        self._names = [kind.__name__ for kind in types]
        # By the patient's number.
        self.gaps: dict[int, dict[str, str]] = defaultdict(dict)

    def note(self, notes: Notes, roster: Roster) -> None:
        causes: dict[int, Counter[str]] = defaultdict(Counter)
        for (number, name, cause), count in sorted(notes.strays.items(), key=_by_type):
            causes[number][f"{name} {cause}"] += count
        for (number, key, name), why in notes.gaps.items():
            for owner in roster.owners(key, number, -1 if key else 2):
                self.gaps[owner][name] = why
        damaged = notes.damaged.copy()
        for file in self._files:
            damaged.update({(file.number, entry): n for entry, n in file.damaged.items()})
            if file.path is None:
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
            if file.stated_type and file.number not in notes.cut_off:
                self._check_promise(file, notes.lines[file.number], roster)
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

    def _check_promise(self, file: File, lines: int, roster: Roster) -> None:
        if "OperationOutcome" in file.types and file.stated_type != "OperationOutcome":
            self.lost(Lost(file.name, file.stated_type, "holds an error"), roster)
        elif (short := (file.stated_entries or 0) - lines) > 0:
            why = "fewer resources than the manifest counts"
            self.lost(Lost(file.name, file.stated_type, why, short), roster)

    def may_miss(self, why: str, names: Collection[str] = _PEOPLE) -> None:
        if _PEOPLE & set(names) and why not in self._account.may_miss_patients:
            self._account.may_miss_patients.append(why)

    def _malformed(self, file: File, entry: Damaged, roster: Roster) -> None:
        name = entry.type or _sole_type(file)
        told = f"{file.name}: malformed {entry.type or 'entry'}"
        self.may_miss(told, [name] if name else _PEOPLE)
        if entry.type and entry.type not in self._names:
            return
        if entry.owner:
            suspects = roster.owners(entry.owner, file.number, -1)
        elif not (file.is_bundle and (suspects := roster.in_file(file.number))):
            self._account.incomplete |= dict.fromkeys(self._touched(name), MALFORMED)
            return
        for owner in suspects:
            self.gaps[owner] |= dict.fromkeys(self._touched(name), MALFORMED)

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
