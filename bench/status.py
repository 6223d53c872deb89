"""What `pagemill status` and one dashboard cost on a large ledger.

    python -m bench.status [--pages 10000000] [--nights 365] [--workers 32]

The ledger is filled by SQL: ten pages a document, one page in fifty failed, and a run for
each night. Ten million pages take some minutes and 4 GB of the temporary folder.
"""

import argparse
import asyncio
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from db import counts, jobs
from flows.server import use_prefect
from pagemill.core.environment import Environment
from pagemill.kinds import build_kind
from pagemill.kinds.recipes import Recipe
from pagemill.runs.stats import RunStats
from pagemill.settings import JobSettings
from tasks.runtime.workspace import Workspace
from tasks.snapshot import take_snapshot

DESTINATION = "s3://corpus/text"
DOCUMENTS_AT_ONCE = 20_000


def add_documents(tx, job, first, last):
    tx.run(
        """
        WITH added AS (
            INSERT INTO documents (job_id, key, size, stamp, modified, state, priority, recipe)
            SELECT %(job)s, 'box/' || lpad(n::text, 9, '0') || '.pdf', 1, '', 0,
                   CASE WHEN mod(n, 5) = 0 THEN 'partial' ELSE 'done' END, 0, %(recipe)s
            FROM generate_series(%(first)s::integer, %(last)s::integer) n RETURNING id, state)
        INSERT INTO units (job_id, document_id, kind, stage, number, index, identity, spec, state,
                           priority, method, cause, message)
        SELECT %(job)s, id, 'page', 'read', number, 0,
               lpad(to_hex(id * 10 + number), 32, '0')::uuid, '{}',
               CASE WHEN failed THEN 'failed' ELSE 'done' END, 0, 'model',
               CASE WHEN failed THEN 'loop' END, CASE WHEN failed THEN 'The reply loops.' END
        FROM added, generate_series(1, 10) number,
             LATERAL (SELECT state = 'partial' AND number = 1 AS failed) f
        """,
        job=job.id,
        recipe=job.recipe,
        first=first,
        last=last,
    )


def add_runs(tx, job, nights, workers):
    figures = RunStats(pages_done=856, attempts=Counter(done=856, error=90), gpu_seconds=900.5)
    tx.run(
        """
        WITH added AS (
            INSERT INTO runs (job_id, purpose, started_at, ended_at, outcome, backlog)
            SELECT %(job)s, 'run', now() - n * interval '1d', now() - n * interval '1d' + '6h',
                   'done with failures', 0
            FROM generate_series(%(nights)s::integer, 1, -1) n RETURNING id, ended_at)
        INSERT INTO workers
            (job_id, run_id, host, machine, process, state, discovering, heartbeat_at, figures)
        SELECT %(job)s, id, 'gpu-' || n, '', '', 'left', false, ended_at, %(figures)s
        FROM added, generate_series(1, %(workers)s::integer) n
        """,
        job=job.id,
        nights=nights,
        workers=workers,
        figures=json.dumps(figures.as_json()),
    )


def fill(database, pages, nights, workers):
    settings = JobSettings(kind="ocr", source="s3://corpus/scans", destination=DESTINATION)
    recipe = Recipe.of(build_kind(settings, Environment()).stages)
    job, _ = database.run(jobs.declare, settings, recipe, "bench", adopting=False)
    for first in range(1, pages // 10 + 1, DOCUMENTS_AT_ONCE):
        database.run(add_documents, job, first, min(first + DOCUMENTS_AT_ONCE - 1, pages // 10))
    database.run(add_runs, job, nights, workers)
    database.run(counts.add_up, job.id)
    database.run(lambda tx: tx.run("ANALYZE"))
    return job


def timed(action, cpu_clock=time.process_time, times=5):
    walls, cpus = [], []
    for _ in range(times):
        wall, cpu = time.perf_counter(), cpu_clock()
        action()
        walls.append(time.perf_counter() - wall)
        cpus.append(cpu_clock() - cpu)
    return f"{min(walls):.3f} s at best, {statistics.median(cpus):.3f} s of CPU outside Postgres"


def children_cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=10_000_000)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--workers", type=int, default=32)
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["PAGEMILL_HOME"] = home
        for name in ("PAGEMILL_DATABASE_URL", "PREFECT_API_URL"):
            os.environ.pop(name, None)
        with Workspace(Environment()) as workspace:
            database = workspace.database
            job = fill(database, size.pages, size.nights, size.workers)
            snapshot = database.run(take_snapshot, job)
            assert snapshot.counts.units_ended == size.pages // 10 * 10
            print("snapshot:", timed(lambda: database.run(take_snapshot, job)))
            status = [Path(sys.executable).with_name("pagemill"), "status", DESTINATION]
            run = lambda: subprocess.run(status, check=True, stdout=subprocess.DEVNULL)  # noqa: E731
            print("pagemill status:", timed(run, children_cpu))
            use_prefect(workspace)
            workspace.services.prefect()
            asyncio.run(time_updates(database, job))


async def time_updates(database, job):
    """All that a short run does for its dashboard. The flow's own client is there before."""
    from prefect.context import AsyncClientContext

    import tasks.pipeline  # noqa: F401

    async with AsyncClientContext.get_or_create() as context:
        await context.client.hello()
        for name in ("a job's first run, with imports", "a later run, without"):
            started = time.process_time()
            from flows.dashboard.publisher import ArtifactPublisher
            from pagemill.reports.dashboard.page import job_page

            publisher = ArtifactPublisher(lambda query: asyncio.to_thread(database.run, query))
            await publisher.link(DESTINATION)
            links = await publisher.links(DESTINATION, None)
            snapshot = database.run(take_snapshot, job)
            await publisher.show(snapshot, job_page(snapshot, links))
            await publisher.refresh_all()
            print(f"dashboard of {name}: {time.process_time() - started:.3f} s of CPU")


if __name__ == "__main__":
    main()
