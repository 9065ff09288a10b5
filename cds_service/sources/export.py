"""Sorts the resources of many files by patient."""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from cds_service.chart.records import Records, by_key
from cds_service.fhir.datatypes import codes_of
from cds_service.fhir.decode import Damaged, Page
from cds_service.fhir.resources import (
    RECORD_TYPES,
    TYPE_NAMES,
    Composition,
    Medication,
    Patient,
    Record,
)

_SECTIONS = {"11450-4": "Condition", "10160-0": "MedicationStatement"}

# For each key that a reference may use, the patients that it can mean. No reference is "".
Owners = dict[str, list[Records]]


class Export:
    """The files are taken as the whole chart, so only damage leaves a list incomplete."""

    def __init__(self, pages: Mapping[Path, Page]) -> None:
        self.pages = list(pages.values())
        self.patients: list[Records] = []
        # What could not be used, counted by file and cause.
        self.skipped: Counter[str] = Counter()
        self._by_identity: dict[tuple[str, str | None], Records] = {}
        self._anywhere: Owners = {}
        self._medications = by_key(m for page in pages.values() for m in page.of(Medication))
        self._addresses = {page.link("self") for page in pages.values()}
        # Unrelated documents reuse ids, so a reference is looked up in its own file first.
        in_file = {path: self._register(path, page) for path, page in pages.items()}
        for path, page in pages.items():
            self._distribute(path, page, in_file[path])

    def _register(self, path: Path, page: Page) -> Owners:
        here: Owners = {}
        for patient in page.of(Patient):
            identity = patient.key or str(path), patient.birth_date
            if (records := self._by_identity.get(identity)) is None:
                records = Records(patient, medications=ChainMap(self._medications))
                self._by_identity[identity] = records
                self.patients.append(records)
            records.keys |= patient.keys
            for key in patient.keys | {""}:
                for index in (here, self._anywhere):
                    # Two are enough to show that the key is ambiguous.
                    if records not in (found := index.setdefault(key, [])) and (
                        key or len(found) < 2
                    ):
                        found.append(records)
        return here

    def _owners(self, key: str, here: Owners) -> list[Records]:
        return here.get(key) or self._anywhere.get(key, [])

    def _distribute(self, path: Path, page: Page, here: Owners) -> None:
        medications = by_key(page.of(Medication))
        for kind in RECORD_TYPES:
            by_owner: dict[str, list[Record]] = defaultdict(list)
            for record in page.of(kind):
                by_owner[record.owner].append(record)
            for key, resources in by_owner.items():
                owners = self._owners(key, here)
                if len(owners) == 1:
                    owners[0].resources[kind] += resources
                    known = owners[0].medications
                    if medications and known.maps[0] is not medications:
                        known.maps.insert(0, medications)
                    continue
                cause = "whose patient is unclear" if owners else "whose patient is missing"
                self.skipped[f"{path}: {kind.__name__} {cause}"] += len(resources)
                for records in owners if key else ():
                    records.gaps[kind.__name__] = "two patients in the files share this id"
        self._report(path, page, here)
        for document in page.of(Composition):
            for records in self._owners(document.owner, here):
                records.gaps |= _left_out(document)

    def _report(self, path: Path, page: Page, here: Owners) -> None:
        in_file = [records for found in here.values() for records in found]
        if (link := page.link("next")) and link not in self._addresses:
            self.skipped[f"{path}: the search's next page, which is not among the files"] += 1
            for kind in filter(page.of, RECORD_TYPES):
                for key in {record.owner for record in page.of(kind)}:
                    for records in self._owners(key, here):
                        records.gaps[kind.__name__] = "only the first part was saved"
        for damaged, count in Counter(page.damaged).items():
            self.skipped[f"{path}: malformed {damaged.type or 'entry'}"] += count
            owners = self._owners(damaged.owner, here)
            suspects = owners if damaged.owner else (page.is_bundle and in_file) or self.patients
            for name in _lists_touched(damaged, page):
                for records in suspects:
                    records.gaps[name] = "an entry is malformed"


def _left_out(document: Composition) -> dict[str, str]:
    """A summary's section may be empty because nobody asked, which is not "none known"."""
    return {
        _SECTIONS[code]: "the document leaves that section out"
        for section in document.section
        if section.empty_reason and "nilknown" not in codes_of(section.empty_reason)
        for code in codes_of(section.code) & _SECTIONS.keys()
    }


def _lists_touched(damaged: Damaged, page: Page) -> list[str]:
    """An entry of unknown type could be of any type, unless its file holds just one."""
    if damaged.type:
        return [damaged.type] if damaged.type in TYPE_NAMES else []
    held = [kind.__name__ for kind, resources in page.resources.items() if resources]
    one_type = len(held) == 1 and not page.is_bundle and held[0] in TYPE_NAMES
    return held if one_type else sorted(TYPE_NAMES)
