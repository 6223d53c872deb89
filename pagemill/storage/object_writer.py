"""Writing one object."""

import base64
import hashlib
import mimetypes
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from pagemill.errors import PagemillError
from pagemill.storage.connection import Connection, Refusal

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


def _md5(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


def _refuses_conditions(refusal: Refusal) -> bool:
    return refusal.status == 501 or (
        refusal.status == 400 and bool(_NAMES_A_CONDITION.search(str(refusal)))
    )


class ObjectWriter:
    """Marks what it writes, so that it knows its own object after a reply was lost."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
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
        """Whether the condition held. `check` runs before each try."""
        request = partial(
            self._client.put_object, Body=data, ContentMD5=_md5(data), **self._described
        )
        try:
            self._connection.call(partial(request, **condition), before=check)
        except Refusal as refusal:
            if condition and (refusal.status == 412 or refusal.code == "NoSuchKey"):
                return False
            raise
        return True

    def put_fenced(self, data: bytes, check: Callable[[], None]) -> None:
        """Replace only a version that was there before `check` last passed."""
        condition = {"IfNoneMatch": "*"}
        try:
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
        except Refusal as refusal:
            if not _refuses_conditions(refusal):
                raise
        self.put(data, check)

    def create(self, data: bytes) -> bool:
        try:
            return self.put(data, IfNoneMatch="*") or self._is_ours(self._head())
        except Refusal as refusal:
            if not _refuses_conditions(refusal):
                raise
        return self._head() is None and self.put(data)

    def upload(self, path: Path) -> None:
        size = path.stat().st_size
        if size <= PART:
            self.put(path.read_bytes())
            return
        call = self._connection.call
        started = call(partial(self._client.create_multipart_upload, **self._described))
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
                number = len(parts) + 1
                part = {"PartNumber": number, "Body": data, "ContentMD5": _md5(data), **keyed}
                reply = call(partial(self._client.upload_part, **part))
                parts.append({"PartNumber": number, "ETag": reply["ETag"]})
        complete = partial(self._client.complete_multipart_upload, **keyed)
        try:
            call(partial(complete, MultipartUpload={"Parts": parts}))
        except Refusal:
            if not self._is_ours(self._head()):
                raise

    def _head(self) -> Any:
        return self._connection.head(self._place["Key"])

    def _is_ours(self, head: Any) -> bool:
        return head is not None and self._mark in head.get("Metadata", {}).values()
