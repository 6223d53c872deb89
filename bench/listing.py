"""A run over a million files of which none has changed, beside the bare listing.

    python -m bench.listing [--files 1000000]

The files are empty, so any that the run read would end as a failure.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from db import documents
from flows.launch import run_untracked
from pagemill.core.environment import Environment
from pagemill.settings import JobSettings
from pagemill.storage import Access, open_source
from pagemill.storage.item import Item
from tasks.runtime.request import RunControl, RunRequest
from tasks.runtime.workspace import Workspace
from tests.support.mill import PAGEMILL


def make_files(source, count):
    for number in range(count):
        folder = source / f"{number // 1000:04d}"
        if not number % 1000:
            folder.mkdir()
        os.close(os.open(folder / f"{number:07d}.pdf", os.O_CREAT, 0o600))


def record_as_done(workspace, store, destination):
    database, job = workspace.database, workspace.job(str(destination))
    for batch in store.list():
        database.run(documents.register, job.id, [Item(entry) for entry in batch], -1)
    done = "UPDATE documents SET state = 'done', settled = 'done', recipe = %(recipe)s"
    database.run(lambda tx: tx.run(done, recipe=job.recipe))
    database.run(lambda tx: tx.run("ANALYZE"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1_000_000)
    count = parser.parse_args().files
    with tempfile.TemporaryDirectory() as name:
        source, destination = Path(name, "source"), Path(name, "out")
        source.mkdir()
        for variable in ("PAGEMILL_DATABASE_URL", "PREFECT_API_URL"):
            os.environ.pop(variable, None)
        os.environ["PAGEMILL_HOME"] = f"{name}/home"
        with Workspace(Environment()) as workspace:
            settings = JobSettings(kind="ocr", source=str(source), destination=str(destination))
            run_untracked(workspace, RunRequest("run", settings), RunControl())
            make_files(source, count)
            record_as_done(workspace, store := open_source(str(source), Access(), 10), destination)
            workspace.services.prefect()

            began = time.perf_counter()
            assert sum(map(len, store.list())) == count
            listed = time.perf_counter()
            output = subprocess.check_output([PAGEMILL, "ocr", source, destination, "--json"])
            run, listing = time.perf_counter() - listed, listed - began
    assert json.loads(output)["documents"]["done"] == count
    print(
        f"listing {listing:.1f} s, whole run {run:.1f} s, beyond the listing {run - listing:.1f} s"
    )


if __name__ == "__main__":
    main()
