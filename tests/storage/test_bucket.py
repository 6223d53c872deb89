import base64
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from pagemill.core.errors import InputError, OutageError, SettingsError
from pagemill.storage import Access, ClaimLost, Fence, open_destination, open_source
from tests.support.s3 import MINIO, MOTO, OUTAGES, SEAWEEDFS

moto_only = pytest.mark.skipif(not MOTO, reason="the others lack this, or need setting up for it")
HELD = Fence(1, lambda: True)


def place(store, key):
    return {"Bucket": store.location.split("/")[2], "Key": f"out/{key}"}


def listed(store):
    return {entry.key: entry for batch in store.list() for entry in batch}


def fail_once(proxy, how, when=lambda request: True):
    faults = [how]
    proxy.rule = lambda request: faults.pop() if faults and when(request) else None
    return faults


@pytest.mark.parametrize("how", [how for how in OUTAGES if how != "hang"])
def test_faults_are_waited_out(bucket, proxy, tmp_path, how):
    data = random.Random(0).randbytes(700_000)
    steps = [
        lambda: bucket.create("a", b"first"),
        lambda: bucket.write("a", data, HELD) is None,
        lambda: bucket.read("a") == data,
        lambda: list(listed(bucket)) == ["a"],
        lambda: bucket.stat("a").size == len(data),
        lambda: bucket.delete("absent") is None,
    ]
    for step in steps:
        unspent = fail_once(proxy, how)
        assert step()
        assert not unspent
    entry = bucket.stat("a")
    fail_once(proxy, how)
    assert bucket.fetch(entry, tmp_path / "scratch").path.read_bytes() == data


def test_a_hang_times_out_and_is_tried_again(bucket, proxy, access):
    hasty = open_destination(bucket.location, access, 1)
    unspent = fail_once(proxy, "hang")
    hasty.write("a", b"1")
    assert (unspent, bucket.read("a")) == ([], b"1")


def test_a_cut_download_resumes_where_it_stopped(bucket, proxy, tmp_path):
    data = random.Random(0).randbytes(3_000_000)
    bucket.write("a", data)
    entry = bucket.stat("a")
    fail_once(proxy, "truncate")
    assert bucket.fetch(entry, tmp_path / "scratch").path.read_bytes() == data
    assert proxy.requests[-1].headers["range"].startswith("bytes=1")


def test_lost_replies_to_our_own_writes(bucket, proxy, tmp_path, monkeypatch):
    bucket.write("a", b"old")
    fail_once(proxy, "lose-reply", lambda request: "if-match" in request.headers)
    bucket.write("a", b"new", HELD)
    assert bucket.read("a") == b"new"
    fail_once(proxy, "lose-reply")
    assert not bucket.create("a", b"new")

    monkeypatch.setattr("pagemill.storage.s3.writer.PART", 5 * 2**20)
    (tmp_path / "large").write_bytes(bytes(5 * 2**20 + 1))
    unspent = fail_once(proxy, "lose-reply", lambda r: r.method == "POST" and "uploadId" in r.path)
    bucket.upload("large", tmp_path / "large")
    assert (unspent, bucket.stat("large").size) == ([], 5 * 2**20 + 1)


def test_patience_ends(bucket, proxy, access):
    hasty = open_destination(bucket.location, access, 0.3)
    proxy.fail_for(600, "503")
    with pytest.raises(OutageError, match="stayed unavailable"):
        hasty.read("a")
    with pytest.raises(OutageError):
        list(hasty.list())


@pytest.mark.timeout(50)
@pytest.mark.parametrize("how", ["503", "hang"])
def test_interrupt_ends_the_wait_and_leaves_the_store_usable(bucket, proxy, access, how):
    patient = open_destination(bucket.location, access, 3600)
    asked = threading.Event()
    proxy.rule = lambda request: asked.set() or how
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(patient.read, "a")
        asked.wait()
        patient.interrupt()
        assert isinstance(reading.exception(), OutageError)
    proxy.rule = lambda request: None
    assert patient.read("a") is None


@pytest.mark.parametrize(("how", "remedy"), [("denied", "s3:PutObject"), ("full", "free some")])
def test_a_refused_write_ends_at_once(bucket, proxy, how, remedy):
    proxy.fail_for(600, how)
    proxy.requests.clear()
    with pytest.raises(OutageError, match=remedy):
        bucket.write("a", b"1", HELD)
    assert len(proxy.requests) == 1
    [check] = bucket.diagnose(writable=True)
    assert check.ok is False
    assert remedy in check.remedy
    assert remedy not in check.detail


def test_a_diagnosis_keeps_a_remedy_of_two_clauses_whole(bucket, proxy):
    proxy.fail_for(600, "expired")
    [check] = bucket.diagnose(writable=False)
    assert "ExpiredToken" in check.detail
    assert check.remedy.startswith("renew the credentials and run again; for long runs")


def test_a_locked_object_fails_alone_but_bad_credentials_do_not(bucket, proxy, tmp_path):
    bucket.write("a", b"1")
    entry = bucket.stat("a")
    proxy.fail_for(600, "denied")
    assert "s3:GetObject" in bucket.stat("a").problem
    with pytest.raises(InputError, match="s3:GetObject"):
        bucket.fetch(entry, tmp_path / "scratch")
    proxy.fail_for(600, "bad-key")
    for step in (lambda: bucket.stat("a"), lambda: bucket.fetch(entry, tmp_path / "scratch")):
        with pytest.raises(SettingsError, match="credentials"):
            step()


