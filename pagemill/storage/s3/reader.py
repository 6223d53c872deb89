"""Reading one version of an object, in ranges."""

from typing import Any

from pagemill.core.errors import InputError, PagemillError, SettingsError, SourceChanged
from pagemill.storage.s3.connection import BROKEN_TRANSFER, Connection, Refusal
from pagemill.storage.s3.transcoding import as_stored, is_unpacked, stored_size
from pagemill.storage.seekable import SeekableReader
from pagemill.storage.store import ARCHIVED, Entry

_SMALLEST_RANGE = 256 * 1024
LARGEST_RANGE = 16 * 1024 * 1024
NOT_AS_STORED = (
    "the server unpacks the object or does not give its size; store it without a Content-Encoding"
)


def read_error(key: str, refusal: Refusal) -> PagemillError:
    if refusal.status in (404, 412, 416):
        return SourceChanged(f"{key!r} has changed or gone since it was listed")
    if refusal.code == "InvalidObjectState":
        return InputError("archived", ARCHIVED)
    return refused_read(refusal)


def refused_read(refusal: Refusal) -> InputError:
    remedy = "check s3:GetObject and its encryption key"
    return InputError("unreadable", f"the object may not be read ({refusal})", remedy=remedy)


class ObjectReader(SeekableReader):
    """Reads an object in ranges, which start small after a seek and grow while reads go on."""

    def __init__(self, connection: Connection, name: str, entry: Entry) -> None:
        super().__init__(entry.size)
        self._connection = connection
        self._name = name
        self._entry = entry
        self._start = 0
        self._held = memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._entry.size:
            return 0
        end = self._start + len(self._held)
        if not self._start <= self._position < end:
            ahead = 4 * len(self._held) if self._position == end else 0
            size = min(max(ahead, len(buffer), _SMALLEST_RANGE), LARGEST_RANGE)
            self._held = memoryview(self.read_range(self._position, size))
            self._start = self._position
        piece = self._held[self._position - self._start :][: len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def read_range(self, start: int, size: int) -> bytes:
        """At least one byte and at most `size`, from a place before the object's end."""
        try:
            return self._connection.call(lambda: self._request(start, size))
        except Refusal as refusal:
            raise read_error(self._entry.key, refusal) from None

    def _request(self, start: int, size: int) -> bytes:
        entry, connection = self._entry, self._connection
        parameters = {"Bucket": connection.bucket, "Key": self._name, **connection.reading}
        if start or size < entry.size:
            parameters["Range"] = f"bytes={start}-{min(start + size, entry.size) - 1}"
        if entry.etag:
            parameters["IfMatch"] = f'"{entry.etag}"'
        reply = as_stored(connection.client.get_object, **parameters)
        blocks: list[bytes] = []
        with reply["Body"]:
            whole = stored_size(reply)
            if whole is None or is_unpacked(reply):
                raise InputError("unreadable", NOT_AS_STORED)
            if "Range" in parameters and "ContentRange" not in reply:
                raise SettingsError.with_remedy(
                    f"{connection.location} ignores ranges", "check the endpoint"
                )
            # Not every server honours If-Match.
            if whole != entry.size or entry.etag not in (None, reply.get("ETag", "").strip('"')):
                raise SourceChanged(f"{entry.key!r} has changed since it was listed")
            try:
                for block in reply["Body"].iter_chunks(_SMALLEST_RANGE):
                    blocks.append(block)
            except BROKEN_TRANSFER:
                # What has arrived is kept, and the next range starts after it.
                if not blocks:
                    raise
        return b"".join(blocks)
