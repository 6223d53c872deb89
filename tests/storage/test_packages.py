import gzip
import random
import struct
import tarfile
import zipfile
import zlib

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from pagemill.core.errors import InputError, NotADocument, SourceChanged
from pagemill.storage import Access, open_source
from pagemill.storage.packages import limits, names
from pagemill.storage.packages.store import Packages
from tests.support.packages import tarred, zipped

FILES = {"p1.png": b"one" * 500, "in/p2.png": random.Random(0).randbytes(70_000), "none.txt": b""}
PACKAGES = {
    "deflated.zip": zipped(FILES),
    "stored.ZIP": zipped(FILES, zipfile.ZIP_STORED),
    "bzip2.zip": zipped(FILES, zipfile.ZIP_BZIP2),
    "lzma.cbz": zipped(FILES, zipfile.ZIP_LZMA),
    "with-a-program.zip": b"MZ" + bytes(900) + zipped(FILES),
    "plain.tar": tarred(FILES),
    "dotted.tgz": tarred({f"./{name}": data for name, data in FILES.items()}, "gz"),
    "a.tar.bz2": tarred(FILES, "bz2", format=tarfile.GNU_FORMAT),
    "a.tar.xz": tarred(FILES, "xz"),
    "a.tar.zst": zstandard.compress(tarred(FILES)),
    "unpacked-by-a-browser.tar.gz": tarred(FILES),
}


def unpacking(store, encoding=None):
    return Packages(store, unpack=True, encoding=encoding)


def listed(store, prefix=""):
    return {entry.key: entry for batch in store.list(prefix) for entry in batch}


@pytest.fixture
def opened(tmp_path):
    """Make a source of one package, and give what is in it: each file's bytes, or its fault."""

    def contents(data, name="a.zip", encoding=None):
        (tmp_path / "in").mkdir(exist_ok=True)
        (tmp_path / "in" / name).write_bytes(data)
        source, found = open_source(str(tmp_path / "in" / name), Access(), 1), {}
        for key, entry in listed(unpacking(source, encoding)).items():
            try:  # As another worker, which has listed nothing.
                content = unpacking(source).fetch(entry, tmp_path / "copy").path.read_bytes()
            except InputError as fault:
                content = fault.cause
            found[key.removeprefix(f"{name}/")] = content
        return found

    return contents


@pytest.mark.parametrize("name", PACKAGES)
def test_each_format_is_a_folder(opened, name):
    assert opened(PACKAGES[name], name) == FILES


@pytest.mark.parametrize("outer", [zipped, lambda f: zipped(f, 0), lambda f: tarred(f, "gz")])
def test_packages_may_be_nested(opened, outer):
    inner = {name: PACKAGES[name] for name in ("deflated.zip", "dotted.tgz", "plain.tar")}
    expected = {f"{package}/{name}": data for package in inner for name, data in FILES.items()}
    assert opened(outer(inner | {"bad.zip": b"PK"})) == expected | {"bad.zip": "damaged"}


def test_members_are_found_by_key_and_can_seek(store, tmp_path):
    store.write("x/a.zip", zipped({"b.tgz": PACKAGES["dotted.tgz"]}))
    store.write("folder.zip/c", b"plain")
    source = unpacking(store)
    with source.open(entry := source.stat("x/a.zip/b.tgz/in/p2.png")) as stream:
        stream.seek(-5, 2)
        assert stream.read() == FILES["in/p2.png"][-5:]
    assert list(listed(source, "x/a.zip/b.tgz/in/")) == [entry.key]
    assert (source.stat("x/a.zip/absent"), source.read("folder.zip/c")) == (None, b"plain")
    store.write("x/a.zip", zipped({"b.tgz": b"replaced"}))
    with pytest.raises(SourceChanged):
        unpacking(store).fetch(entry, tmp_path / "copy")


def test_a_member_in_a_bucket_costs_one_request_for_its_own_bytes(bucket, proxy, tmp_path):
    pages = {f"{n}.png": random.Random(n).randbytes(300_000) for n in range(5)}
    bucket.write("a.zip", zipped(pages))
    entry = listed(unpacking(bucket))["a.zip/3.png"]
    proxy.requests.clear()
    assert unpacking(bucket).fetch(entry, tmp_path / "copy").path.read_bytes() == pages["3.png"]
    [request] = proxy.requests
    first, last = map(int, request.headers["range"].removeprefix("bytes=").split("-"))
    assert last - first < 301_000


def test_without_unpack_a_package_is_skipped_unread(folder, tmp_path):
    folder.write("a.zip", PACKAGES["deflated.zip"])
    source = Packages(folder, unpack=False, encoding=None)
    with pytest.raises(NotADocument, match="--unpack"):
        source.fetch(listed(source)["a.zip"], tmp_path / "copy")


@pytest.mark.parametrize("name", ["deflated.zip", "plain.tar", "dotted.tgz", "a.tar.zst"])
@pytest.mark.parametrize("length", [0, 2048, 50_000])
def test_a_package_that_is_cut_short_fails_whole(opened, name, length):
    assert opened(PACKAGES[name][:length], name) == {name: "damaged"}


