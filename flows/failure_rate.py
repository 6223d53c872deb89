"""Holding a run to the job's `max_failure_rate`."""

from typing import Any

from prefect import State

from db import counts
from flows.pipeline import Companion
from flows.states import TOO_MANY_FAILURES, failed, final_state
from pagemill.runs.counts import DocumentCounts
from pagemill.runs.outcome import Outcome
from tasks.run import Run


class FailureRate(Companion):
    """Only this run's work counts: in a large job, one bad night would not show in the total."""

    def __init__(self) -> None:
        self._before: DocumentCounts | None = None

    async def accompany(self, run: Run) -> None:
        if run.settings.max_failure_rate is not None:
            self._before = (await run.ledger(counts.read, run.job.id)).documents

    def judge(self, ending: Outcome | Exception) -> State[Any]:
        state = final_state(ending)
        if not (isinstance(ending, Outcome) and state.is_completed()):
            return state
        limit = ending.settings.max_failure_rate
        for name, (bad, total) in self._shares(ending).items():
            if limit is not None and bad > limit * total:
                excess = f"{bad:,} of this run's {total:,} {name} failed"
                message = f"{excess}, over the limit of {limit * 100:g}%. {state.message}"
                return failed(message, TOO_MANY_FAILURES)
        return state

    def _shares(self, outcome: Outcome) -> dict[str, tuple[int, int]]:
        figures, after = outcome.figures, outcome.counts.documents
        before = self._before or after
        # A file that cannot be opened has no pages to count.
        refused = max(after.failed - before.failed, 0)
        documents = max(after.done - before.done + refused, figures.documents_written, refused)
        return {
            "pages": (figures.pages_failed, figures.pages_done + figures.pages_failed),
            "chunks": (figures.chunks_failed, figures.chunks_done + figures.chunks_failed),
            "documents": (refused, documents),
        }
