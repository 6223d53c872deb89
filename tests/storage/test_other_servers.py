"""Where S3 servers differ. The proxy imitates those that cannot be run here."""

import base64
import gzip
import random
import zlib
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from pagemill.core.errors import InputError, SettingsError
from pagemill.storage import Fence, normalize, open_destination, open_source
from tests.support.s3 import MOTO, Reply, error_reply

moto_only = pytest.mark.skipif(not MOTO, reason="the others refuse such a bucket or its signature")
HELD = Fence(1, lambda: True)


def keys(store, prefix=""):
    return sorted(entry.key for batch in store.list(prefix) for entry in batch)


def query(request):
    return parse_qs(urlsplit(request.path).query, keep_blank_values=True)


def test_a_source_is_found_behind_emptied_folders(bucket, access):
    emptied = [f"in/{number}/deep/a" for number in range(12)]
    for key in [*emptied, "in/z"]:
        bucket.write(key, b"1")
    for key in emptied:
        bucket.delete(key)
    assert keys(open_source(f"{bucket.location}/in", access, 60)) == ["z"]


def test_ceph_refusing_absent_keys_is_told_from_a_locked_object(bucket, proxy):
    for key in ("job.json.bak", "locked"):
        bucket.write(key, b"1")

    def ceph(request, reply):
        refused = reply.status == 404 or request.path.endswith("/locked")
        return error_reply(403, "AccessDenied") if refused else reply

    proxy.rewrite = ceph
    assert (bucket.read("job.json"), bucket.stat("job.json"), bucket.stat("b")) == (None,) * 3
    assert "s3:GetObject" in bucket.stat("locked").problem
    with pytest.raises(InputError, match="s3:GetObject"):
        bucket.read("locked")


@moto_only
def test_another_projects_bucket_on_ceph(server, proxy, access):
    name = "corpus"
    # boto3 would refuse to send this name.
    httpx.put(f"{server.endpoint}/465000001%3A{name}", trust_env=False).raise_for_status()
    location = f"s3://465000001:{name}/scans"
    open_destination(location, access, 60).write("a", b"1", HELD)
    source = open_source(location, access, 60)
    assert (keys(source), source.open(source.stat("a")).read()) == (["a"], b"1")
    assert all(request.path.startswith(f"/465000001%3A{name}") for request in proxy.requests)


@pytest.mark.parametrize("location", ["s3://localhost:9000/corpus", "s3://a:b:c/x", "s3://:b/x"])
def test_other_colons_make_no_bucket(location):
    with pytest.raises(SettingsError, match="bucket's name"):
        normalize(location)


SESSION = b"""<CreateSessionResult><Credentials>
<AccessKeyId>session</AccessKeyId><SecretAccessKey>secret</SecretAccessKey>
<SessionToken>token</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
</Credentials></CreateSessionResult>"""


def express(request):
    if "session" in query(request):
        return Reply(200, body=SESSION)
    if "content-md5" in request.headers:
        return "unimplemented"
    if not query(request).get("prefix", ["/"])[0].endswith("/"):
        return error_reply(400, "InvalidRequest")
    return None


@moto_only
def test_a_directory_bucket_is_a_destination(server, proxy, access, tmp_path, monkeypatch):
    name = "results--use1-az4--x-s3"
    httpx.put(f"{server.endpoint}/{name}", trust_env=False).raise_for_status()
    proxy.rule = express
    store = open_destination(f"s3://{name}/out", access, 60)
    store.write("a", b"first", HELD)
    sent = base64.b64decode(proxy.requests[-1].headers["x-amz-checksum-crc32"])
    assert int.from_bytes(sent) == zlib.crc32(b"first")

    monkeypatch.setattr("pagemill.storage.s3.writer.PART", 5 * 2**20)
    (tmp_path / "large").write_bytes(bytes(5 * 2**20 + 1))
    store.upload("large", tmp_path / "large")
    parts = [request for request in proxy.requests if "partNumber" in request.path]
    assert ["x-amz-checksum-crc32" in part.headers for part in parts] == [True, True]
    assert (store.stat("large").size, keys(store, "la")) == (5 * 2**20 + 1, ["large"])

    proxy.rule = lambda request: "denied" if "session" in query(request) else None
    with pytest.raises(SettingsError, match="s3express:CreateSession"):
        open_destination(store.location, access, 60)


def google(data, *, always_unpacks=False):
    """Serves `data`, stored with `Content-Encoding: gzip`, as Google Cloud Storage does."""

    def rewrite(request, reply):
        if not request.path.endswith("/packed"):
            return reply
        headers = {k: v for k, v in reply.headers.items() if k != "content-length"} | {
            "x-goog-stored-content-encoding": "gzip",
            "x-goog-stored-content-length": str(len(data)),
        }
        if request.headers.get("accept-encoding") == "gzip" and not always_unpacks:
            return replace(reply, headers=headers | {"content-encoding": "gzip"})
        headers.pop("content-range", None)
        return Reply(200, headers, gzip.decompress(data))

    return rewrite


@pytest.mark.parametrize("size", [100, 700_000])
def test_an_object_that_google_unpacks_is_read_as_stored(bucket, proxy, tmp_path, size):
    data = gzip.compress(random.Random(0).randbytes(size))
    bucket.write("packed", data)
    bucket.write("plain", b"1")
    proxy.rewrite = google(data)
    entry = bucket.stat("packed")
    assert bucket.open(entry).read() == data
    assert bucket.fetch(entry, tmp_path / "scratch").path.read_bytes() == data
    assert "accept-encoding" not in proxy.requests[-1].headers["authorization"]
    assert bucket.open(bucket.stat("plain")).read() == b"1"
    assert proxy.requests[-1].headers["accept-encoding"] == "identity"

    proxy.rewrite = google(data, always_unpacks=True)
    with pytest.raises(InputError, match="Content-Encoding"):
        bucket.open(entry)


def test_an_object_without_a_size_fails_alone(bucket, proxy):
    bucket.write("a", b"1")
    entry = bucket.stat("a")
    proxy.rewrite = lambda request, reply: replace(reply, headers={"etag": reply.headers["etag"]})
    for unsized in (entry, bucket.stat("a")):
        with pytest.raises(InputError, match="does not give its size"):
            bucket.open(unsized)


@pytest.mark.parametrize("refused", [{"if-match", "if-none-match"}, {"if-match"}])
def test_refused_conditions_are_remembered_and_reported(bucket, proxy, caplog, refused):
    proxy.rule = lambda request: "unimplemented" if refused & set(request.headers) else None
    [check] = bucket.diagnose(writable=True)
    assert check.ok is None
    assert "frozen worker" in check.detail
    proxy.requests.clear()
    bucket.write("a", b"first", HELD)
    assert len(proxy.requests) == 1
    bucket.write("a", b"second", HELD)
    assert not any(refused & set(request.headers) for request in proxy.requests)
    assert bucket.read("a") == b"second"
    assert caplog.text.count("frozen worker") == 1
