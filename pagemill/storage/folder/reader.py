"""Reading one version of a local file."""

import errno
import io
import os
from pathlib import Path
from typing import Any

from pagemill.core.errors import InputError, OutageError, PagemillError, SourceChanged
from pagemill.storage.folder.listing import ABSENT, stamp_of
from pagemill.storage.store import Entry

_MACHINE_TROUBLE = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOTCONN, errno.ETIMEDOUT)


def read_error(key: str, error: OSError) -> PagemillError:
    if error.errno in (*ABSENT, errno.EISDIR, errno.ESTALE):
        return SourceChanged(f"{key!r} has gone since it was listed")
    if error.errno in _MACHINE_TROUBLE:
        return OutageError.with_remedy(
            f"{key!r} cannot be read ({error.strerror})",
            "check the mount and this machine's limits, then run again",
        )
    return InputError(
        "unreadable", f"the file cannot be read ({error.strerror})", remedy="check its permissions"
    )


def _without_blocking(path: str, flags: int) -> int:
    # The file may have become a pipe since it was listed.
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


class FileReader(io.RawIOBase):
    """Reads a file, and checks after each read that it is still the version that was listed."""

    def __init__(self, path: Path, entry: Entry) -> None:
        self.path, self._entry = path, entry
        self._file: io.FileIO | None = None
        try:
            self._file = io.FileIO(path, opener=_without_blocking)
        except OSError as error:
            raise read_error(entry.key, error) from None
        self._check_version()

    def _check_version(self) -> None:
        assert self._file
        if stamp_of(os.fstat(self._file.fileno())) != self._entry.stamp:
            self.close()
            raise SourceChanged(f"{self._entry.key!r} has changed since it was listed")

    def readinto(self, buffer: Any) -> int:
        assert self._file
        try:
            count = self._file.readinto(buffer)
            self._check_version()
        except OSError as error:
            raise read_error(self._entry.key, error) from None
        return count or 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        assert self._file
        return self._file.seek(offset, whence)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        if self._file:
            self._file.close()
        super().close()
