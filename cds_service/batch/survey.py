"""The first look at each file: what it holds, and its patients. A document is made NDJSON."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from cds_service.assess import Assessor
from cds_service.batch.heads import ODD, Block, page_of_line
from cds_service.batch.references import with_links
from cds_service.batch.roster import Roster
from cds_service.batch.scratch import new_file, writing_in
from cds_service.batch.versions import document_line, kept_line
from cds_service.fhir.decode import Damaged, Page
from cds_service.fhir.resources import Composition, Location, Medication, OperationOutcome, Patient
from cds_service.sources.files import BrokenDocument, CutOff, Document, Lines, blocks, open_file
from cds_service.sources.manifests import Manifest, manifest_in

_MAY_BE_PATIENT = {"Patient", "Bundle", ODD}
_ALWAYS_READ = {Composition, Location, Medication, OperationOutcome}


@dataclass(slots=True)
class File:
    number: int
    # As messages call it.
    name: str
    # Of its NDJSON; None if it is not FHIR.
    path: Path | None
    # The names of the types that it is known to hold. Only its first lines may have been seen.
    types: set[str] = field(default_factory=set)
    # What an export's manifest says of it.
    stated_type: str = ""
    stated_entries: int | None = None
    # If it is itself a manifest.
    manifest: Manifest | None = None
    is_bundle: bool = False
    is_empty: bool = False
    # Why it cannot be read at all.
    broken: str = ""
    address: str | None = None
    next_page: str | None = None
    damaged: Counter[Damaged] = field(default_factory=Counter)

    @property
    def is_foreign(self) -> bool:
        """Sound JSON that is neither FHIR nor a manifest."""
        return self.path is None and not (self.broken or self.manifest)


@dataclass(frozen=True)
class Survey:
    folder: Path
    types: Collection[type]
    skips_broken: bool

    def __call__(self, _: Assessor, files: list[File]) -> list[File]:
        with writing_in(self.folder), closing(Roster(self.folder, writing=True)) as roster:
            return [self._look_at(file, roster) for file in files]

    def _look_at(self, given: File, roster: Roster) -> File:
        file = replace(given, types=set(given.types))
        match self._open(file):
            case Lines(sample) if file.path:
                file.is_empty = not sample and _is_blank(file.path)
                file.types |= types_in(Block(sample))
                if "Patient" in file.types:
                    _add_patients(file, file.path, roster)
            case Document(page, text):
                patients = page.of(Patient)
                lines = with_links(list(map(document_line, patients)), text)
                roster.add(file.number, 0, list(zip(patients, lines, strict=True)))
                self._unpack(page, file)
            case _:
                file.path = None
        return file

    def _open(self, file: File) -> Document | Lines | None:
        # Whatever an export's file begins with, it was meant to be NDJSON.
        if file.stated_type:
            return Lines(b"")
        file.manifest = manifest_in(file.path) if file.path else None
        try:
            return open_file(file.path) if file.path and not file.manifest else None
        except BrokenDocument as error:
            if not self.skips_broken:
                raise
            file.broken = error.why
            return None

    def _unpack(self, page: Page, file: File) -> None:
        file.types = _names(page)
        file.is_bundle = page.is_bundle
        file.address, file.next_page = page.link("self"), page.link("next")
        file.damaged = Counter(page.damaged)
        with new_file(self.folder, ".ndjson") as (file.path, out):
            for kind, resources in page.resources.items():
                if kind in self.types or kind in _ALWAYS_READ:
                    out.writelines(map(document_line, resources))


def types_in(block: Block) -> set[str]:
    """With those inside a Bundle that is written as one line."""
    inside = (_names(page_of_line(line)) for line in block.lines_of(("Bundle", ODD)))
    return block.names.union(*inside) - {"Bundle", ODD}


def _names(page: Page) -> set[str]:
    return {kind.__name__ for kind, resources in page.resources.items() if resources}


def _is_blank(path: Path) -> bool:
    with suppress(CutOff), closing(blocks(path)) as found:
        return all(block.isspace() for block in found)
    return False


def _patients_in(line: bytes) -> Iterator[tuple[Patient, bytes]]:
    page = page_of_line(line)
    lines = [kept_line(patient, page, line) for patient in page.of(Patient)]
    return zip(page.of(Patient), with_links(lines, line), strict=True)


def _add_patients(file: File, path: Path, roster: Roster) -> None:
    count = 0
    # Damage is counted when the file is sorted.
    with suppress(CutOff):
        for block in map(Block, blocks(path)):
            lines = block.lines_of(_MAY_BE_PATIENT)
            patients = [patient for line in lines for patient in _patients_in(line)]
            roster.add(file.number, count, patients)
            count += len(patients)
            file.types |= types_in(block)
