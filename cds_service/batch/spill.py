"""Lines on disk in sorted runs, from which any range of patients is read back in order."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cds_service.batch.scratch import new_file

BUFFER = 2**25
# A line's slot says whose it is and of which type.
_LABEL = np.dtype([("slot", "i8"), ("file", "i4"), ("size", "i4")])
# What Python adds to each line in the buffer.
_OVERHEAD = 64
_RANGES_AT_ONCE = 256


class Run(NamedTuple):
    """A file of labels, sorted by slot, and then of their lines."""

    path: str
    lines: int

    def labels(self) -> np.ndarray:
        return np.fromfile(self.path, _LABEL, self.lines)


class Spill:
    def __init__(self, folder: Path) -> None:
        self.runs: list[Run] = []
        self._folder = folder
        self._lines: list[bytes] = []
        self._labels: list[np.ndarray] = []
        self._size = 0

    def add(self, file: int, slots: np.ndarray | list[int], lines: list[bytes]) -> None:
        labels = np.empty(len(lines), _LABEL)
        labels["slot"], labels["file"], labels["size"] = slots, file, list(map(len, lines))
        self._lines += lines
        self._labels.append(labels)
        self._size += int(labels["size"].sum()) + _OVERHEAD * (len(lines) + 4)
        if self._size >= BUFFER:
            self.flush()

    def flush(self) -> None:
        if self._lines:
            labels = np.frombuffer(b"".join(map(bytes, self._labels)), _LABEL)
            order = np.argsort(labels["slot"], kind="stable")
            with new_file(self._folder, ".run") as (path, out):
                out.write(labels[order].tobytes())
                out.writelines(map(self._lines.__getitem__, order.tolist()))
            self.runs.append(Run(str(path), len(order)))
        self._lines, self._labels, self._size = [], [], 0


@dataclass(frozen=True)
class Range:
    """Where the lines of some adjoining slots are."""

    runs: Sequence[Run]
    # For each run: the first line, the line after the last, and the same two in bytes.
    bounds: np.ndarray

    def read(self) -> tuple[np.ndarray, list[memoryview]]:
        """Their labels and lines, by slot and then as they were added."""
        labels, text = io.BytesIO(), memoryview(bytearray(int(np.diff(self.bounds[:, 2:]).sum())))
        filled = 0
        for run, (first, last, start, end) in zip(self.runs, self.bounds.tolist(), strict=True):
            if first < last:
                with io.FileIO(run.path) as file:
                    file.seek(first * _LABEL.itemsize)
                    labels.write(file.read((last - first) * _LABEL.itemsize))
                    file.seek(run.lines * _LABEL.itemsize + start)
                    filled += file.readinto(text[filled : filled + end - start]) or 0
        if filled != len(text):
            raise OSError(0, "one of them was cut short")
        found = np.frombuffer(labels.getvalue(), _LABEL)
        order = np.argsort(found["slot"], kind="stable")
        ends = np.cumsum(found["size"])[order]
        spans = zip((ends - found["size"][order]).tolist(), ends.tolist(), strict=True)
        return found[order], [text[start:end] for start, end in spans]


def ranges(runs: Sequence[Run], cuts: np.ndarray) -> Iterator[Range]:
    """From each cut to the next. A few are found at a time, or they would outgrow memory."""
    for at in range(0, len(cuts) - 1, _RANGES_AT_ONCE):
        some = cuts[at : at + _RANGES_AT_ONCE + 1]
        bounds = np.empty((len(some) - 1, len(runs), 4), np.int64)
        for column, labels in enumerate(map(Run.labels, runs)):
            lines = np.searchsorted(labels["slot"], some)
            offsets = np.concatenate(([0], np.cumsum(labels["size"])))[lines]
            bounds[:, column] = np.column_stack([lines[:-1], lines[1:], offsets[:-1], offsets[1:]])
        yield from (Range(runs, row) for row in bounds)
