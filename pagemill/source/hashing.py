"""Hashing a huge file in the same pass that reads it."""

import hashlib
import io
from typing import Any, BinaryIO

_BLOCK = 2**20


class HashingReader(io.RawIOBase):
    """Hashes each byte the first time that it is read in order. Its reader may seek freely."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._hash = hashlib.sha256()
        self._hashed = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        start = self._stream.tell()
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        if start <= self._hashed < start + len(data):
            self._hash.update(memoryview(data)[self._hashed - start :])
            self._hashed = start + len(data)
        return len(data)

    def sha256(self) -> str:
        """Read whatever is left, and return the whole file's hash."""
        self._stream.seek(self._hashed)
        while block := self._stream.read(_BLOCK):
            self._hash.update(block)
            self._hashed += len(block)
        return self._hash.hexdigest()