def test_changed_bytes_are_noticed(opened):
    def spoiled(data):
        return data[:40_000] + bytes([data[40_000] ^ 1]) + data[40_001:]

    assert opened(spoiled(PACKAGES["stored.ZIP"])) == FILES | {"in/p2.png": "damaged"}
    assert opened(spoiled(gzip.compress(tarred(FILES), 0)), "a.tgz") == {"a.tgz": "damaged"}


def test_a_member_that_is_read_as_a_stream_is_checked_too(folder):
    folder.write("a.zip", in_directory(PACKAGES["deflated.zip"], 16, b"\0\0\0\0"))
    with pytest.raises(InputError, match="damaged data"):
        unpacking(folder).read("a.zip/p1.png")


def in_directory(data, offset, value):
    """Change a field of the first member's entry in a ZIP's directory."""
    at = data.index(b"PK\1\2") + offset
    return data[:at] + value + data[at + len(value) :]


@pytest.mark.parametrize(
    ("offset", "value", "cause"),
    [(8, b"\1", "password"), (10, b"\x09", "unsupported-format"), (24, b"\5\0\0\0", "damaged")],
)
def test_a_member_that_cannot_be_read_fails_alone(opened, offset, value, cause):
    data = in_directory(PACKAGES["deflated.zip"], offset, value)
    assert opened(data) == FILES | {"p1.png": cause}


def test_limits_refuse_a_package_before_it_is_unpacked(opened, monkeypatch):
    refused = {"a.zip": "too-large"}
    assert opened(in_directory(zipped(FILES), 24, struct.pack("<I", 2**32 - 2))) == refused
    (header := tarfile.TarInfo("huge")).size = 2**40
    assert opened(gzip.compress(header.tobuf() + bytes(2048))) == refused
    data = zipped({"p.png": b"page"})
    for _ in range(limits.NESTING - 1):
        data = zipped({"n.zip": data})
    assert list(opened(data).values()) == [b"page"]
    assert opened(zipped({"n.zip": data})) == refused
    monkeypatch.setattr(limits, "MEMBERS", 5)
    assert opened(zipped({"1.zip": zipped(FILES), "2.zip": zipped(FILES)})) == refused


def test_links_lead_only_to_members(opened):
    members = [
        ("a/1.png", b"old"),
        ("a/1.png", b"new"),
        ("hard.png", (tarfile.LNKTYPE, "a/1.png")),
        ("a/soft.png", (tarfile.SYMTYPE, "1.png")),
        ("out.png", (tarfile.SYMTYPE, "../beside")),
        ("pipe", (tarfile.FIFOTYPE, "")),
    ]
    expected = dict.fromkeys(["a/1.png", "hard.png", "a/soft.png"], b"new")
    assert opened(tarred(members)) == expected | {"out.png": "unsupported-format"}


def test_awkward_names_stay_inside_and_lose_no_member(opened):
    given = ["../../up.png", "/up.png", "C:\\scans\\p.png", "Bu\u0308cher.png"]
    found = opened(zipped({name: name.encode() for name in given}))
    keys = ["up.png", "up (2).png", "scans/p.png", "Bücher.png"]
    assert found == {key: name.encode() for key, name in zip(keys, given, strict=True)}


@settings(max_examples=60)
@given(st.lists(st.text("./\\:aC ", max_size=7), max_size=20))
def test_any_names_become_distinct_paths_below_the_package(given_names):
    taken = set()
    paths = [names.unused(names.as_path(name), taken) for name in given_names]
    assert len(set(paths)) == len(given_names)
    assert not {"", ".", ".."} & {part for path in paths for part in path.split("/")}


@pytest.mark.parametrize(
    ("name", "encoding", "named"),
    [
        ("Bücher/Größe.png", "utf-8", None),
        ("Bücher/Größe.png", "cp437", None),
        ("été/première.png", "cp850", None),
        ("été/première page.png", "cp1252", None),
        ("Книга первая/страница.png", "cp866", None),
        ("資料/第一巻の表紙.png", "cp932", None),
        ("Αθήνα.png", "cp737", "cp737"),
    ],
)
def test_names_that_are_not_marked_as_utf8(opened, name, encoding, named):
    raw = name.encode(encoding)
    data = zipped({"x" * len(raw): b"page"}).replace(b"x" * len(raw), raw)
    assert opened(data, encoding=named) == {name: b"page"}
    data = tarred({name: b"page"}, format=tarfile.GNU_FORMAT, encoding=encoding)
    assert opened(data, encoding=named) == {name: b"page"}


def test_a_name_in_the_unicode_field_wins(opened):
    info, name = zipfile.ZipInfo("__.png"), "αβ.png".encode()
    info.extra = struct.pack("<HHBI", 0x7075, 5 + len(name), 1, zlib.crc32(b"__.png")) + name
    assert opened(zipped({info: b"page"})) == {"αβ.png": b"page"}
