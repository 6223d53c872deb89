"""Whole jobs on a source bucket that is public, charges, archives or stops taking credentials."""

import gc
import json
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from pydantic import ValidationError

from pagemill.reading import Results
from pagemill.settings.choices import FailureChoice
from pagemill.storage.job_stores import open_stores
from tasks import doctor, prune
from tests.support.documents import page_image
from tests.support.mill import files_in, text_of
from tests.support.s3 import MOTO, FlakyProxy

moto_only = pytest.mark.skipif(not MOTO, reason="the others do not store such objects")


class Source:
    def __init__(self, server):
        self.server, self.proxy = server, FlakyProxy(server.endpoint)
        self.bucket = server.new_bucket()
        self.settings = {"source": f"s3://{self.bucket}", "source_endpoint": self.proxy.endpoint}

    def put(self, key, body=None, **options):
        body = body or text_of(key)
        self.server.client.put_object(Bucket=self.bucket, Key=key, Body=body, **options)

    def restore(self, key):
        self.server.client.restore_object(Bucket=self.bucket, Key=key, RestoreRequest={"Days": 1})


@pytest.fixture
def source(s3_server):
    source = Source(s3_server)
    yield source
    source.proxy.close()


@pytest.fixture
def run(correct, source):
    return partial(correct, **source.settings)


@moto_only
@pytest.mark.parametrize("mended_by", ["retry", "run"])
def test_archived_objects_are_read_once_restored(mill, source, run, mended_by):
    source.put("warm.txt")
    source.put("a.txt", StorageClass="GLACIER")
    source.put("r.jsonl", json.dumps({"text": "A record."}), StorageClass="DEEP_ARCHIVE")
    assert run().counts.documents.failed == 2
    assert {mill.sidecar(key)["error"]["cause"] for key in ("a.txt", "r.jsonl")} == {"archived"}

    source.restore("a.txt")
    source.restore("r.jsonl")
    retry = partial(mill.resume, "retry", FailureChoice(cause=["archived"]))
    outcome = retry() if mended_by == "retry" else run()
    assert (outcome.exit_code, outcome.counts.documents.done) == (0, 3)
    assert (mill.out / "a.txt").read_text() == text_of("a.txt")


@moto_only
def test_an_archived_page_of_a_folder_is_read_once_restored(mill, source, read):
    for number, tier in [(1, "STANDARD"), (2, "GLACIER")]:
        page_image(f"This is page {number}.").save(path := mill.source / "page.png")
        source.put(f"book/{number}.png", path.read_bytes(), StorageClass=tier)
    assert read(group="folder", **source.settings).counts.pages.failed == 1
    source.restore("book/2.png")
    outcome = mill.resume("retry", FailureChoice(cause=["archived"]))
    assert (outcome.exit_code, outcome.counts.pages.done) == (0, 2)


@moto_only
def test_archiving_what_is_done_changes_nothing(mill, source, run):
    source.put("a.txt")
    run()
    before = files_in(mill.out)
    source.put("a.txt", StorageClass="GLACIER")
    assert (run().exit_code, files_in(mill.out)) == (0, before)


def test_retry_reads_a_link_that_was_mended(mill, correct, tmp_path):
    (mill.source / "b.txt").write_text(text_of("b.txt"))
    (mill.source / "a.txt").symlink_to(tmp_path / "target")
    assert correct().counts.documents.failed == 1
    (tmp_path / "target").write_text(text_of("a.txt"))
    assert mill.resume("retry", FailureChoice()).counts.documents.done == 2


@moto_only
def test_a_key_with_a_nul_fails_alone(mill, source, run):
    source.put("a.txt")
    source.put("b\0.txt", "Out of reach.")
    for _ in range(2):
        outcome = run()
        documents = outcome.counts.documents
        assert (outcome.exit_code, documents.done, documents.failed) == (3, 1, 1)
    [failure] = mill.out.glob("b␀.txt*.json")
    assert "NUL" in json.loads(failure.read_bytes())["error"]["message"]


@pytest.mark.parametrize("noticed_by", ["botocore", "the server"])
def test_credentials_that_expire_in_a_run_fail_no_document(
    mill, source, run, monkeypatch, caplog, noticed_by
):
    def expire_in(minutes):
        when = datetime.now(UTC) + timedelta(minutes=minutes)
        monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", when.isoformat())

    def expire_at_the_first_read(request):
        if ".txt" not in request.path:
            return None
        return "expired" if noticed_by == "the server" else expire_in(-1)

    for number in range(24):
        source.put(f"{number}.txt")
    expire_in(5)
    source.proxy.rule = expire_at_the_first_read
    outcome = run()
    assert "renew the credentials" in str(outcome.error)
    gc.collect()
    assert "never retrieved" not in caplog.text
    assert (outcome.counts.documents.failed, outcome.counts.chunks.failed) == (0, 0)

    expire_in(60)
    source.proxy.rule = lambda request: None
    outcome = run()
    assert (outcome.exit_code, outcome.counts.documents.done) == (0, 24)


@pytest.mark.parametrize(
    ("setting", "is_right"),
    [
        ("source_anonymous", lambda request: "authorization" not in request.headers),
        ("source_requester_pays", lambda request: "x-amz-request-payer" in request.headers),
    ],
)
def test_every_reader_of_the_source_reaches_it_alike(
    mill, source, run, monkeypatch, setting, is_right
):
    monkeypatch.setattr(doctor, "_prefect", lambda workspace: [])
    source.server.make_public(source.bucket)
    source.put("a.txt")
    source.put("gone.txt")
    source.proxy.rule = lambda request: None if is_right(request) else "denied"
    run(purpose="plan", **{setting: True})
    assert mill.resume("worker").counts.documents.done == 2

    workspace, settings = mill.workspace, mill.job.settings
    checks = doctor.examine(workspace, settings)
    assert next(check for check in checks if check.name.startswith("read s3://")).ok
    assert Results(str(mill.out)).originals.text({"key": "a.txt"}) == text_of("a.txt")

    source.server.client.delete_object(Bucket=source.bucket, Key="gone.txt")
    run(**{setting: True})
    orphans = prune.orphans(
        workspace.database, mill.job, open_stores(settings, workspace.environment)
    )
    assert [orphan.document.key for orphan in orphans] == ["gone.txt"]
    assert all(map(is_right, source.proxy.requests))


@pytest.mark.parametrize("other", [{"source_role": "reader"}, {"source_requester_pays": True}])
def test_an_anonymous_reader_has_no_account(mill, other):
    with pytest.raises(ValidationError, match="leave out --source-anonymous"):
        mill.settings("ocr", source_anonymous=True, **other)
