"""What the steps of one worker in one run share."""

import asyncio
import logging
import shutil
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from db import runs, workers
from db.claims import Claimed
from db.connection import POOL_SIZE, Transaction
from db.documents import BACKFILL_PRIORITY, RETRY_PRIORITY, ClaimScope, DocumentRow, new_claim
from db.workers import Peer
from pagemill.core.errors import Fault, OutageError, PagemillError
from pagemill.runs.machine import this_process
from pagemill.runs.stats import RunStats
from pagemill.runs.stopping import StopReason
from pagemill.source.cache import SourceCache
from tasks.runtime.job_setup import OpenJob
from tasks.runtime.request import RunControl, RunRequest
from tasks.runtime.scratch import make_scratch
from tasks.runtime.source_outage import SourceMonitor
from tasks.runtime.tracker import Tracker
from tasks.runtime.wakeups import Loop, Wakeups
from tasks.runtime.workspace import Workspace

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

STORAGE_THREADS = 32


# These claim only what they chose, so that a small backfill cannot turn into the whole backlog.
_ONLY_PRIORITY = {"retry": RETRY_PRIORITY, "backfill": BACKFILL_PRIORITY}


class Run:
    """One worker's part in a run. The steps read its fields, and change them by its methods."""

    def __init__(
        self,
        workspace: Workspace,
        opened: OpenJob,
        request: RunRequest,
        control: RunControl,
        tracker: Tracker,
    ) -> None:
        """Also adds the run and this worker to the ledger, which starts the worker's lease."""
        self.database = workspace.database
        self.job, self.settings, self.recipe = opened.job, opened.settings, opened.recipe
        self.kind, self.engines, self.keys = opened.kind, opened.engines, opened.keys
        self.catalogue = opened.catalogue
        self.source, self.destination = opened.stores.source, opened.stores.destination
        self.purpose, self.tracker, self.process = request.purpose, tracker, this_process()
        self.deadlines = control.deadlines(self.settings)
        self.choice = request.choice
        self.stats = RunStats()
        self.partition_counts: defaultdict[int, Counter[tuple[str, str]]] = defaultdict(Counter)
        """For each open partition, its units that have ended, by kind and state."""
        self.wakeups = Wakeups(self.kind.stages)

        self.discovering = request.purpose != "worker"
        """Whether this process may still add documents to the ledger."""
        self.yielding = False
        """Whether it holds back its work for another run of the job."""
        self.draining = False
        """Whether it has stopped starting new work."""
        self.is_all_planned = False
        """Whether the source is listed and no document waits for planning, as last seen."""
        self.work_has_begun = asyncio.Event()
        """Set when the first partition starts, or when it turns out that none is needed yet."""
        self.work_is_over = asyncio.Event()
        """Set when the last attempt is in the ledger."""
        self.files_found: int | None = None
        """Set once this run has listed the source."""
        self.source_error: PagemillError | None = None
        """What was wrong with the listing. The run works on, and then ends with this error."""
        self.stopped_by: StopReason | None = None
        self.error: PagemillError | None = None
        self.suspected_outages: set[str] = set()
        """The stages whose recent failures may yet be given back."""
        self.stages_done_without: set[str] = set()
        """Those whose engines stayed down, when only doubtful pages needed them."""
        self._changes_seen: defaultdict[int, set[tuple[str, int]]] = defaultdict(set)

        self.database.be_patient(self.settings.patience)
        self.id, self.claim_scope = self._join(request.run_id)
        self.worker_id = self.claim_scope.worker_id
        self._ledger_threads = ThreadPoolExecutor(POOL_SIZE, "ledger")
        self._storage_threads = ThreadPoolExecutor(STORAGE_THREADS, "storage")
        self.scratch = make_scratch(workspace.environment, self.process, self.id)
        self.source_monitor = SourceMonitor(self)
        self.cache = SourceCache(
            self.source,
            self.destination,
            self.scratch,
            self._storage_threads,
            self.source_monitor.waited_out,
            workspace.environment.cache_size,
        )

    def _join(self, run_id: int | None) -> tuple[int, ClaimScope]:
        """Add this worker to the given run, or to a new one."""
        query, job = self.database.run, self.job
        flow_run, token = self.tracker.flow_run, new_claim()
        purpose = query(runs.purpose, run_id) if run_id else self.purpose
        run_id = run_id or query(runs.begin, job.id, purpose, flow_run, token)
        join = partial(workers.join, discovering=self.discovering, flow_run=flow_run, token=token)
        worker_id = query(join, job.id, run_id, self.process)
        return run_id, ClaimScope(job.id, worker_id, job.recipe, _ONLY_PRIORITY.get(purpose))

    @property
    def is_cut_short(self) -> bool:
        """Whether it is stopping before it has done what it set out to do."""
        return self.stopped_by not in (None, StopReason.CHOICE_DONE)

    @property
    def priority(self) -> int:
        """The priority of what this run discovers, which is ahead of what earlier runs left."""
        return -self.id

    async def ledger(
        self, query: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a query in a transaction of its own, off the event loop."""
        call = partial(self.database.run, query, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._ledger_threads, call)

    async def io(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a function that blocks, off the event loop."""
        call = partial(function, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._storage_threads, call)

    def count_unit(self, unit: Claimed, state: str, method: str | None, change: int = 1) -> None:
        """Count a unit that is done or has failed, for this worker and for the unit's partition."""
        self.stats.count_unit(unit.kind, state, method, change)
        self.partition_counts[unit.partition][unit.kind, state] += change

    def end_discovery(self) -> None:
        self.discovering = False
        self.wakeups.notify(Loop.PROGRESS, Loop.PLAN, Loop.SPOOL)

    def note_planning(self, *, is_over: bool) -> None:
        if is_over != self.is_all_planned:
            self.is_all_planned = is_over
            self.wakeups.notify(Loop.PLAN, Loop.SPOOL)

    def note_peers(self, peers: list[Peer]) -> None:
        """Decide from the job's other live workers whether to hold back this one's work.

        A backfill waits for a regular run, which in turn waits for it to free this machine's GPU.
        """
        if self.purpose == "backfill":
            was_yielding, self.yielding = self.yielding, any(p.purpose == "run" for p in peers)
            if self.yielding and not was_yielding:
                logger.info("Waiting for the job's regular run to end")
        elif self.purpose == "run":
            local = (peer for peer in peers if peer.machine == self.process.machine)
            self.yielding = any(peer.purpose == "backfill" and peer.holds_gpu for peer in local)

    def note_outage(self, stage: str, *, is_suspected: bool) -> None:
        (self.suspected_outages.add if is_suspected else self.suspected_outages.discard)(stage)

    def note_source_change(self, document: DocumentRow) -> int:
        """Return how often the document's file has changed in this run, or 0 for a known change."""
        seen, version = self._changes_seen[document.id], (document.item.entry.stamp, document.fence)
        if version in seen:
            return 0
        seen.add(version)
        return len(seen)

    def stop(self, reason: StopReason | None) -> None:
        """Start nothing more, and let the run loop shut down. No reason means that all is done."""
        if not self.draining:
            self.draining, self.stopped_by = True, reason
            self.work_has_begun.set()
            self.wakeups.notify_all()

    def abort(self, error: Exception) -> None:
        """End the run with this error, once what is in flight has been saved."""
        if self.error is None:
            if not isinstance(error, PagemillError):
                logger.error("Unexpected error", exc_info=error)
                error = PagemillError(f"{_bug(error)}. Run it again to resume.")
            self.error = error
            self.stop(StopReason.ERROR)

    def blame_input(self, error: Exception) -> Fault:
        """Turn an error into the fault of one document, or raise it if it is the run's.

        A bug that one document brings out fails that document, and not the run.
        """
        if isinstance(error, Fault):
            return error
        if isinstance(error, PagemillError):
            raise error
        if isinstance(error, OSError):
            raise OutageError(f"This machine failed: {error}. Mend it and run again.") from error
        if isinstance(error, MemoryError):
            remedy = "split it up, or retry it with more memory"
            return Fault("too-large", f"the file does not fit in this worker's memory; {remedy}")
        logger.debug("Unexpected error", exc_info=error)
        return Fault("internal", _bug(error))

    def interrupt(self) -> None:
        """Stop waiting out outages."""
        for place in (self.database, self.source, self.destination):
            place.interrupt()

    def close(self) -> None:
        for threads in (self._ledger_threads, self._storage_threads):
            threads.shutdown(wait=False, cancel_futures=True)
        shutil.rmtree(self.scratch, ignore_errors=True)


def _bug(error: Exception) -> str:
    """Say where a bug is, without the error's own words, which may quote a document."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"pagemill hit a bug ({type(error).__name__} in {Path(frame.filename).name}:{frame.lineno})"
    )
