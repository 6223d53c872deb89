import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pagemill.core.errors import InputError, OutageError, SettingsError
from pagemill.storage import Access, IncompleteListing, open_destination, open_source
from pagemill.storage.names import to_key, to_name


def entries(path):
    source = open_source(str(path), Access(), 1)
    return {entry.key: entry for batch in source.list() for entry in batch}


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


@given(st.lists(st.binary(max_size=3) | st.text("é\uef80\uefc3\uefa9").map(str.encode)))
@example(["\uefc3\uefa9".encode()])
def test_names_map_to_unicode_and_back(pieces):
    name = b"".join(pieces)
    key = to_key(os.fsdecode(name)).encode().decode()
    assert os.fsencode(to_name(key)) == name


def test_a_name_that_is_not_utf8_keeps_its_bytes(tmp_path, folder):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / os.fsdecode(b"caf\xe9\n.pdf")).write_bytes(b"1")
    [key] = entries(tmp_path / "in")
    folder.write(f"{key}.md", key.encode())
    assert (tmp_path / "out" / os.fsdecode(b"caf\xe9\n.pdf.md")).is_file()


def test_links_pipes_and_devices(tmp_path):
    source, elsewhere = tmp_path / "in", tmp_path / "elsewhere"
    for folder in (source / "sub", elsewhere):
        folder.mkdir(parents=True)
        (folder / "a").write_text("a")
    os.mkfifo(source / "pipe")
    links = {
        "in/sub/up": "..",
        "in/above": "..",
        "in/again": "sub",
        "in/file": "sub/a",
        "in/device": os.devnull,
        "in/dangling": "nowhere",
        "in/self": "self",
        "in/linked": elsewhere,
        "elsewhere/back": source,
        "elsewhere/round": ".",
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    found = entries(source)
    assert sorted(found) == ["dangling", "file", "linked/a", "self", "sub/a"]
    assert {key for key, entry in found.items() if entry.problem} == {"dangling", "self"}
    store = open_source(str(source), Access(), 1)
    assert store.read("pipe") is None
    with pytest.raises(InputError, match="leads nowhere"):
        store.fetch(found["dangling"], tmp_path / "scratch")
    with pytest.raises(SettingsError):
        open_source(str(source / "pipe"), Access(), 1)


def test_an_unreadable_folder_is_reported_after_the_rest(tmp_path, monkeypatch):
    for name in ("a", "locked", "z"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text("")
    scandir, denied = os.scandir, failing(errno.EACCES)
    monkeypatch.setattr(
        os, "scandir", lambda path: denied() if str(path).endswith("locked") else scandir(path)
    )
    seen = []
    with pytest.raises(IncompleteListing, match="locked"):
        for batch in open_source(str(tmp_path), Access(), 1).list():
            seen += [entry.key for entry in batch]
    assert sorted(seen) == ["a/file", "z/file"]


def test_a_source_that_vanishes_is_not_an_empty_one(tmp_path):
    (tmp_path / "in").mkdir()
    source = open_source(str(tmp_path / "in"), Access(), 1)
    shutil.rmtree(tmp_path / "in")
    with pytest.raises(IncompleteListing):
        list(source.list())


def test_batches_are_bounded(tmp_path):
    for number in range(1100):
        (tmp_path / str(number)).touch()
    assert [len(batch) for batch in open_source(str(tmp_path), Access(), 1).list()] == [1000, 100]


def test_an_edit_that_hides_its_time_changes_the_stamp(tmp_path):
    path = tmp_path / "a"
    path.write_text("one")
    before, status = entries(tmp_path)["a"], path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_text("two")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert entries(tmp_path)["a"].stamp != before.stamp


def test_nothing_is_created_early_and_empty_folders_go(folder):
    root = Path(folder.location)
    assert (list(folder.list()), root.exists()) == ([], False)
    folder.write("a/b/c", b"")
    folder.delete("a/b/c")
    assert sorted(path.name for path in root.rglob("*")) == ["_pagemill", "tmp"]


@pytest.mark.parametrize("key", ["../outside/secret", "link/secret", "link/new/a", "{}/secret"])
def test_no_key_leaves_the_destination(folder, tmp_path, key):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret").write_text("secret")
    folder.write("a", b"")
    (tmp_path / "out" / "link").symlink_to(outside)
    key = key.format(outside)
    assert (folder.read(key), folder.stat(key), list(folder.list(key))) == (None, None, [])
    with pytest.raises(InputError):
        folder.write(key, b"overwritten")
    folder.delete(key)
    assert [path.read_text() for path in outside.iterdir()] == ["secret"]


def test_a_linked_file_is_replaced_and_its_target_kept(folder, tmp_path):
    (tmp_path / "input").write_text("input")
    folder.write("other", b"")
    (tmp_path / "out" / "a").symlink_to(tmp_path / "input")
    assert folder.read("a") is None
    folder.write("a", b"result")
    assert (folder.read("a"), (tmp_path / "input").read_text()) == (b"result", "input")


@pytest.mark.parametrize("key", ["file/a", "file/a/b", "folder"])
@pytest.mark.parametrize("method", ["write", "create"])
def test_a_blocked_path_is_a_named_failure(folder, key, method):
    folder.write("file", b"")
    folder.write("folder/a", b"")
    with pytest.raises(InputError, match="in its way"):
        getattr(folder, method)(key, b"x")


def test_a_file_is_no_destination(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SettingsError):
        open_destination(str(tmp_path / "file" / "out"), Access(), 1)


@pytest.mark.parametrize(("code", "remedy"), [(errno.ENOSPC, "free"), (errno.EROFS, "permissions")])
def test_a_failed_write_keeps_the_old_file(folder, monkeypatch, code, remedy):
    folder.write("a", b"old")
    monkeypatch.setattr(os, "fsync", failing(code))
    with pytest.raises(OutageError, match=remedy):
        folder.write("a", b"new")
    assert folder.read("a") == b"old"
    assert not list(Path(folder.location, "_pagemill/tmp").iterdir())


@pytest.mark.parametrize("hard_links", [True, False])
def test_one_of_many_creators_wins(folder, monkeypatch, hard_links):
    if not hard_links:
        monkeypatch.setattr(os, "link", failing(errno.EPERM))
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda number: folder.create("job", bytes([number])), range(8)))
    assert won.count(True) == 1
    assert folder.read("job") == bytes([won.index(True)])


def test_what_a_killed_writer_left_is_cleared(folder):
    temporaries = Path(folder.location, "_pagemill/tmp")
    temporaries.mkdir(parents=True)
    (temporaries / "old").touch()
    (temporaries / "in-use").touch()
    os.utime(temporaries / "old", (0, 0))
    folder.write("a", b"")
    assert [path.name for path in temporaries.iterdir()] == ["in-use"]
