"""What the steps of one worker in one run share."""

import asyncio
import logging
import shutil
import traceback
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from db.connection import POOL_SIZE, Transaction
from db.documents import Claimant
from pagemill.core.errors import Fault, OutageError, PagemillError
from pagemill.runs.budget import Budget
from pagemill.runs.machine import Process, is_gone, this_process
from pagemill.runs.stats import Figures
from pagemill.source.cache import SourceCache
from tasks.runtime.batching import Bell
from tasks.runtime.job_setup import OpenJob
from tasks.runtime.source_outage import SourceMonitor
from tasks.runtime.tracking import Tracker
from tasks.runtime.workspace import Workspace

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

STORAGE_THREADS = 32


@dataclass(frozen=True)
class Seat:
    """A worker's place in the ledger."""

    run_id: int
    purpose: str
    claimant: Claimant


class Run:
    def __init__(
        self, workspace: Workspace, opened: OpenJob, seat: Seat, budget: Budget, tracker: Tracker
    ) -> None:
        self.database = workspace.database
        self.job, self.settings, self.recipe = opened.job, opened.settings, opened.recipe
        self.kind, self.engines, self.keys = opened.kind, opened.engines, opened.keys
        self.source, self.destination = opened.places.source, opened.places.destination
        self.id, self.purpose, self.claimant = seat.run_id, seat.purpose, seat.claimant
        self.budget, self.tracker = budget, tracker
        self.figures = Figures()
        self.process = this_process()
        self.bells: defaultdict[str, Bell] = defaultdict(Bell)
        """By step, and for the work step by stage."""

        self.discovering = False
        self.yielding = False
        """Set while a more urgent run wants this one's GPU."""
        self.draining = False
        """Set once nothing more is to be started."""
        self.stopped_by: str | None = None
        self.error: PagemillError | None = None
        self.incomplete: PagemillError | None = None
        """Why the listing was not complete. The run works on, and ends with this."""
        self.suspected_outages: set[str] = set()
        """The stages whose recent failures may yet be given back."""
        self.versions_given_up: defaultdict[int, set[tuple[str, int]]] = defaultdict(set)
        """By document: the stamps and fences under which its source was found changed."""

        self._ledger_threads = ThreadPoolExecutor(POOL_SIZE, "ledger")
        self._storage_threads = ThreadPoolExecutor(STORAGE_THREADS, "storage")
        self.scratch = _make_scratch(workspace.environment.home / "cache", self.process, self.id)
        self.source_monitor = SourceMonitor(self)
        self.cache = SourceCache(
            self.source,
            self.destination,
            self.scratch,
            self._storage_threads,
            self.source_monitor.waited_out,
        )

    @property
    def priority(self) -> int:
        """Of what this run discovers: ahead of all that earlier runs left."""
        return -self.id

    async def ledger(
        self, query: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        call = partial(self.database.run, query, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._ledger_threads, call)

    async def io(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = partial(function, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._storage_threads, call)

    def ring(self, *names: str) -> None:
        for name in names:
            self.bells[name].ring()

    def ring_stages(self) -> None:
        self.ring(*(stage.name for stage in self.kind.stages))

    def stop(self, reason: str | None) -> None:
        if not self.draining:
            self.draining, self.stopped_by = True, reason
            self.ring(*self.bells)

    def abort(self, error: Exception) -> None:
        """End the run with this error, once what is in flight has been saved."""
        if self.error is None:
            if not isinstance(error, PagemillError):
                logger.error("Unexpected error", exc_info=error)
                error = PagemillError(f"{_bug(error)}. Run it again to resume.")
            self.error = error
            self.stop("error")

    def blame_input(self, error: Exception) -> Fault:
        """A bug that one document brings out must fail that document, not the run.

        Raises what is no fault of the document's.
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

    def count_unit(self, kind: str, state: str, method: str | None, change: int = 1) -> None:
        """Add a unit that is done or has failed to this run's figures."""
        name = f"{kind}s_{state}"
        setattr(self.figures, name, getattr(self.figures, name) + change)
        if method:
            getattr(self.figures, f"{kind}s_by_method")[method] += change

    def interrupt(self) -> None:
        """Stop waiting out outages."""
        for place in (self.database, self.source, self.destination):
            place.interrupt()

    def close(self) -> None:
        for threads in (self._ledger_threads, self._storage_threads):
            threads.shutdown(wait=False, cancel_futures=True)
        shutil.rmtree(self.scratch, ignore_errors=True)


def _bug(error: Exception) -> str:
    """Without the error's own words, which may quote a document."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"pagemill hit a bug ({type(error).__name__} in {Path(frame.filename).name}:{frame.lineno})"
    )


def _make_scratch(cache: Path, me: Process, run_id: int) -> Path:
    """This process's folder for downloads. Those of killed processes are removed."""
    machine = cache / me.machine
    try:
        machine.mkdir(parents=True, exist_ok=True, mode=0o700)
        for folder in machine.glob("[0-9]*-*"):
            if is_gone(folder.stem):
                shutil.rmtree(folder, ignore_errors=True)
        (mine := machine / f"{me.process}.{run_id}").mkdir(exist_ok=True)
    except OSError as error:
        raise OutageError(
            f"Cannot write to {cache} ({error.strerror}). Free some space or set PAGEMILL_HOME."
        ) from None
    return mine
