"""A store in S3, or in any server that speaks its protocol."""

import io
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Self

from pagemill.core.errors import OutageError, SettingsError, SourceChanged
from pagemill.core.types import LocalFile
from pagemill.core.unicode import first_surrogate
from pagemill.storage.download import download
from pagemill.storage.s3.connection import Connection, Refusal
from pagemill.storage.s3.listing import PAGE, BucketListing
from pagemill.storage.s3.listing_page import Pages, object_entry
from pagemill.storage.s3.reader import (
    LARGEST_RANGE,
    NOT_AS_STORED,
    ObjectReader,
    read_error,
    refused_read,
)
from pagemill.storage.s3.transcoding import stored_size
from pagemill.storage.s3.writer import ObjectWriter
from pagemill.storage.store import (
    Access,
    Batch,
    Entry,
    Fence,
    Skip,
    Store,
    may_continue,
    unwritable,
)

_LONGEST_KEY = 1024
_BUFFER = 64 * 1024
_MAY_LIST = "check the credentials and the endpoint, and allow s3:ListBucket"
_BAD_NAME = {
    "InvalidObjectName",
    "KeyTooLongError",
    "XMinioInvalidObjectName",
    "XMinioInvalidResourceName",
    "XMinioObjectExistsAsDirectory",
    "XMinioParentIsObject",
}


