"""What folders and buckets have in common."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from pagemill.core.errors import InputError, SettingsError, SourceChanged
from pagemill.storage import ClaimLost, Fence, normalize, open_source


def keys(store, *arguments):
    return sorted(entry.key for batch in store.list(*arguments) for entry in batch)


def test_awkward_keys_come_back_as_written(store, tmp_path):
    names = ["a b.pdf", "a+b.pdf", "100%25.pdf", "é/中文 ?#&.pdf", "<x>'\".pdf", "tab\t.pdf"]
    for name in names:
        store.write(name, name.encode())
    assert keys(store) == sorted(names)
    for entry in (entry for batch in store.list() for entry in batch):
        fetched = store.fetch(entry, tmp_path / "scratch")
        assert fetched.path.read_bytes() == store.read(entry.key) == entry.key.encode()
        assert fetched.sha256 == hashlib.sha256(entry.key.encode()).hexdigest()
        assert store.stat(entry.key).stamp == entry.stamp


def test_absent_keys(store):
    assert (store.stat("a"), store.read("a"), keys(store), keys(store, "a/")) == (
        None,
        None,
        [],
        [],
    )
    store.delete("a")


def test_prefix_and_skip(store):
    for key in ["a/1", "a/b/2", "a/b/c/3", "ab/4", "a.json"]:
        store.write(key, b"")
    assert keys(store, "a/") == ["a/1", "a/b/2", "a/b/c/3"]
    assert keys(store, "a/b/c") == ["a/b/c/3"]
    assert keys(store, "", lambda folder: folder == "a/b") == ["a.json", "a/1", "ab/4"]


def test_a_source_takes_in_no_neighbour(store, access):
    store.write("scans/a", b"1")
    store.write("scans-old/b", b"2")
    assert keys(open_source(f"{store.location}/scans/", access, 60)) == ["a"]
    with pytest.raises(SettingsError, match="does not exist"):
        open_source(f"{store.location}/scan", access, 60)


def test_one_file_is_a_source(store, access):
    store.write("in/a.pdf", b"1")
    store.write("in/a.pdf.bak", b"2")
    source = open_source(f"{store.location}/in/a.pdf", access, 60)
    assert source.location == f"{store.location}/in/a.pdf"
    assert keys(source) == ["a.pdf"]
    assert source.open(source.stat("a.pdf")).read() == b"1"
    assert source.read("a.pdf.bak") is None


@pytest.mark.parametrize("content", [b"", b"old"])
@pytest.mark.parametrize("gone", [False, True])
def test_a_stale_entry_is_noticed(store, tmp_path, content, gone):
    store.write("a", content)
    entry = store.stat("a")
    store.delete("a") if gone else store.write("a", b"newer")
    with pytest.raises(SourceChanged):
        store.fetch(entry, tmp_path / "scratch")
    with pytest.raises(SourceChanged):
        store.open(entry)
    assert not (tmp_path / "scratch").exists()


def test_a_change_in_mid_read_is_noticed(store):
    store.write("a", bytes(2_000_000))
    with store.open(store.stat("a")) as stream:
        stream.read(10)
        store.write("a", b"\1" * 2_000_001)
        with pytest.raises(SourceChanged):
            stream.read()


def test_seeking(store):
    generator = random.Random(1)
    data = generator.randbytes(1_500_000)
    store.write("a", data)
    with store.open(store.stat("a")) as stream:
        assert stream.seek(-8, 2) == len(data) - 8
        assert stream.read(100) == data[-8:]
        for _ in range(8):
            start, size = generator.randrange(len(data)), generator.randrange(600_000)
            stream.seek(start)
            assert stream.read(size) == data[start : start + size]
        stream.seek(0)
        assert stream.read() == data


def test_only_the_first_create_counts(store):
    assert store.create("job.json", b"first")
    assert not store.create("job.json", b"first")
    assert store.read("job.json") == b"first"


def test_upload_in_parts(store, tmp_path, monkeypatch):
    monkeypatch.setattr("pagemill.storage.s3.writer.PART", 5 * 2**20)
    data = random.Random(2).randbytes(5 * 2**20 + 3)
    (tmp_path / "large").write_bytes(data)
    store.upload("large", tmp_path / "large")
    assert store.fetch(store.stat("large"), tmp_path / "scratch").path.read_bytes() == data


@pytest.mark.parametrize("exists", [False, True])
def test_a_publisher_frozen_after_its_check_overwrites_nothing(store, exists):
    if exists:
        store.write("a.md", b"first")
    checks = []

    def holds_then_freezes():
        checks.append(True)
        if len(checks) == (2 if exists and store.location.startswith("s3:") else 1):
            store.write("a.md", b"newer", Fence(2, lambda: True))
            return True
        return store.read("a.md") != b"newer"

    with pytest.raises(ClaimLost):
        store.write("a.md", b"stale", Fence(1, holds_then_freezes))
    assert store.read("a.md") == b"newer"
    assert keys(store) == ["a.md"]


def test_a_publisher_without_its_lease_writes_nothing(store):
    with pytest.raises(ClaimLost):
        store.write("a.md", b"stale", Fence(1, lambda: False))
    assert keys(store) == []


def test_the_newer_publisher_wins_over_a_write_that_slips_in(store):
    store.write("a.md", b"first")
    slipped = iter([b"stale", b"staler"])

    def holds():
        if data := next(slipped, None):
            store.write("a.md", data, Fence(1, lambda: True))
        return True

    store.write("a.md", b"newer", Fence(2, holds))
    assert store.read("a.md") == b"newer"


def test_writers_and_deleters_share_a_folder(store):
    def churn(number):
        for _ in range(5):
            store.write(f"a/b/{number}", b"x")
            assert store.read(f"a/b/{number}") == b"x"
            store.delete(f"a/b/{number}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))
    assert keys(store) == []


@pytest.mark.parametrize("key", ["../a", "a/../../b", "", "a" * 5000, "\udcff"])
def test_impossible_keys_are_named_failures(store, key):
    assert store.key_problem(key)
    with pytest.raises(InputError) as raised:
        store.write(key, b"x")
    assert raised.value.cause == "output-path"


def test_diagnosis_leaves_nothing_behind(store):
    assert [check.ok for check in store.diagnose(writable=True)] == [True]
    assert [check.ok for check in store.diagnose(writable=False)] == [None]
    store.write("a", b"1")
    assert [check.ok for check in store.diagnose(writable=False)] == [True]


def test_normalize(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    (tmp_path / "0af3").write_text("")
    (tmp_path / "data.jsonl").symlink_to("0af3")
    assert normalize("./link/x/../") == str(tmp_path / "real")
    assert normalize("data.jsonl") == str(tmp_path / "data.jsonl")
    assert normalize("S3://bucket/a b#?/") == "s3://bucket/a b#?"
    assert normalize("s3://bucket/") == "s3://bucket"


@pytest.mark.parametrize("location", ["", "gs://b/x", "s3://", "s3:///x", "s3://me:secret@b/x"])
def test_bad_locations(location):
    with pytest.raises(SettingsError) as raised:
        normalize(location)
    assert "secret" not in str(raised.value)
