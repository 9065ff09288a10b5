"""Lines on disk in sorted runs, from which any range of patients is read back in order."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import lz4.block
import numpy as np

from cds_service.batch.scratch import new_file

BUFFER = 2**25
# A line's slot says whose it is and of which type. The first of a chunk has the chunk's size.
_LABEL = np.dtype([("slot", "i8"), ("file", "i4"), ("size", "i4"), ("packed", "i4")])
# What Python adds to each line in the buffer.
_OVERHEAD = 64
# Packing costs less than writing what it saves. A chunk is unpacked whole, so it is small.
_CHUNK = 2**16
_RANGES_AT_ONCE = 256


class Run(NamedTuple):
    """A file of labels, sorted by slot, and then of their lines in packed chunks."""

    path: str
    lines: int

    def labels(self) -> np.ndarray:
        return np.fromfile(self.path, _LABEL, self.lines)

    def copy(self, first: int, last: int, head: int, place: int, out: io.BytesIO) -> np.ndarray:
        """Writes those lines and gives their labels. Their first chunk has `head` and `place`."""
        with io.FileIO(self.path) as file:
            file.seek(head * _LABEL.itemsize)
            labels = np.frombuffer(file.read((last - head) * _LABEL.itemsize), _LABEL)
            file.seek(self.lines * _LABEL.itemsize + place)
            sizes = [*filter(None, labels["packed"].tolist())]
            if len(packed := file.read(sum(sizes))) < sum(sizes):
                raise OSError(0, "one of them was cut short")
        chunks = map(lz4.block.decompress, map(io.BytesIO(packed).read, sizes))
        skipped, wanted = labels[: first - head], labels[first - head :]
        end = out.tell() + wanted["size"].sum()
        out.write(next(chunks)[skipped["size"].sum() :])
        out.writelines(chunks)
        out.seek(end)
        return wanted


class Spill:
    def __init__(self, folder: Path) -> None:
        self.runs: list[Run] = []
        self._folder = folder
        self._lines: list[bytes] = []
        self._labels: list[np.ndarray] = []
        self._size = 0

    def add(self, file: int, slots: np.ndarray | list[int], lines: list[bytes]) -> None:
        labels = np.zeros(len(lines), _LABEL)
        labels["slot"], labels["file"] = slots, file
        labels["size"] = np.fromiter(map(len, lines), int, len(lines))
        self._lines += lines
        self._labels.append(labels)
        self._size += int(labels["size"].sum()) + _OVERHEAD * (len(lines) + 4)
        if self._size >= BUFFER:
            self.flush()

    def flush(self) -> None:
        if self._lines:
            self._write()
        self._lines, self._labels, self._size = [], [], 0

    def _write(self) -> None:
        labels = np.frombuffer(b"".join(map(bytes, self._labels)), _LABEL)
        order = _order(labels["slot"])
        labels, lines = labels[order], np.fromiter(self._lines, object, len(order))
        firsts = np.flatnonzero(np.diff(_offsets(labels["size"])[:-1] // _CHUNK, prepend=-1))
        chunks = [
            lz4.block.compress(b"".join(lines[order[first:end]].tolist()))
            for first, end in pairwise([*firsts.tolist(), len(order)])
        ]
        labels["packed"][firsts] = list(map(len, chunks))
        with new_file(self._folder, ".run") as (path, out):
            out.writelines([labels.tobytes(), *chunks])
        self.runs.append(Run(str(path), len(order)))


@dataclass(frozen=True)
class Range:
    """Where the lines of some adjoining slots are."""

    runs: Sequence[Run]
    # For each run: the arguments of Run.copy.
    bounds: np.ndarray

    def read(self) -> "Sorted":
        labels, text = io.BytesIO(), io.BytesIO()
        for run, (first, last, head, place) in zip(self.runs, self.bounds.tolist(), strict=True):
            if first < last:
                labels.write(run.copy(first, last, head, place, text).tobytes())
        return Sorted(np.frombuffer(labels.getvalue(), _LABEL), text.getbuffer())


class Sorted:
    """The lines of a range. Those of one slot are in the order in which they were added."""

    def __init__(self, labels: np.ndarray, text: memoryview) -> None:
        self._text, slots = text, labels["slot"]
        order = _order(slots)
        self._files, self._lines_of = labels["file"][order], _spans(slots[order])
        # Lines that follow one another and share a slot are copied as one stretch.
        firsts = np.flatnonzero(np.diff(slots, prepend=-1))
        offsets = _offsets(labels["size"])[np.append(firsts, len(slots))]
        order = _order(slots[firsts])
        self._starts, self._ends = offsets[:-1][order].tolist(), offsets[1:][order].tolist()
        self._stretches_of = _spans(slots[firsts][order])

    def __contains__(self, slot: int) -> bool:
        return slot in self._lines_of

    def text(self, slot: int) -> bytes:
        span, text = self._stretches_of[slot], self._text
        stretches = zip(self._starts[span], self._ends[span], strict=True)
        return b"".join([text[start:end] for start, end in stretches])

    def files(self, slot: int) -> np.ndarray:
        """The number of each line's file."""
        return np.asarray(self._files[self._lines_of[slot]])


def _order(slots: np.ndarray) -> np.ndarray:
    """A stable argsort, in a tenth of the time."""
    count = len(slots)
    return np.asarray(np.sort(slots * count + np.arange(count)) % count)


def _offsets(sizes: np.ndarray) -> np.ndarray:
    """Where each begins, and where the last ends."""
    return np.concatenate(([0], np.cumsum(sizes)))


def _spans(ordered: np.ndarray) -> dict[int, slice]:
    starts = np.flatnonzero(np.diff(ordered, prepend=-1))
    spans = map(slice, starts.tolist(), [*starts[1:].tolist(), len(ordered)])
    return dict(zip(ordered[starts].tolist(), spans, strict=True))


def ranges(runs: Sequence[Run], cuts: np.ndarray) -> Iterator[Range]:
    """From each cut to the next. A few are found at a time, or they would outgrow memory."""
    for at in range(0, len(cuts) - 1, _RANGES_AT_ONCE):
        some = cuts[at : at + _RANGES_AT_ONCE + 1]
        bounds = np.empty((len(some) - 1, len(runs), 4), np.int64)
        for column, labels in enumerate(map(Run.labels, runs)):
            lines = np.searchsorted(labels["slot"], some)
            heads = np.flatnonzero(labels["packed"])
            heads = heads[np.searchsorted(heads, lines[:-1], "right") - 1]
            places = _offsets(labels["packed"])[heads]
            bounds[:, column] = np.column_stack([lines[:-1], lines[1:], heads, places])
        yield from (Range(runs, row) for row in bounds)