@pytest.mark.parametrize("opener", [open_source, open_destination])
def test_wrong_settings(bucket, proxy, access, opener, monkeypatch, tmp_path):
    with pytest.raises(SettingsError, match="NoSuchBucket"):
        opener("s3://no-such-bucket/a", access, 60)
    with pytest.raises(SettingsError, match="no-such-profile"):
        opener(bucket.location, replace(access, profile="no-such-profile"), 60)
    with pytest.raises(SettingsError, match="endpoint"):
        opener(bucket.location, Access(endpoint="not a url"), 60)
    proxy.fail_for(600, "denied")
    with pytest.raises(SettingsError, match="s3:ListBucket"):
        opener(bucket.location, access, 60)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(SettingsError, match="no AWS credentials"):
        opener(bucket.location, access, 60)


def test_a_token_that_cannot_be_sent_is_not_shown(bucket, access, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "very-secret\n")
    with pytest.raises(SettingsError, match="line break") as raised:
        open_destination(bucket.location, access, 1)
    assert "very-secret" not in str(raised.value)


def test_a_server_without_conditional_writes(bucket, proxy, access):
    conditions = {"if-match", "if-none-match"}
    proxy.rule = lambda request: "unimplemented" if conditions & set(request.headers) else None
    assert [bucket.create("a", b"first"), bucket.create("a", b"second")] == [True, False]
    bucket.write("a", b"third", HELD)
    with pytest.raises(ClaimLost):
        bucket.write("a", b"stale", Fence(1, lambda: False))
    unaware = open_destination(bucket.location, access, 60)
    with pytest.raises(ClaimLost):
        unaware.write("a", b"stale", Fence(1, iter([True, False]).__next__))
    assert bucket.read("a") == b"third"


def test_a_new_result_costs_one_request_and_has_its_type(bucket, proxy, server):
    proxy.requests.clear()
    bucket.write("a.pdf.md", b"1", HELD)
    bucket.write("a.pdf.json", b"{}", HELD)
    assert [request.method for request in proxy.requests] == ["PUT", "PUT"]
    types = [server.client.head_object(**place(bucket, k))["ContentType"] for k in listed(bucket)]
    assert types == ["application/json", "text/markdown; charset=utf-8"]


def test_folder_markers_are_left_out(bucket, server):
    for key in ("", "sub/", "sub_$folder$", "other/empty"):
        server.client.put_object(**place(bucket, key), Body=b"")
    assert list(listed(bucket)) == ["other/empty"]


@pytest.mark.skipif(MOTO, reason="moto cannot route a key with a newline")
def test_a_key_with_a_newline(bucket):
    bucket.write("a\nb\r.pdf", b"1", HELD)
    assert bucket.open(listed(bucket)["a\nb\r.pdf"]).read() == b"1"


def test_a_key_with_an_empty_part_works_or_is_a_named_failure(bucket):
    if MINIO:
        with pytest.raises(InputError, match="refuses its name"):
            bucket.write("a//b", b"1", HELD)
        assert bucket.stat("a//b") is None
    else:
        bucket.write("a//b", b"1", HELD)
        assert bucket.read("a//b") == b"1"
        assert bucket.open(listed(bucket)["a/b" if SEAWEEDFS else "a//b"]).read() == b"1"


@moto_only
def test_an_archived_object_says_so(bucket, server):
    server.client.put_object(**place(bucket, "a"), Body=b"1", StorageClass="GLACIER")
    entry = listed(bucket)["a"]
    with pytest.raises(InputError, match="restore") as raised:
        bucket.open(entry)
    assert raised.value.cause == "archived"
    server.client.restore_object(**place(bucket, "a"), RestoreRequest={"Days": 1})
    assert bucket.open(bucket.stat("a")).read() == bucket.open(entry).read() == b"1"


@moto_only
def test_encryption_keys_are_sent(bucket, proxy, access):
    open_destination(bucket.location, replace(access, kms_key="alias/a"), 60).write("a", b"1")
    assert proxy.requests[-1].headers["x-amz-server-side-encryption-aws-kms-key-id"] == "alias/a"

    secret = base64.b64encode(bytes(range(32))).decode()
    keyed = replace(access, customer_key=secret)
    store = open_destination(bucket.location, keyed, 60)
    proxy.requests.clear()
    store.write("a", b"2", HELD)
    assert store.open(store.stat("a")).read() == store.read("a") == b"2"
    sent = {r.headers.get("x-amz-server-side-encryption-customer-key") for r in proxy.requests}
    assert sent == {secret}
    assert secret not in repr(keyed)
    with pytest.raises(SettingsError, match="32 bytes"):
        open_destination(bucket.location, replace(access, customer_key="short"), 60)


@moto_only
def test_a_role_is_assumed_and_renewed(bucket, proxy, access, monkeypatch):
    from botocore import credentials

    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
    now, skew = credentials._local_now, timedelta()
    monkeypatch.setattr(credentials, "_local_now", lambda: now() + skew)
    role = replace(access, role="arn:aws:iam::123456789012:role/pagemill")
    store = open_destination(bucket.location, role, 60)
    store._connection.client._get_credentials()._time_fetcher = lambda: now() + skew

    def signer():
        store.read("a")
        return proxy.requests[-1].headers["authorization"].split("=")[1].split("/")[0]

    first = signer()
    assert first == signer() != "testing"
    skew = timedelta(minutes=47)
    assert signer() != first
