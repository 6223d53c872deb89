"""Report: record how a run ended, in the ledger and in DEST."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from db import failures, runs, workers
from pagemill.core import jsontext
from pagemill.core.batches import batched
from pagemill.core.errors import OutageError
from pagemill.destination.layout import FAILURES_FILE, run_report_path
from pagemill.destination.sidecar import timestamp
from pagemill.runs.outcome import Outcome
from pagemill.runs.stopping import StopReason
from pagemill.settings.choices import BackfillChoice, FailureChoice
from tasks import backfill
from tasks.discover import nothing_to_read
from tasks.runtime.checkpoints import flush_changes
from tasks.runtime.heartbeat import Heartbeat
from tasks.runtime.progress import ProgressMonitor
from tasks.runtime.request import RunControl
from tasks.runtime.run import Run

EXAMPLES = 3


class Report:
    """The end of one worker's part in a run. `outcome` is as complete as time has allowed."""

    outcome: Outcome

    def __init__(
        self,
        run: Run,
        control: RunControl,
        heartbeat: Heartbeat,
        progress: ProgressMonitor,
        conclusions: Sequence[Callable[[Run, Outcome], Awaitable[None]]],
        leads: bool,
    ) -> None:
        self._run, self._control = run, control
        self._heartbeat, self._progress = heartbeat, progress
        self._conclusions, self._leads = conclusions, leads

    def take_stock(self) -> None:
        """Make the outcome from what this process knows now."""
        run, started = self._run, self._control.started
        self.outcome = Outcome(
            run.settings,
            run.id,
            run.purpose,
            run.recipe.hash,
            timestamp(started),
            time.time() - started,
            self._progress.counts,
            run.stats,
            stopped_by=run.stopped_by if self._progress.may_have_work_left else None,
            error=run.error or run.source_error,
            links=self._control.links,
        )

    async def write(self) -> None:
        """Leave the ledger and record the run's end. It may be cancelled at any `await`."""
        run = self._run
        await run.ledger(workers.leave, run.claim_scope, self._heartbeat.worker_stats())
        await self._progress.read_counts()
        if run.files_found is not None and not run.source_error:
            documents = self._progress.counts.documents
            run.source_error = await nothing_to_read(run, run.files_found, documents)
        self.take_stock()
        if not self._leads:  # A fleet's worker leaves the rest to the run that started it.
            return
        self.outcome = outcome = replace(
            self.outcome,
            stats=await run.ledger(runs.stats, run.id),
            failures=await run.ledger(failures.groups, run.job.id, FailureChoice(), EXAMPLES),
        )
        if isinstance(run.choice, BackfillChoice) and run.stopped_by is StopReason.CHOICE_DONE:
            await backfill.finish(run, run.choice)
        await record_end(run, outcome)
        unwritten = None
        try:
            await run.io(write_reports, run, outcome)
        except Exception as error:
            run.abort(unwritten := error)
        if run.error and not outcome.error:
            await record_end(run, outcome := replace(outcome, error=run.error))
        for conclude in self._conclusions:
            with suppress(OutageError):
                await conclude(run, outcome)
        if unwritten:
            raise unwritten


def report_name(outcome: Outcome) -> str:
    """The name of a run's report, which sorts by time and is a valid file name everywhere."""
    moment = outcome.started_at.partition(".")[0].replace("-", "").replace(":", "")
    return f"{moment}Z-{outcome.run_id}"


async def record_end(run: Run, outcome: Outcome) -> None:
    message = outcome.error or outcome.stopped_by
    backlog = outcome.counts.documents.pending
    await run.ledger(runs.end, run.id, outcome.ending, str(message) if message else None, backlog)


def write_reports(run: Run, outcome: Outcome) -> None:
    flush_changes(run.database, run.destination, run.job.id)
    _write_failures(run)
    report = jsontext.encode(outcome.as_json(), indent=True) + b"\n"
    run.destination.write(run_report_path(report_name(outcome), ".json"), report)


def _write_failures(run: Run) -> None:
    path = run.scratch / "failures.jsonl"
    with path.open("wb") as file:
        for ids in batched(run.database.run(failures.failed_documents, run.job.id), 500):
            file.write(jsontext.lines(run.database.run(failures.listing, ids)))
    run.destination.upload(FAILURES_FILE, path)
