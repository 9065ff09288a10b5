"""Reads the pipe-separated files of an RxNorm release, from its zip or its folder."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from cds_service.errors import BadInput

CONCEPTS = "RXNCONSO.RRF"
RELATIONS = "RXNREL.RRF"
ATTRIBUTES = "RXNSAT.RRF"
_COLUMNS = {CONCEPTS: 18, RELATIONS: 16, ATTRIBUTES: 13}


class Release:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._zipped = not path.is_dir()
        with _reading(path):
            files = self._list()
        folder = self._rrf_folder(files)
        self._files = {file.name.upper(): file for file in files if file.parent == folder}
        if RELATIONS not in self._files:
            raise BadInput(f"{path}: no {RELATIONS} beside {CONCEPTS}; give the whole release")

    def has(self, name: str) -> bool:
        return name in self._files

    def place(self, name: str) -> Path:
        return self._path / self._files[name]

    def rows(self, name: str, containing: bytes) -> Iterator[list[str]]:
        """The cells of the lines with those bytes. Most lines lack them and are never split."""
        with _reading(self.place(name)), self._open(name) as file:
            number, line = 0, b""
            for number, line in enumerate(file, start=1):
                if containing in line:
                    yield self._cells(name, number, line)
            if line.strip():
                # A file that was cut off shows it here, whichever source the line is from.
                self._cells(name, number, line)

    def _cells(self, name: str, number: int, line: bytes) -> list[str]:
        try:
            cells = line.decode().removeprefix("\ufeff").split("|")
        except UnicodeDecodeError:
            raise BadInput(f"{self.place(name)}, line {number}: not UTF-8 text") from None
        # Every column ends in a bar, the last one too.
        if len(cells) <= _COLUMNS[name]:
            raise BadInput(
                f"{self.place(name)}, line {number}: {len(cells) - 1} columns instead of "
                f"{_COLUMNS[name]}; the file is cut off or is not from an RxNorm release"
            )
        return cells

    def _list(self) -> list[PurePosixPath]:
        if self._zipped:
            with zipfile.ZipFile(self._path) as archive:
                return [PurePosixPath(name) for name in archive.namelist()]
        return [
            PurePosixPath(*file.relative_to(self._path).parts) for file in self._path.rglob("*")
        ]

    def _rrf_folder(self, files: list[PurePosixPath]) -> PurePosixPath:
        folders = sorted(file.parent for file in files if file.name.upper() == CONCEPTS)
        if not folders:
            raise BadInput(f"{self._path}: holds no {CONCEPTS}; give the release's zip or folder")
        # The full release has the prescribable subset inside it, one folder further down.
        depth = min(len(folder.parts) for folder in folders)
        first, *others = (folder for folder in folders if len(folder.parts) == depth)
        if others:
            raise BadInput(f"{self._path}: holds several releases ({first}, {others[0]}); give one")
        return first

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        if not self._zipped:
            with self.place(name).open("rb") as file:
                yield file
            return
        with zipfile.ZipFile(self._path) as archive, archive.open(str(self._files[name])) as packed:
            # By itself, zipfile is slow at finding the ends of lines.
            yield io.BufferedReader(packed, 1 << 16)  # type: ignore[type-var]


@contextmanager
def _reading(place: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{place}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise BadInput(f"{place}: not a zip file, or one that is cut off or damaged") from None
    except RuntimeError as error:
        # What zipfile raises for a password or a compression method that it lacks.
        raise BadInput(f"{place}: {error}; unpack the zip and give the folder") from None
