"""Bounds how many threads one slow party can hold."""

import threading


class Slots:
    """`with slots as free:` never waits; `free` says whether the caller is within the bound."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._taken = 0
        self._lock = threading.Lock()

    def __enter__(self) -> bool:
        with self._lock:
            self._taken += 1
            return self._taken <= self._most

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._taken -= 1
