"""Does each patient's work on a Dask cluster, which is sent the charts and shares no disk."""

import hashlib
import pickle
import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec

from cds_service.assess import Assessor
from cds_service.batch.charts import Outcome, Undecoded, perform
from cds_service.batch.parcels import Parcel
from cds_service.batch.results import Job, T
from cds_service.batch.shared import referred_to
from cds_service.batch.workers import in_order, unpickled
from cds_service.config import Config
from cds_service.errors import BadInput
from cds_service.fhir.resources import DrugRecord, Encounter
from cds_service.versions import table_versions

CONNECT_SECONDS = 30
# How long a cluster may have no worker.
IDLE_SECONDS = 300
_LOOK_SECONDS = 2
_MOST_IN_FLIGHT = 1024
# Dask takes other forms as a wish for a cluster in this process.
_ADDRESS = re.compile(r"((tcp|tls)://)?(\[[0-9a-fA-F:]+\]|[\w.-]+):\d{1,5}")

Send = Callable[[Job[T], Iterable[Parcel]], Iterator[list[Outcome[T]]]]


@dataclass(frozen=True)
class _Site:
    """What a worker needs to build the same Assessor, and to know that it has."""

    settings: bytes
    versions: tuple[tuple[str, str], ...]
    run: str


def check(address: str, config: Config) -> None:
    """Before any work is done."""
    if not _ADDRESS.fullmatch(address):
        raise BadInput(f"--scheduler {address!r}: write it like tcp://host:8786")
    if find_spec("distributed") is None:
        raise BadInput("--scheduler needs Dask: pip install 'delirium-cds[cluster]'")
    if not config.timezone:
        raise BadInput("--scheduler needs timezone in the configuration: a worker's may differ")


@contextmanager
def connected(address: str, assessor: Assessor) -> Iterator[Send[Any]]:
    from distributed import Client, KilledWorker

    site = _Site(_settings(assessor.config), _versions(assessor), uuid4().hex)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, TypeError) as error:
        raise BadInput(f"--scheduler {address}: cannot connect: {error}") from None
    try:
        with client:
            yield partial(_send, _Cluster(client, address), site)
    except (CancelledError, KilledWorker) as error:
        what = "kills each worker that tries it" if isinstance(error, KilledWorker) else "was lost"
        raise BadInput(f"--scheduler {address}: a task {what}") from None


@dataclass
class _Cluster:
    client: Any
    address: str

    def threads(self) -> int:
        with self._reached():
            return sum(self.client.nthreads().values())

    def submit(self, *task: object) -> Any:
        """Arguments, unlike scattered data, outlive the worker that had them."""
        with self._reached():
            return self.client.submit(*task, key=f"delirium-cds-{uuid4().hex}")

    def result(self, future: Any) -> Any:
        """Dask runs a dead worker's tasks again, and would wait for ever if none were left."""
        manned = time.monotonic()
        while time.monotonic() - manned < IDLE_SECONDS:
            with self._reached(), suppress(TimeoutError):
                return future.result(_LOOK_SECONDS)
            manned = time.monotonic() if self.threads() else manned
        raise BadInput(f"--scheduler {self.address}: the cluster has no worker")

    @contextmanager
    def _reached(self) -> Iterator[None]:
        try:
            if self.client.status != "running":
                raise ConnectionError
            yield
        except OSError:
            raise BadInput(f"--scheduler {self.address}: the connection was lost") from None


def _send(
    cluster: _Cluster, site: _Site, job: Job[T], parcels: Iterable[Parcel]
) -> Iterator[list[Outcome[T]]]:
    def start(parcel: Parcel) -> Callable[[], list[Outcome[T]]]:
        charts = pickle.dumps([*map(_packed, parcel.charts())])
        return partial(cluster.result, cluster.submit(_perform, site, sent_once, charts))

    sent_once = cluster.submit(bytes, pickle.dumps(job))
    return in_order(start, parcels, min(2 * max(cluster.threads(), 2), _MOST_IN_FLIGHT))


def _packed(chart: Undecoded) -> Undecoded:
    """With its Medications and Locations."""
    referring = (one.text for one in chart.lists if issubclass(one.kind, DrugRecord | Encounter))
    return replace(chart, find=partial(_find, referred_to(b"".join(referring), chart.find)))


def _find(sent: dict[tuple[str, str], bytes], name: str, key: str) -> bytes | None:
    return sent.get((name, key))


def _perform(site: _Site, job: bytes, charts: bytes) -> list[Outcome[Any]]:
    assessor = _assessor(site)
    return [perform(unpickled(job), assessor, chart) for chart in pickle.loads(charts)]


@lru_cache(2)
def _assessor(site: _Site) -> Assessor:
    try:
        assessor = Assessor(msgspec.json.decode(site.settings, type=Config))
    except BadInput as error:
        raise BadInput(f"on a Dask worker: {error}") from None
    if differing := sorted({name for name, _ in set(site.versions) ^ set(_versions(assessor))}):
        raise BadInput(
            f"a Dask worker differs from this machine in: {', '.join(differing)}. "
            "Give it the same release, and the same files at the same paths"
        )
    return assessor


def _settings(config: Config) -> bytes:
    """With no secret, and no path that depends on the working folder."""

    def absolute(path: str | None) -> str | None:
        return path and str(Path(path).absolute())

    plain = msgspec.structs.replace(
        config,
        clients=(),
        store=Config().store,
        models_dir=absolute(config.models_dir),
        tables_dir=absolute(config.tables_dir),
        rxnorm=absolute(config.rxnorm),
        mappings=tuple(str(absolute(path)) for path in config.mappings),
    )
    return msgspec.json.encode(plain)


def _versions(assessor: Assessor) -> tuple[tuple[str, str], ...]:
    """Of every installed model, since a job may use one that is not active."""
    found = table_versions(assessor) | {"release": version("delirium-cds")}
    for name, model in assessor.models.items():
        found[f"model {name}"] = hashlib.sha256(msgspec.json.encode(model.spec)).hexdigest()
    return tuple(found.items())
