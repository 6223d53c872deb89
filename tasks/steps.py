"""The steps of a run. In a flow run each is a Prefect task, and `pagemill worker` just calls them.

They run side by side, and pass work to each other only through the ledger.
"""

import asyncio
import logging

from db import failures, outages
from pagemill.runs.summary import counted, headline
from pagemill.settings.choices import BackfillChoice, FailureChoice
from tasks import backfill
from tasks.discover import list_source
from tasks.plan import Planner
from tasks.publish import Publisher
from tasks.report import Report
from tasks.runtime.partition import Partition
from tasks.runtime.run import Run
from tasks.runtime.tracker import StepEnd

logger = logging.getLogger(__name__)


async def discover(run: Run) -> StepEnd:
    """List the source, and add what is new or changed to the ledger."""
    run.files_found, run.source_error = await list_source(run)
    await run.ledger(outages.retry_access_faults, run.job.id, run.priority)
    run.end_discovery()
    stats = run.stats
    message = (
        f"Listed {counted(run.files_found, 'file')}: {stats.documents_new:,} new, "
        f"{stats.documents_changed:,} changed, {stats.documents_missing:,} missing."
    )
    if run.source_error:
        return StepEnd(f"{run.source_error} {message}", "failed")
    return StepEnd(message)


async def select(run: Run) -> StepEnd:
    """Reopen the documents that a backfill chose, or the failures that a retry chose."""
    if isinstance(run.choice, BackfillChoice):
        await backfill.select(run, run.choice)
    elif isinstance(run.choice, FailureChoice):
        if count := await run.ledger(failures.retry, run.job.id, run.choice):
            logger.info("Trying %s again", counted(count, "failure"))
        else:
            logger.warning("No failure matches; `pagemill failures` lists the causes and keys")
    run.end_discovery()
    return StepEnd("Sent the chosen documents to planning.")


async def plan(run: Run) -> StepEnd:
    """Split new documents into pages or chunks, a little ahead of the work."""
    try:
        await Planner(run).plan()
    except asyncio.CancelledError:
        # A run that has nothing more to do may end before this step has noticed.
        if run.is_cut_short and not run.is_all_planned:
            raise
    return StepEnd("Planned every document that was due.")


async def work(partition: Partition) -> StepEnd:
    """Work on one partition: a batch of documents, or a page range of a huge one."""
    return await partition.work()


async def publish(run: Run) -> StepEnd:
    """Write each document whose units have all ended, until the work is over and none is left."""
    publisher = Publisher(run)
    async with asyncio.TaskGroup() as group:
        group.create_task(publisher.publish())
        await run.work_is_over.wait()
        publisher.finish()
    return StepEnd(f"Wrote {counted(run.stats.documents_written, 'document')}.")


async def report(report: Report) -> StepEnd:
    """Give up the lease, and record how the run ended, in the ledger and in DEST."""
    await report.write()
    return StepEnd(headline(report.outcome))
