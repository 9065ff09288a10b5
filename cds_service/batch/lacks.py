"""Signs that a whole file's records are not there: it is empty, not FHIR, or holds an error."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cds_service.batch.survey import File
from cds_service.fhir.datatypes import key_of
from cds_service.sources.files import ENDLESS, CutOff, blocks, is_named_lines
from cds_service.sources.losses import Lost, reported_in
from cds_service.sources.manifests import Manifest
from cds_service.sources.names import NAMES, misspelt, type_called, types_named

# Some exporters write an empty file for a type that has no resources. Inpatients have these.
_NEVER_NONE = {"Patient", "Encounter", "Observation", "Condition", "MedicationRequest"}
_ERRORS = "OperationOutcome"
_ALWAYS_READ = "Patient", "Medication", "Location", _ERRORS
_PATIENT = re.compile(rb'"resourceType"\s*:\s*"Patient"')
_REFERENCE = re.compile(rb'"((?:[^"\s]{0,200}Patient/|urn:uuid:)[\w.\-/]+)"')


def lacking(file: File, held: Collection[str], excused: Collection[str]) -> Iterator[Lost]:
    """`held` has the types of which some file holds records; those `excused` may be empty."""
    if file.manifest:
        return
    if file.path is None:
        names = types_named(file.name) if is_named_lines(file.name) else [type_called(file.name)]
        for name in filter(None, names):
            yield Lost(file.name, name, "a file that is not FHIR", 0)
    elif file.is_empty and file.stated_entries is None:
        names = [file.stated_type] if file.stated_type else types_named(file.name)
        for name in names:
            if (name in _NEVER_NONE or name in held) and name not in excused:
                yield Lost(file.name, name, "the file is empty")
    elif file.types == {"Binary"}:
        # HAPI wraps a file so, if it is asked for as FHIR JSON.
        for name in types_named(file.name):
            yield Lost(file.name, name, "a Binary, in place of the NDJSON that it holds")
    for name in sorted(set(map(misspelt, file.types)) - {""}):
        yield Lost(file.name, name, f"{name} is misspelt in a resourceType")


def rightly_empty(files: Sequence[File]) -> set[str]:
    """The types that have no more empty files than the saved manifests count as 0."""
    items = (item for _, manifest in _manifests(files) for item in manifest.files)
    stated = Counter(item.type for item in items if item.count == 0)
    found = Counter(name for file in files if file.is_empty for name in types_named(file.name))
    return {name for name in stated if found[name] <= stated[name]}


def _manifests(files: Sequence[File]) -> Iterable[tuple[str, Manifest]]:
    """One may have been saved twice."""
    return {repr(f.manifest): (f.name, f.manifest) for f in files if f.manifest}.values()


def by_manifests(
    files: Sequence[File], lines: Mapping[int, int], wanted: Collection[str]
) -> Iterator[Lost]:
    """Saved files are renamed, so they are held against their manifests by type."""
    counts: dict[str, list[int | None]] = {}
    lister: dict[str, str] = {}
    for name, manifest in _manifests(files):
        if manifest.is_incremental:
            yield Lost(name, "", "the export is only of changes; export without _since")
        if manifest.has_more:
            yield Lost(name, "", "only its first part was saved")
        listed = [(item.type, item.count) for item in manifest.files]
        for kind, count in listed + [(_ERRORS, item.count) for item in manifest.reports]:
            if count != 0 and kind in (*wanted, *_ALWAYS_READ):
                counts.setdefault(kind, []).append(count)
                lister[kind] = name
    for kind, stated in counts.items():
        found = [
            file for file in files if kind in file.types or (kind == _ERRORS and file.is_empty)
        ]
        if None in stated:
            unit, short = "files", len(stated) - len(found)
        else:
            # A file of one Patient may be read as a document, which leaves no line to sort.
            held = sum(lines.get(file.number) or 1 for file in found)
            unit, short = "resources", sum(filter(None, stated)) - held
        if short > 0:
            why = f"it lists more {kind} {unit} than are there"
            yield Lost(lister[kind], "" if kind == _ERRORS else kind, why, short)


def errors_in(file: File) -> list[Lost]:
    """An error that was saved in place of one type's records concerns that type."""
    if not file.path or _ERRORS not in file.types:
        return []
    if file.stated_type in NAMES:
        return [Lost(file.name, file.stated_type, "holds an error")]
    errors = reported_in(file.path, file.name, among_records=True)
    name = type_called(file.name)
    if errors and name and file.types <= {name, _ERRORS}:
        return [Lost(file.name, name, "holds an error")]
    return errors


def absent(path: Path, why: str) -> list[Lost]:
    """A folder could have held anything."""
    names = types_named(path.name) if "json" in path.name.lower() else []
    return [Lost(str(path), name, why) for name in names or [""]]


def broken(file: File, all_are_charts: bool) -> Iterator[Lost]:
    """A chart that cannot be read costs its patient. Any other document may be part of all."""
    is_chart, keys = all_are_charts, set[str]()
    with suppress(CutOff):
        for block in blocks(Path(file.name), longest=ENDLESS):
            is_chart |= bool(_PATIENT.search(block))
            keys.update(key_of(url.decode(errors="replace")) for url in _REFERENCE.findall(block))
    yield Lost(file.name, "Patient" if is_chart else type_called(file.name), file.broken)
    yield from (Lost(file.name, "", file.broken, 0, key) for key in keys - {""})
