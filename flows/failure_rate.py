"""Holding a run to the job's `max_failure_rate`."""

import asyncio
from math import log
from typing import TYPE_CHECKING, Any

from db import counts, runs
from pagemill.runs.counts import DocumentCounts
from pagemill.runs.outcome import Outcome
from pagemill.runs.stats import RunStats
from pagemill.runs.stopping import StopReason
from tasks.pipeline import RunHook
from tasks.runtime.run import Run

if TYPE_CHECKING:
    from prefect import State

CHECK_SECONDS = 0.5
FEWEST_FAILURES = 20
"""Failures come in clusters, such as the pages of one file, so a few prove nothing."""
_CHANCE = 1e-5
"""Small, because the question is asked again and again during a run."""


class FailureRate(RunHook):
    """Counts only this run's failures, since one bad night would not show in a large job's."""

    def __init__(self) -> None:
        self._before: DocumentCounts | None = None

    async def accompany(self, run: Run) -> None:
        """Stop the run once the limit is clearly passed."""
        if (limit := run.settings.max_failure_rate) is None:
            return
        self._before = (await run.ledger(counts.read, run.job.id)).documents
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            documents = (await run.ledger(counts.read, run.job.id)).documents
            is_fleet = bool(run.settings.work_pool)
            stats = await run.ledger(runs.stats, run.id) if is_fleet else run.stats
            shares = self._shares(stats, documents).values()
            if not run.suspected_outages and any(is_clearly_above(limit, *s) for s in shares):
                run.stop(StopReason.FAILURE_RATE)

    def final_state(self, ending: Outcome | Exception) -> "State[Any]":
        """The run's usual state, or a failed one if it ended over the limit."""
        # Imported here, since a run without Prefect should not wait for it to load.
        from flows.states import TOO_MANY_FAILURES, failed, final_state

        state = final_state(ending)
        if not (isinstance(ending, Outcome) and state.is_completed()):
            return state
        limit = ending.settings.max_failure_rate
        for name, (bad, total) in self._shares(ending.stats, ending.counts.documents).items():
            if limit is not None and bad > limit * total:
                excess = f"{bad:,} of this run's {total:,} {name} failed"
                message = f"{excess}, over the limit of {limit * 100:g}%. {state.message}"
                return failed(message, TOO_MANY_FAILURES)
        return state

    def _shares(self, stats: RunStats, after: DocumentCounts) -> dict[str, tuple[int, int]]:
        """For pages, chunks and documents: how many failed in this run, and of how many."""
        before = self._before or after
        # A file that cannot be opened has no pages to count.
        refused = max(after.failed - before.failed, 0)
        documents = max(after.done - before.done + refused, stats.documents_written, refused)
        return {
            "pages": (stats.pages_failed, stats.pages_done + stats.pages_failed),
            "chunks": (stats.chunks_failed, stats.chunks_done + stats.chunks_failed),
            "documents": (refused, documents),
        }


def is_clearly_above(limit: float, failed: int, total: int) -> bool:
    """Whether so many failures are too unlikely at the rate `limit`, by the Chernoff bound."""
    if failed < FEWEST_FAILURES or failed <= limit * total:
        return False
    if not limit:
        return True
    sides = ((failed, limit), (total - failed, 1 - limit))
    surprise = sum(count * log(count / (total * rate)) for count, rate in sides if count)
    return surprise > -log(_CHANCE)
