"""The one way in which a command reads many patients."""

import pickle
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Generic

from cds_service.assess import Assessor
from cds_service.batch import lacks
from cds_service.batch.charts import Outcome
from cds_service.batch.grouping import Grouping, Wanted
from cds_service.batch.parcels import perform_all
from cds_service.batch.results import Account, Done, Failed, Job, Progress, T, quietly
from cds_service.batch.scratch import scratch_folder, writing_in
from cds_service.batch.survey import File
from cds_service.batch.workers import cores, local_workers
from cds_service.errors import BadInput
from cds_service.fhir.resources import CHART_TYPES, DocumentReference, Record
from cds_service.sources.files import text_size
from cds_service.sources.folders import look_in
from cds_service.sources.losses import Lost
from cds_service.sources.remote import Remote

USUAL_TYPES: tuple[type[Record], ...] = tuple(
    kind for kind in CHART_TYPES if kind is not DocumentReference
)
# Less text than this is not worth another process.
_PER_WORKER = 2**25

Results = Iterator[Done[T] | Failed]


@dataclass
class Batch(Generic[T]):
    """The job and `select` must be picklable. The job must not keep the records it is given."""

    assessor: Assessor
    job: Job[T]
    types: Sequence[type[Record]] = USUAL_TYPES
    # Decides from a patient's Patient and Encounters whether the rest is read.
    select: Job[bool] | None = None
    # Patients' ids.
    only: Collection[str] = ()
    # Whether the job is also given the records that have no patient, with a gap for "Patient".
    strays: bool = False
    scheduler: str | None = None
    workers: int | None = None
    progress: Progress | None = None
    # Whole once the results have ended.
    account: Account = field(default_factory=Account, init=False)

    def __post_init__(self) -> None:
        # So that small input fails wherever large input would.
        pickle.dumps((self.job, self.select))
        if self.scheduler is not None:
            from cds_service.batch import cluster

            cluster.check(self.scheduler, self.assessor.config)

    @contextmanager
    def files(self, paths: Sequence[Path]) -> Iterator[Results[T]]:
        found, absent = look_in(paths)
        files = [File(n, str(path), path) for n, path in enumerate(found)]
        lost = [part for path, why in absent.items() for part in lacks.absent(path, why)]
        with scratch_folder() as folder, ExitStack() as stack:
            grouping, results = self._start(stack, folder, files, lost)
            for file in grouping.files:
                if file.broken and not grouping.people:
                    raise BadInput(f"{file.name}: {file.broken}")
                if file.is_foreign and Path(file.name) in paths:
                    raise BadInput(f"{file.name}: not FHIR: it has no resourceType")
            if not grouping.people:
                why = "".join(f"; {part.name}: {part.why}" for part in lost[:1])
                named = ", ".join(map(str, paths[:3]))
                raise BadInput(f"{named}: no readable Patient resource{why}")
            yield results

    @contextmanager
    def server(self, remote: Remote, at: float) -> Iterator[Results[T]]:
        """Searches find those who may be in hospital at the instant; `select` still decides."""
        from cds_service.batch import servers

        if remote.read == "search":
            if self.scheduler:
                raise BadInput("--scheduler is of no use with searches: the server sets the pace")
            self.account = Account()
            with closing(servers.searched(self, remote, at)) as results:
                yield self._counted(results)
            return
        with scratch_folder() as folder, ExitStack() as stack:
            with writing_in(folder):
                files, lost = servers.exported(self, remote, at, folder)
            grouping, found = self._start(stack, folder, files, lost, remote.base)
            if not grouping.people:
                raise BadInput(f"{remote.server}: the export holds no readable Patient")
            self.account.incomplete |= servers.lacking(remote, self.types)
            yield found

    def _start(
        self,
        stack: ExitStack,
        folder: Path,
        files: list[File],
        lost: Sequence[Lost],
        base: str = "",
    ) -> tuple[Grouping, Results[T]]:
        size = sum(text_size(file.path) for file in files if file.path)
        count = self.workers or max(min(cores(), size // _PER_WORKER), 1)
        workers = stack.enter_context(local_workers(self.assessor, count))
        types = tuple(dict.fromkeys(self.types))
        wanted = Wanted(types, self.select, self.only, self.strays, base)
        grouping = Grouping(folder, wanted, workers, self.progress or quietly)
        self.account = Account()
        with writing_in(folder):
            grouping.group(files, lost, self.account)
        if self.scheduler:
            from cds_service.batch import cluster

            send = stack.enter_context(cluster.connected(self.scheduler, self.assessor))
            outcomes = send(self.job, grouping.parcels())
        else:
            outcomes = workers(partial(perform_all, self.job), grouping.parcels())
        return grouping, self._counted(self._results(grouping, outcomes))

    def _results(self, grouping: Grouping, parcels: Iterable[list[Outcome[T]]]) -> Results[T]:
        done = 0
        for outcomes in parcels:
            for outcome in outcomes:
                grouping.count(outcome)
                yield from outcome.results
            done += len(outcomes)
            (self.progress or quietly)("Assessing", done, len(grouping))
        yield from grouping.undecided

    def _counted(self, results: Results[T]) -> Results[T]:
        for result in results:
            self.account.patients += 1
            self.account.failed += isinstance(result, Failed)
            yield result
