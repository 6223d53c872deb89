"""Reading a package's bytes at any place, also those that must first be decompressed."""

import io
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from pagemill.core.errors import OutageError, PagemillError
from pagemill.storage.seekable import SeekableReader

BLOCK = 2**20
_LONGEST_READ = 8 * BLOCK
_UNKNOWN_SIZE = 2**62


@dataclass(frozen=True)
class Span:
    """A run of bytes. `read` takes a start and a count, and gives fewer only at the end."""

    size: int
    read: Callable[[int, int], bytes]

    def part(self, offset: int, size: int) -> "Span":
        def read(start: int, count: int) -> bytes:
            count = min(count, size - start)
            return self.read(offset + start, count) if count > 0 else b""

        return Span(size, read)

    def open(self, buffer: int = _LONGEST_READ) -> BinaryIO:
        """A seekable stream, which reads `buffer` bytes at a time."""
        return io.BufferedReader(_SpanReader(self), max(1, min(buffer, self.size)))


class _SpanReader(SeekableReader):
    def __init__(self, span: Span) -> None:
        super().__init__(span.size)
        self._span = span

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._span.size - self._position)
        data = self._span.read(self._position, count) if count > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class Decompressed:
    """Holds a stream in a nameless temporary file, which it fills only as far as it is read."""

    def __init__(self, blocks: Iterator[bytes], folder: Path | None) -> None:
        self._blocks, self._folder = blocks, folder
        self._lock = threading.Lock()
        self._file: int | None = None
        self.filled = 0
        self.error: PagemillError | None = None
        """Why it cannot be filled any further."""

    def span(self, size: int = _UNKNOWN_SIZE) -> Span:
        return Span(size, self._read)

    def _read(self, start: int, count: int) -> bytes:
        # One byte more is asked for, since a stream's checksum is tested when it ends.
        if self.filled <= start + count:
            with self._lock:
                self._fill(start + count + 1)
            if self.error and self.filled <= start + count:
                raise self.error
        return os.pread(self._file, count, start) if self._file else b""

    def _fill(self, end: int) -> None:
        try:
            while self.filled < end and (block := next(self._blocks, None)) is not None:
                self._append(block)
        except PagemillError as error:
            self.error = error

    def _append(self, block: bytes) -> None:
        try:
            if self._file is None:
                if self._folder:
                    self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
                file = TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
                weakref.finalize(self, file.close)
                self._file = file.fileno()
            while block:
                written = os.write(self._file, block)
                self.filled, block = self.filled + written, block[written:]
        except OSError as error:
            self._blocks = iter(())
            raise OutageError(
                f"cannot decompress a package in {self._folder or 'TMPDIR'} ({error.strerror}); "
                "free some space there, then run again"
            ) from None
