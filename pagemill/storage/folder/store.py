"""A store on a local or mounted file system."""

import errno
import hashlib
import io
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from pagemill.core.errors import OutageError, PagemillError, SourceChanged
from pagemill.core.types import LocalFile
from pagemill.core.unicode import first_surrogate
from pagemill.storage.folder.listing import FolderListing, entry_at
from pagemill.storage.folder.reader import FileReader, read_error
from pagemill.storage.folder.renames import link, new_file, place, remove_earlier_staged
from pagemill.storage.names import to_key, to_name
from pagemill.storage.store import Entry, Fence, Skip, Store, lease_lost, unwritable

TEMPORARY = "_pagemill/tmp"
_ABANDONED_AFTER = 24 * 3600
_LONGEST_NAME = 255
_LONGEST_PATH = 4095
_BUFFER = 256 * 1024
_BLOCKED = (errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENOTEMPTY, errno.ELOOP)
_BAD_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)


class Folder(Store):
    """A store in a folder. A destination is `confined`: it follows no link that leads out of it."""

    def __init__(self, root: Path, confined: bool, only: str | None = None) -> None:
        self.location = str(root / to_name(only) if only else root)
        self.only = only
        self._root = root
        self._confined = confined

    def key_problem(self, key: str) -> str | None:
        if "\0" in key or first_surrogate(key) is not None or to_key(to_name(key)) != key:
            return "its name has a character that no file name can have; rename the source"
        name = os.fsencode(to_name(key))
        parts = name.split(b"/")
        if any(part in (b"", b".", b"..") for part in parts):
            return "its path has an empty, '.' or '..' part; rename the source, or write to S3"
        if max(map(len, parts)) > _LONGEST_NAME:
            return f"a name in its path is over {_LONGEST_NAME} bytes long; rename the source"
        if len(os.fsencode(self._root)) + 1 + len(name) > _LONGEST_PATH:
            return f"its path is over {_LONGEST_PATH} bytes long; rename the source"
        return None

    def _find(self, key: str) -> Path | None:
        """Where the key would be, or None if it can name nothing in this store."""
        if self.key_problem(key) or self.only not in (None, key):
            return None
        path = self._root / to_name(key)
        return None if self._escapes(path) else path

    def _escapes(self, path: Path) -> bool:
        if not self._confined:
            return False
        # The root has no link in it, and looking only below it saves a call for each of its parts.
        below, root = str(path), str(self._root)
        while len(below) > len(root):
            if os.path.islink(below):  # noqa: PTH114
                return not Path(os.path.realpath(path)).is_relative_to(root)
            below = below.rpartition("/")[0]
        return False

    def _list(self, prefix: str, skip: Skip | None) -> Iterator[list[Entry]]:
        def skipped(folder: str) -> bool:
            return (self._confined and folder == TEMPORARY) or bool(skip and skip(folder))

        folder, slash, _ = prefix.rpartition("/")
        if start := self._find(folder) if slash else self._root:
            yield from FolderListing(self._root, prefix, skipped, not self._confined).batches(start)

    def stat(self, key: str) -> Entry | None:
        path = self._find(key)
        return entry_at(key, str(path)) if path else None

    def read(self, key: str) -> bytes | None:
        path = self._find(key)
        try:
            return path.read_bytes() if path and path.is_file() else None
        except OSError as error:
            failure = read_error(key, error)
            if isinstance(failure, SourceChanged):
                return None
            raise failure from None

    def open(self, entry: Entry) -> BinaryIO:
        return io.BufferedReader(self._reader(entry), _BUFFER)

    def _reader(self, entry: Entry) -> FileReader:
        self._check_problem(entry)
        path = self._find(entry.key)
        if path is None:
            raise SourceChanged(f"{entry.key!r} is not in {self.location}")
        return FileReader(path, entry)

    def fetch(self, entry: Entry, scratch: Path) -> LocalFile:
        digest, left = hashlib.sha256(), entry.size
        with self._reader(entry) as reader:
            while left > 0 and (block := reader.read(min(left, _BUFFER))):
                digest.update(block)
                left -= len(block)
        return LocalFile(reader.path, digest.hexdigest())

    def write(self, key: str, data: bytes, fence: Fence | None = None) -> None:
        with self._staged(key, lambda file: file.write(data), fence) as (temporary, path):
            if fence:
                remove_earlier_staged(temporary, fence.number)
                fence.check(key)
            try:
                place(temporary, path, os.replace)
            except FileNotFoundError:
                if fence:
                    raise lease_lost(key) from None
                raise

    def create(self, key: str, data: bytes) -> bool:
        with self._staged(key, lambda file: file.write(data)) as (temporary, path):
            try:
                place(temporary, path, link)
            except FileExistsError:
                if not path.is_file():
                    raise
                return False
            finally:
                temporary.unlink(missing_ok=True)
        return True

    def upload(self, key: str, path: Path) -> None:
        with (
            path.open("rb") as source,
            self._staged(key, lambda file: shutil.copyfileobj(source, file)) as (temporary, target),
        ):
            place(temporary, target, os.replace)

    def delete(self, key: str) -> None:
        if self.key_problem(key) or self._escapes((path := self._root / to_name(key)).parent):
            return
        try:
            path.unlink()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return
        except OSError as error:
            raise self._write_error(key, error) from None
        self._prune(path.parent)

    def tidy(self) -> None:
        self._prune(self._temporaries)

    def _prune(self, folder: Path) -> None:
        with suppress(OSError):
            while folder != self._root:
                folder.rmdir()
                folder = folder.parent

    @contextmanager
    def _staged(
        self, key: str, fill: Callable[[BinaryIO], object], fence: Fence | None = None
    ) -> Iterator[tuple[Path, Path]]:
        """Write and sync a temporary file, and yield it with the path that it must move to."""
        if problem := self.key_problem(key):
            raise unwritable(key, problem)
        path = self._root / to_name(key)
        if self._escapes(path.parent):
            raise unwritable(key, "a link in its path leads out of the destination; remove it")
        stem = hashlib.sha256(key.encode()).hexdigest()[:32]
        name = f"{stem}.{fence.number}" if fence else uuid.uuid4().hex
        temporary = self._temporaries / name
        try:
            with new_file(temporary) as file:
                fill(file)
                file.flush()
                os.fsync(file.fileno())
            yield temporary, path
        except BaseException as error:
            with suppress(OSError):
                temporary.unlink()
            if isinstance(error, OSError):
                raise self._write_error(key, error) from None
            raise

    @cached_property
    def _temporaries(self) -> Path:
        """The folder of temporary files, cleared of what killed writers left long ago."""
        folder = self._root / TEMPORARY
        if self._escapes(folder):
            raise OutageError.with_remedy(
                f"{folder} leads out of the destination through a link", "remove it"
            )
        with suppress(OSError):
            for path in folder.iterdir():
                with suppress(OSError):
                    if path.lstat().st_mtime < time.time() - _ABANDONED_AFTER:
                        path.unlink()
        return folder

    def _write_error(self, key: str, error: OSError) -> PagemillError:
        if error.errno in _BLOCKED:
            return unwritable(key, "a file or folder is in its way; rename one of the two")
        if error.errno in _BAD_NAME:
            return unwritable(key, "the file system refuses its name; rename the source")
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "free some space" if full else "check the folder's permissions and its mount"
        return OutageError.with_remedy(
            f"cannot write to {self.location} ({error.strerror})", f"{remedy}, then run again"
        )
