"""A large ledger, filled by SQL, and a worker that only talks to it."""

from db import claims, completions, documents, jobs, runs, workers
from db.completions import Completion
from db.documents import ClaimScope
from pagemill.kinds.recipes import Recipe
from pagemill.runs.machine import this_process
from pagemill.runs.stats import Usage
from pagemill.settings import JobSettings

PAGES_IN_A_DOCUMENT = 10
RECIPE = Recipe({"read": {}}, {"read": "r"}, "r")


def declare(database, destination="s3://corpus/text"):
    settings = JobSettings(kind="ocr", source="s3://corpus/scans", destination=destination)
    return database.run(jobs.declare, settings, RECIPE, "marker", adopting=False)[0]


def add_documents(tx, job, first, count, state):
    """`done`, `working` with pending pages, or `new` with none."""
    tx.run(
        """
        WITH added AS (
            INSERT INTO documents (job_id, key, size, stamp, modified, state, priority, recipe)
            SELECT %(job)s, 'box/' || lpad(n::text, 9, '0') || '.pdf', 1, '', 0, %(state)s, -1, 'r'
            FROM generate_series(%(first)s::integer, %(last)s::integer) n RETURNING id, state)
        INSERT INTO units (job_id, document_id, kind, stage, number, index, identity, spec, state,
                           priority, method, recipe, result)
        SELECT %(job)s, id, 'page', 'read', number, 0, md5(id || '.' || number)::uuid, '{}',
               CASE state WHEN 'done' THEN 'done' ELSE 'pending' END, -1, 'model', 'r',
               CASE state WHEN 'done' THEN '"text"' END
        FROM added, generate_series(1, %(pages)s::integer) number
        WHERE state <> 'new' ORDER BY id, number
        """,
        job=job.id,
        first=first,
        last=first + count - 1,
        state=state,
        pages=PAGES_IN_A_DOCUMENT,
    )


def join(database, job):
    run = database.run(runs.begin, job.id, "worker", None)
    worker = database.run(workers.join, job.id, run, this_process(), discovering=False)
    return ClaimScope(job.id, worker, job.recipe)


def claim(tx, me, limit, **changes):
    want = claims.ClaimRequest("read", limit, ["r"], shared_engine=True, **changes)
    return claims.claim(tx, me, documents.new_claim(), want) or []


def complete(tx, me, claimed, result='"text"'):
    ending = {"method": "model", "recipe": "r", "result": result}
    done = [
        Completion(c, "done", "done", "read", 0, 0, Usage(900, 700, 4), **ending) for c in claimed
    ]
    return completions.commit(tx, me.worker_id, done)
