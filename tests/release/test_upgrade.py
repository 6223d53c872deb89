"""Today's pagemill takes on what the released one left: ledger, results, deployment and work."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.deployments import Api, Job
from tests.support.documents import scan_pdf
from tests.support.mill import (
    Command,
    asked,
    failing,
    files_in,
    numbered_records,
    text_of,
    wait_for,
    write_lines,
    write_texts,
)
from tests.support.scripted_engine import image_urls

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

RELEASE = "03c761f"
ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The released `pagemill`, installed with its own lock file."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a git checkout that has {RELEASE}")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    sync = [find_uv_bin(), "sync", "--frozen", "--no-dev", "--quiet", "--python", sys.executable]
    variables = os.environ | {"UV_PROJECT_ENVIRONMENT": ".venv", "VIRTUAL_ENV": ""}
    subprocess.run(sync, cwd=folder, env=variables, check=True)
    return str(folder / ".venv/bin/pagemill")


@pytest.fixture
def versions(released, tmp_path):
    """The released command and today's, with one home and so one embedded ledger."""
    old, new = (
        Command(tmp_path, released, PAGEMILL_HOME=tmp_path / "home"),
        Command(tmp_path, PAGEMILL_HOME=tmp_path / "home"),
    )
    yield old, new
    old.close()
    new.close()
    new("down")


def stop_midway(pagemill, engine, *job):
    """Run a job until the engine has had six requests, and let it drain."""
    engine.reset_stats()
    engine.delay = 0.5
    process = pagemill.start(*job, "--concurrency", 2, "--json")
    wait_for(lambda: engine.count >= 6, 240)
    process.terminate()
    ended = pagemill.finish(process)
    engine.delay = 0
    assert ended.code == 4, ended.err
    return ended.json


def test_unfinished_jobs_are_finished_with_no_inference_repeated(versions, engine, tmp_path):
    old, new = versions
    for book in range(4):
        pages = [f"This is page {page} of book {book}. " * 20 for page in range(6)]
        scan_pdf(tmp_path / f"scans/{book}.pdf", pages)
    write_texts(tmp_path / "texts", "a.txt", "b.txt")
    write_lines(tmp_path / "texts/records.jsonl", numbered_records(60))
    ocr = ("ocr", "scans", "read", "--server", engine.url)
    correct = ("correct", "texts", "corrected", "--server", engine.url)

    assert stop_midway(old, engine, *ocr)["pages"]["pending"]
    assert stop_midway(old, engine, *correct)["chunks"]["pending"]
    before = files_in(tmp_path / "read")

    read = new(*ocr, "--verify", "sample", "--json").json
    assert (read["pages"]["done"], read["documents"]["outdated"]) == (24, 0)
    corrected = new(*correct, "--json").json
    assert (corrected["documents"]["done"], corrected["documents"]["outdated"]) == (62, 0)
    images = [url for body in engine.requests for url in image_urls(body)]
    # No scripted reply fits its page, so each new one is doubted and asked for once more.
    assert read["pages"]["doubtful"] == read["run"]["pages_asked_again"] == len(images) - 24
    assert (len(set(images)), read["run"]["pages_done"]) == (24, len(images) - 24)
    texts = asked(engine, "This is record")
    assert len(texts) == len(set(texts)) == 60
    assert before.items() <= files_in(tmp_path / "read").items()
    assert not new("export", "read", "exported", "--format", "dolma", "--json").json["left_out"]


def test_a_deployment_runs_on_and_its_failures_can_be_retried(versions, engine, tmp_path):
    old, new = versions
    job = Job(tmp_path / "job", server=engine.url, max_attempts=1, schedule="0 2 29 2 *")
    write_texts(job.source, "good.txt", "bad.txt")
    engine.fault = failing("bad")
    shown = old("up", "--json").json
    old("deploy", job.file)
    api = Api(shown["prefect_api_url"], shown["prefect_auth"])
    api.ending(api.start(job.name))
    old("down")
    assert len(asked(engine, "words of")) == 2
    before = (job.out / "good.txt.json").read_bytes()

    engine.fault = None
    write_texts(job.source, "new.txt")
    shown = new("up", "--json").json
    api = Api(shown["prefect_api_url"], shown["prefect_auth"])
    api.ending(api.start(job.name))
    assert asked(engine, "words of") == [text_of("new.txt")]
    assert api.ending(api.start(f"{job.name} (retry)"))["name"] == "Done"
    assert asked(engine, "words of") == [text_of("bad.txt")]
    assert (job.out / "good.txt.json").read_bytes() == before
    assert new("status", job.out, "--json").json["documents"]["done"] == 3


def test_a_database_of_ones_own_waits_for_migrate(versions, cluster, engine, tmp_path):
    from db.schema import CURRENT_VERSION

    (old, new), empty = versions, cluster.new_database()
    old.variables["PAGEMILL_DATABASE_URL"] = new.variables["PAGEMILL_DATABASE_URL"] = empty
    write_texts(tmp_path / "texts", "a.txt")
    job = ("correct", "texts", "out", "--server", engine.url)
    old(*job)
    if CURRENT_VERSION != "0001":
        assert "pagemill migrate" in new(*job, expect=2).err
    assert new("migrate", "--json").json == {"from": "0001", "to": CURRENT_VERSION}
    assert new(*job, "--json").json["documents"]["done"] == 1
    assert len(asked(engine, "words of")) == 1
