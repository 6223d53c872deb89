"""Report: record how a run ended, in the ledger and in DEST."""

from db import failures, runs
from pagemill.core import jsontext
from pagemill.core.batches import batched
from pagemill.destination.layout import FAILURES_FILE, run_report_path
from pagemill.runs.outcome import Outcome
from tasks.runtime.checkpoints import flush_changes
from tasks.runtime.run import Run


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
