"""Waiting and trying again, for a job that nobody is waiting on."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from cds_service.sources.transfer import Unreadable

T = TypeVar("T")

FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60
_MOST_FAILURES = 5
# For a reply to begin, and for each further piece of a file.
REPLY_SECONDS = 120


class OutOfTime(Unreadable):
    def __init__(self) -> None:
        super().__init__("it would take longer than wait_minutes")


class Patience:
    """One run's, shared by its threads."""

    def __init__(self, minutes: float) -> None:
        self._deadline = time.monotonic() + minutes * 60
        self._ended = threading.Event()

    def end(self) -> None:
        self._ended.set()

    def deadline(self, seconds: float | None = None) -> float:
        """For the next step, on the monotonic clock."""
        if (now := time.monotonic()) >= self._deadline or self._ended.is_set():
            raise OutOfTime
        return min(now + (seconds or REPLY_SECONDS), self._deadline)

    def pause(self, asked: float, pauses: int) -> None:
        """As long as the server asked, or else longer with each pause."""
        own = min(FIRST_PAUSE_SECONDS * 2 ** min(pauses, 16), _LONGEST_PAUSE_SECONDS)
        seconds = max(asked or own, FIRST_PAUSE_SECONDS)
        if time.monotonic() + seconds >= self._deadline or self._ended.wait(seconds):
            raise OutOfTime

    def retried(self, attempt: Callable[[], T], progress: Callable[[], int] = int) -> T:
        """Failures are forgiven when the work gets further, and so is being told to wait."""
        failures, pauses, furthest = 0, 0, progress()
        while True:
            try:
                return attempt()
            except Unreadable as error:
                if progress() > furthest:
                    failures, pauses, furthest = 0, 0, progress()
                failures += error.status != 429
                passing = error.retry_after is not None or error.outcome == "timeout"
                if failures >= _MOST_FAILURES or not passing:
                    raise
                self.pause(error.retry_after or 0, pauses)
                pauses += 1
