"""Runs tasks in this process or on this machine's cores, and gives their results in order."""

import gc
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from traceback import format_exc
from typing import Any, Protocol, TypeVar

from cds_service.assess import Assessor
from cds_service.config import Config
from cds_service.errors import BadInput
from cds_service.memory import collect_seldom

A = TypeVar("A")
B = TypeVar("B")
Task = Callable[[Assessor, A], B]

_CGROUPS = Path("/sys/fs/cgroup")
_LARGE_BLOCK = 30 * 2**20


class Workers(Protocol):
    def __call__(self, task: Task[A, B], items: Iterable[A]) -> Iterator[B]: ...


def in_order(start: Callable[[A], Callable[[], B]], items: Iterable[A], ahead: int) -> Iterator[B]:
    """`start` gives a function that waits for the result. Only a few are started ahead."""
    running: deque[Callable[[], B]] = deque()
    for item in items:
        running.append(start(item))
        if len(running) > ahead:
            yield running.popleft()()
    while running:
        yield running.popleft()()


@contextmanager
def local_workers(assessor: Assessor, count: int) -> Iterator[Workers]:
    """Each has a pipe of its own. ProcessPoolExecutor hangs if one dies while it answers."""
    idle: SimpleQueue[Connection] = SimpleQueue()

    def here(task: Task[A, B], items: Iterable[A]) -> Iterator[B]:
        return map(partial(task, assessor), items)

    def there(task: Task[A, B], items: Iterable[A]) -> Iterator[B]:
        ask = partial(_ask, idle, pickle.dumps(task))
        return in_order(lambda item: threads.submit(ask, item).result, items, 2 * count)

    _keep_freed_memory()
    if count == 1:
        yield here
        return
    # A fork inherits the modules and tables for nothing, but is not safe beside threads.
    forks = sys.platform == "linux" and threading.active_count() == 1
    context: Any = multiprocessing.get_context("fork" if forks else "spawn")
    if forks:
        assessor.terms.load_all()
    with ExitStack() as pipes, ThreadPoolExecutor(count) as threads, ExitStack() as processes:
        for _ in range(count):
            ours, theirs = context.Pipe()
            given = assessor if forks else assessor.config
            process = context.Process(target=_serve, args=(theirs, given), daemon=True)
            with theirs:
                process.start()
            processes.callback(process.join)
            # It holds nothing that is worth waiting for.
            processes.callback(process.kill)
            idle.put(pipes.enter_context(ours))
        yield there


def _ask(idle: SimpleQueue[Connection], task: bytes, item: object) -> Any:
    pipe = idle.get()
    try:
        pipe.send((task, item))
        result, error = pipe.recv()
    except (EOFError, OSError):
        raise BadInput("a worker process was killed; if memory ran out, lower --workers") from None
    finally:
        idle.put(pipe)
    if error:
        raise error
    return result


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel at once, until it has seen a larger one freed."""
    bytes(_LARGE_BLOCK)


def _serve(pipe: Connection, given: Assessor | Config) -> None:
    # The main process decides how the run ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    assessor = Assessor(given) if isinstance(given, Config) else given
    gc.freeze()
    collect_seldom()
    with suppress(EOFError, ConnectionError):
        while True:
            task, item = pipe.recv()
            try:
                pipe.send((unpickled(task)(assessor, item), None))
            except Exception as error:
                error.add_note(format_exc())
                pipe.send((None, error))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


# A task may be large, and may remember things from one item to the next.
unpickled = lru_cache(1)(pickle.loads)


def cores() -> int:
    """Those that this process may use."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    quotas: list[float] = []
    with suppress(OSError):
        quotas += cpu_quotas(_CGROUPS, Path("/proc/self/cgroup").read_text())
    return math.ceil(min([len(os.sched_getaffinity(0)), *quotas]))


def cpu_quotas(root: Path, membership: str) -> Iterator[float]:
    """In cores, of our control group and of each above it, in either version of cgroups."""
    for line in membership.splitlines():
        _, controller, group = line.split(":", 2)
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controller else ["cpu.max"]
        for level in (Path(group), *Path(group).parents):
            folder = root / controller / level.relative_to("/")
            with suppress(OSError, ValueError):
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if int(quota) > 0:
                    yield int(quota) / int(period)