class Bucket(Store):
    def __init__(self, connection: Connection, prefix: str, only: str | None = None) -> None:
        self.location = connection.location
        self.only = only
        self._connection = connection
        self._root = prefix
        self._pages = Pages(connection, prefix)

    @classmethod
    def source(cls, location: str, access: Access, patience: float) -> Self:
        connection, path = Connection(location, access, patience), _path(location)
        folder = cls(connection, path and path + "/")
        failure = SettingsError(f"{location} does not exist; check the bucket and the prefix")
        try:
            if folder._has_keys() or not path:
                return folder
        except Refusal as refusal:
            failure = folder._unlistable(refusal, _source_remedy(access))
        name = path.rpartition("/")[2]
        with suppress(Refusal):
            if name and connection.head(path):
                return cls(connection, path.removesuffix(name), only=name)
        raise failure

    @classmethod
    def destination(cls, location: str, access: Access, patience: float) -> Self:
        path = _path(location)
        folder = cls(Connection(location, access, patience), path and path + "/")
        try:
            folder._pages.get("", after="", token=None, size=1)
        except Refusal as refusal:
            raise folder._unlistable(refusal) from None
        return folder

    @property
    def refuses_conditions(self) -> bool:
        return bool(self._connection.refused_conditions)

    def _has_keys(self) -> bool:
        # Ask for a full page, because on SeaweedFS emptied folders can fill a short one.
        page = self._pages.get("", after="", token=None, size=PAGE)
        return bool(page.entries) or page.more

    def _unlistable(self, refusal: Refusal, remedy: str = _MAY_LIST) -> SettingsError:
        return SettingsError.with_remedy(f"{self.location} may not be listed ({refusal})", remedy)

    def interrupt(self) -> None:
        self._connection.interrupt()

    def key_problem(self, key: str) -> str | None:
        # S3 takes `..` literally, but a gateway in front of a file system might not.
        if posixpath.normpath(key.lstrip("/")).partition("/")[0] == "..":
            return "its path climbs out of the destination with '..'; rename the source"
        return self._name_problem(key)

    def _name_problem(self, key: str) -> str | None:
        if not key or first_surrogate(key) is not None:
            return "its name is empty or not Unicode; rename the source"
        if len((self._root + key).encode()) > _LONGEST_KEY:
            return f"its key is over {_LONGEST_KEY} bytes long; shorten it or the destination"
        return None

    def _could_hold(self, key: str) -> bool:
        return self.only in (None, key) and not self._name_problem(key)

    def _list(self, prefix: str, skip: Skip | None) -> Iterator[list[Entry]]:
        # A directory bucket lists only whole folders.
        start = prefix[: prefix.rfind("/") + 1] if self._connection.is_directory_bucket else prefix
        try:
            for batch in BucketListing(self._pages, skip).batches(start):
                if wanted := [entry for entry in batch if entry.key.startswith(prefix)]:
                    yield Batch(wanted, may_continue(batch))
        except Refusal as refusal:
            raise self._unlistable(refusal) from None

    def _head(self, key: str) -> Any:
        try:
            return self._connection.head(self._root + key)
        except Refusal as refusal:
            if self._means_absent(refusal, key):
                return None
            raise

    def _means_absent(self, refusal: Refusal, key: str) -> bool:
        """Whether a refused read only says that there is no such key.

        Ceph answers 403 for an absent key where the right to list is limited to a prefix.
        """
        if refusal.status == 403:
            with suppress(Refusal):
                # Among the keys that start with it, the key itself comes first.
                page = self._pages.get(key, after="", token=None, size=PAGE)
                return all(e.key != key for e in page.entries) if page.entries else not page.more
        return refusal.status == 404

    def stat(self, key: str) -> Entry | None:
        try:
            head = self._head(key) if self._could_hold(key) else None
        except Refusal as refusal:
            if refusal.code in _BAD_NAME:
                return None
            return Entry(key, 0, f"error:{refusal.status}", 0.0, problem=str(refused_read(refusal)))
        if head is None:
            return None
        if (size := stored_size(head)) is None:
            return Entry(key, 0, "error:size", 0.0, problem=NOT_AS_STORED)
        return object_entry(
            key,
            size,
            head.get("ETag"),
            head["LastModified"].timestamp(),
            head.get("StorageClass"),
            thawed="expiry-date" in head.get("Restore", ""),
        )

    def read(self, key: str) -> bytes | None:
        connection = self._connection

        def request() -> bytes:
            return connection.client.get_object(
                Bucket=connection.bucket, Key=self._root + key, **connection.reading
            )["Body"].read()

        try:
            return connection.call(request) if self._could_hold(key) else None
        except Refusal as refusal:
            if refusal.code in _BAD_NAME or self._means_absent(refusal, key):
                return None
            raise read_error(key, refusal) from None

    def open(self, entry: Entry) -> BinaryIO:
        reader = self._reader(entry)
        stream = io.BufferedReader(reader, _BUFFER)
        stream.peek(1)  # A stale entry fails here, as it does in a folder.
        return stream

    def read_range(self, entry: Entry, start: int, size: int) -> bytes:
        return b"".join(self._ranges(entry, start, min(start + size, entry.size)))

    def fetch(self, entry: Entry, scratch: Path) -> LocalFile:
        return download(self._ranges(entry, 0, entry.size), scratch)

    def _ranges(self, entry: Entry, start: int, end: int) -> Iterator[bytes]:
        reader = self._reader(entry)
        while start < end:
            yield (block := reader.read_range(start, min(end - start, LARGEST_RANGE)))
            start += len(block)

    def _reader(self, entry: Entry) -> ObjectReader:
        self._check_problem(entry)
        if not entry.size:  # No range will be asked for, so nothing else would notice.
            current = self.stat(entry.key)
            if current is None or current.stamp != entry.stamp:
                raise SourceChanged(f"{entry.key!r} has changed or gone since it was listed")
        return ObjectReader(self._connection, self._root + entry.key, entry)

    def write(self, key: str, data: bytes, fence: Fence | None = None) -> None:
        with self._writer(key) as writer:
            if fence:
                writer.put_fenced(data, lambda: fence.check(key))
            else:
                writer.put(data)

    def create(self, key: str, data: bytes) -> bool:
        with self._writer(key) as writer:
            return writer.create(data)

    def upload(self, key: str, path: Path) -> None:
        with self._writer(key) as writer:
            writer.upload(path)

    def delete(self, key: str) -> None:
        if self.key_problem(key):
            return
        client, bucket = self._connection.client, self._connection.bucket
        try:
            self._connection.call(lambda: client.delete_object(Bucket=bucket, Key=self._root + key))
        except Refusal as refusal:
            if refusal.status != 404 and refusal.code not in _BAD_NAME:
                raise self._refused(refusal, "allow s3:DeleteObject") from None

    @contextmanager
    def _writer(self, key: str) -> Iterator[ObjectWriter]:
        if problem := self.key_problem(key):
            raise unwritable(key, problem)
        try:
            yield ObjectWriter(self._connection, self._root + key, partial(self._head, key))
        except Refusal as refusal:
            if refusal.code in _BAD_NAME:
                problem = f"the server refuses its name ({refusal}); rename the source"
                raise unwritable(key, problem) from None
            rights = "allow s3:PutObject and s3:GetObject, and check the encryption key"
            raise self._refused(refusal, "free some space" if refusal.full else rights) from None

    def _refused(self, refusal: Refusal, remedy: str) -> OutageError:
        return OutageError.with_remedy(
            f"cannot write to {self.location} ({refusal})", f"{remedy}, then run again"
        )


def _source_remedy(access: Access) -> str:
    if access.anonymous:
        return "it is not public, so leave out --source-anonymous and give credentials"
    if access.requester_pays:
        return _MAY_LIST
    return f"{_MAY_LIST}, or add --source-requester-pays if the bucket charges its readers"


def _path(location: str) -> str:
    return location.removeprefix("s3://").partition("/")[2]
