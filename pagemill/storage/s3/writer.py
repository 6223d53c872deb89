"""Writing one object."""

import base64
import hashlib
import logging
import mimetypes
import re
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from pagemill.core.errors import PagemillError
from pagemill.storage.s3.connection import Connection, Refusal
from pagemill.storage.store import UNFENCED

log = logging.getLogger(__name__)

PART = 16 * 1024 * 1024
_MOST_PARTS = 10_000
_NAMES_A_CONDITION = re.compile(r"if-(none-)?match|conditional", re.IGNORECASE)
_TYPES = {
    ".md": "text/markdown; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".jsonl": "application/x-ndjson",
    ".parquet": "application/vnd.apache.parquet",
    ".gz": "application/gzip",
    ".zst": "application/zstd",
}


def content_type(name: str) -> str:
    suffix = PurePosixPath(name).suffix.lower()
    return _TYPES.get(suffix) or mimetypes.types_map.get(suffix, "application/octet-stream")


def _checksum(data: bytes, connection: Connection) -> dict[str, Any]:
    """Directory buckets refuse MD5, and many other servers refuse everything else."""
    if connection.is_directory_bucket:
        return {"ChecksumCRC32": base64.b64encode(zlib.crc32(data).to_bytes(4)).decode()}
    digest = hashlib.md5(data, usedforsecurity=False).digest()
    return {"ContentMD5": base64.b64encode(digest).decode()}


class _Unsupported(Exception):
    """The server does not take this condition on a write."""


def _refuses_conditions(refusal: Refusal) -> bool:
    return refusal.status == 501 or (
        refusal.status == 400 and bool(_NAMES_A_CONDITION.search(str(refusal)))
    )


class ObjectWriter:
    """Writes one object, with a random mark by which it knows its own after a lost reply."""

    def __init__(self, connection: Connection, name: str, head: Callable[[], Any]) -> None:
        self._connection = connection
        self._head = head
        self._client = connection.client
        self._mark = uuid.uuid4().hex
        self._place: dict[str, Any] = {"Bucket": connection.bucket, "Key": name}
        self._described: dict[str, Any] = {
            "ContentType": content_type(name),
            "Metadata": {"pagemill-write": self._mark},
            **connection.writing,
            **self._place,
        }

    def put(self, data: bytes, check: Callable[[], None] = lambda: None, **condition: Any) -> bool:
        """Write, and say whether the S3 `condition` held. `check` runs before each try."""
        connection = self._connection
        if condition.keys() & connection.refused_conditions:
            raise _Unsupported
        request = partial(
            self._client.put_object, Body=data, **_checksum(data, connection), **self._described
        )
        try:
            connection.call(partial(request, **condition), before=check)
        except Refusal as refusal:
            if condition and (refusal.status == 412 or refusal.code == "NoSuchKey"):
                return False
            if condition and _refuses_conditions(refusal):
                if not connection.refused_conditions:
                    log.warning("%s: %s", connection.location, UNFENCED)
                connection.refused_conditions.update(condition)
                raise _Unsupported from None
            raise
        return True

    def put_fenced(self, data: bytes, check: Callable[[], None]) -> None:
        """Write by compare-and-swap, over only a version seen before `check` last passed."""
        condition = {"IfNoneMatch": "*"}
        with suppress(_Unsupported):
            while not self.put(data, check, **condition):
                head = self._head()
                if self._is_ours(head):
                    return
                retried = {"IfMatch": head["ETag"]} if head else {"IfNoneMatch": "*"}
                if head and retried == condition:
                    # The server refuses the very ETag that it reports, as some Ceph versions do.
                    break
                condition = retried
            else:
                return
        self.put(data, check)

    def create(self, data: bytes) -> bool:
        with suppress(_Unsupported):
            return self.put(data, IfNoneMatch="*") or self._is_ours(self._head())
        return self._head() is None and self.put(data)

    def upload(self, path: Path) -> None:
        size = path.stat().st_size
        if size <= PART:
            self.put(path.read_bytes())
            return
        call = self._connection.call
        described = self._described
        if self._connection.is_directory_bucket:
            described = described | {"ChecksumAlgorithm": "CRC32"}
        started = call(partial(self._client.create_multipart_upload, **described))
        upload: dict[str, Any] = self._place | {"UploadId": started["UploadId"]}
        try:
            self._upload_parts(path, max(PART, -(-size // _MOST_PARTS)), upload)
        except BaseException:
            with suppress(PagemillError, Refusal):
                call(partial(self._client.abort_multipart_upload, **upload))
            raise

    def _upload_parts(self, path: Path, part_size: int, upload: dict[str, Any]) -> None:
        call, keyed = self._connection.call, upload | self._connection.reading
        parts: list[Any] = []
        with path.open("rb") as file:
            while data := file.read(part_size):
                number, checksum = len(parts) + 1, _checksum(data, self._connection)
                part = {"PartNumber": number, "Body": data, **checksum, **keyed}
                reply = call(partial(self._client.upload_part, **part))
                # Completing an upload repeats each part's checksum, unless that is an MD5.
                checksum.pop("ContentMD5", None)
                parts.append({"PartNumber": number, "ETag": reply["ETag"], **checksum})
        complete = partial(self._client.complete_multipart_upload, **keyed)
        try:
            call(partial(complete, MultipartUpload={"Parts": parts}))
        except Refusal:
            if not self._is_ours(self._head()):
                raise

    def _is_ours(self, head: Any) -> bool:
        return head is not None and self._mark in head.get("Metadata", {}).values()
