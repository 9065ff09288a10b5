"""A private folder for a run's temporary files, which goes however the run ends."""

import os
import shutil
import signal
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cds_service.errors import BadInput

_PREFIX = "delirium-cds-batch-"
# /tmp is often memory.
_ON_DISK = "/var/tmp"
# A younger folder may not have been locked yet.
_SETTLED_SECONDS = 60
_BUFFER = 2**18
_LOCK_SECONDS = 3600


@contextmanager
def scratch_folder() -> Iterator[Path]:
    on_disk = "TMPDIR" not in os.environ and os.access(_ON_DISK, os.W_OK)
    parent = Path(_ON_DISK if on_disk else os.environ.get("TMPDIR") or tempfile.gettempdir())
    # The lock outlasts the removal, or a run that begins then would sweep the folder too.
    with ExitStack() as lock, ExitStack() as stack:
        stack.enter_context(_exit_on_signals())
        with writing_in(parent):
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        stack.callback(_remove, folder)
        if sys.platform != "win32":
            _lock(folder, lock)
            _sweep(parent)
        yield folder


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        place = next(p for p in (folder, *folder.parents) if _PREFIX not in str(p))
        raise BadInput(
            f"{place}: cannot write temporary files: {getattr(error, 'strerror', None) or error}. "
            "Make room, or name another folder in TMPDIR"
        ) from None


@contextmanager
def new_file(folder: Path, ending: str) -> Iterator[tuple[Path, BinaryIO]]:
    handle, name = tempfile.mkstemp(ending, dir=folder)
    with os.fdopen(handle, "wb", _BUFFER) as file:
        yield Path(name), file


def database(path: Path, writing: bool) -> sqlite3.Connection:
    """It need not survive a crash. Processes that write take turns; none reads until they end."""
    if not writing:
        return sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)
    if not path.exists():
        path.touch(0o600)
    connection = sqlite3.connect(path, timeout=_LOCK_SECONDS)
    connection.execute("PRAGMA journal_mode = OFF")
    connection.execute("PRAGMA synchronous = OFF")
    return connection


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    """By default these end the process at once, with no clean-up."""
    main = threading.current_thread() is threading.main_thread()
    named = (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP") if main)
    taken = [number for number in named if number and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _remove(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    finally:
        # A second Ctrl-C must not leave charts behind.
        shutil.rmtree(folder, ignore_errors=True)


def _lock(folder: Path, stack: ExitStack) -> bool:
    """Whether no living run holds it."""
    import fcntl

    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    stack.callback(os.close, handle)
    with suppress(OSError):
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _sweep(parent: Path) -> None:
    """What a run left when it was killed, or lost power."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), ExitStack() as stack:
            found = folder.lstat()
            settled = time.time() - found.st_mtime > _SETTLED_SECONDS
            if settled and found.st_uid == os.getuid() and _lock(folder, stack):
                shutil.rmtree(folder)
