"""Units claimed and completed each second, in a ledger of ten million pages.

    python -m bench.ledger [--pages 10000000]

Nine tenths of the pages are done. Workers claim 128 at a time and commit a 1.5 kB result and an
attempt for each, with fsync on. Ten million pages take some minutes and 4 GB of disk.
"""

import argparse
import multiprocessing
import os
import random
import tempfile
import time
from pathlib import Path

from db import counts
from db.connection import Database
from pagemill.core import jsontext
from pagemill.core.environment import Environment
from tasks.runtime.workspace import Workspace
from tests.support import ledgers

BATCH = 128
DOCUMENTS_AT_ONCE = 20_000
RESULT = jsontext.dumps({"text": random.Random(0).randbytes(750).hex()})


def fill(database, pages):
    job, total = ledgers.declare(database), pages // ledgers.PAGES_IN_A_DOCUMENT
    step = min(DOCUMENTS_AT_ONCE, total // 10)
    for first in range(0, total, step):
        state = "done" if first < total * 0.9 else "working"
        database.run(ledgers.add_documents, job, first, step, state)
    for statement in ("ANALYZE", "CHECKPOINT"):
        database.run(lambda tx, statement=statement: tx.run(statement))
    return job


def work(url, job, units):
    database = Database(url, 60)
    me, done, began = ledgers.join(database, job), 0, time.time()
    while done < units:
        claimed = database.run(ledgers.claim, me, BATCH)
        done += len(database.run(ledgers.complete, me, claimed, RESULT).unit_ids)
    return began, time.time(), done


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=10_000_000)
    pages = parser.parse_args().pages
    os.environ.pop("PAGEMILL_DATABASE_URL", None)
    with (
        tempfile.TemporaryDirectory() as home,
        Workspace(Environment(home=Path(home))) as workspace,
    ):
        database, url = workspace.database, workspace.services.postgres()
        job = fill(database, pages)
        for workers in (1, 4):
            with multiprocessing.get_context("spawn").Pool(workers) as pool:
                spans = pool.starmap(work, [(url, job, pages // 100 // workers)] * workers)
            began, ended, done = zip(*spans, strict=True)
            print(f"{workers} worker(s): {sum(done) / (max(ended) - min(began)):,.0f} units/s")
        began = time.perf_counter()
        counted = database.run(counts.read, job.id).pages
        seconds = time.perf_counter() - began
        print(f"{counted.done + counted.pending:,} pages counted in {seconds:.3f} s")


if __name__ == "__main__":
    main()
