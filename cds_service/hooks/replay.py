"""Lets each token through once.

The store knows the tokens of every machine. This machine also keeps its own in a file that its
workers share, so that a store that is down opens no door.
"""

import hashlib
import mmap
import os
import struct
import sys
import threading
import time
from pathlib import Path
from tempfile import gettempdir

from cds_service.errors import BadInput
from cds_service.hooks.keeper import Keeper

if sys.platform != "win32":
    import fcntl

# A token's digest, and when it was issued.
_ENTRY = struct.Struct("12sI")
_BUCKET = 32 * _ENTRY.size
_BUCKETS = 4096
# At the end of the file: of tokens issued before then, some may not be in it.
_HORIZON = struct.Struct("d")
_SIZE = _BUCKETS * _BUCKET


def memory_file(store: str) -> Path:
    """The same for every run on that store, so that a restart forgets nothing."""
    return Path(gettempdir(), f"delirium-cds-{hashlib.sha256(store.encode()).hexdigest()[:16]}")


class TokenMemory:
    """The latest 131,072 tokens, more or less. Without a file, it is this process's alone."""

    def __init__(self, file: Path | None) -> None:
        self._threads = threading.Lock()
        self._file = _open(file) if file else -1
        self._map = mmap.mmap(self._file, _SIZE + _HORIZON.size)
        if not self.horizon:
            _HORIZON.pack_into(self._map, _SIZE, int(time.time()))

    @property
    def horizon(self) -> float:
        return float(_HORIZON.unpack_from(self._map, _SIZE)[0])

    def add(self, digest: bytes, issued: float) -> bool:
        """False if it is there already."""
        start = int.from_bytes(digest[-4:]) % _BUCKETS * _BUCKET
        entry = _ENTRY.pack(digest, min(max(int(issued), 0), 2**32 - 1))
        with self._threads:
            self._lock_file(True)
            try:
                bucket = self._map[start : start + _BUCKET]
                if digest[:12] in bucket:
                    return False
                _, forgotten = _ENTRY.unpack_from(bucket)
                if forgotten >= self.horizon:
                    _HORIZON.pack_into(self._map, _SIZE, forgotten + 1)
                self._map[start : start + _BUCKET] = bucket[_ENTRY.size :] + entry
                return True
            finally:
                self._lock_file(False)

    def _lock_file(self, locked: bool) -> None:
        """The system frees this lock if its worker is killed. On Windows there is one worker."""
        if sys.platform != "win32" and self._file >= 0:
            fcntl.flock(self._file, fcntl.LOCK_EX if locked else fcntl.LOCK_UN)


def _open(file: Path) -> int:
    # Appending, so as not to blank what another service that is starting has put there.
    flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_NOFOLLOW", 0)
    try:
        descriptor = os.open(file, flags, 0o600)
        found = os.fstat(descriptor)
        if sys.platform != "win32" and (found.st_uid != os.geteuid() or found.st_mode & 0o077):
            raise PermissionError(0, "another user can use it")
        # Written out, because touching a hole in a mapped file on a full disk kills the process.
        if found.st_size < _SIZE + _HORIZON.size:
            with open(descriptor, "wb", closefd=False) as blank:
                blank.write(bytes(_SIZE + _HORIZON.size))
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}; set TMPDIR to a folder of our own") from None
    return descriptor


class ReplayGuard:
    def __init__(self, memory: TokenMemory, keeper: Keeper) -> None:
        self._memory = memory
        self._keeper = keeper

    def why_not(self, issuer: str, token_id: str, issued: float, expires: float) -> str:
        """Empty if this is the token's first use."""
        digest = hashlib.sha256(f"{issuer}\n{token_id}".encode()).digest()[:16]
        is_new = self._memory.add(digest, issued) and self._keeper.add_token(digest, expires)
        if is_new is None and issued < self._memory.horizon:
            return "the store is down, and the token is older than this machine's memory of tokens"
        return "the token was used before" if is_new is False else ""
