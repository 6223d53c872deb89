"""Lets a command finish its work when its stdout or stderr is closed."""

import errno
import io
import os
import sys
from typing import Any

_NOBODY_READS = (errno.EPIPE, errno.EIO, errno.EBADF)
"""A closed pipe, a terminal that has hung up, and a descriptor that is not open for writing."""


class _Output(io.FileIO):
    """Drops what nobody is there to read, and any log line that cannot be written."""

    is_unread = False

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if self.fileno() == 1 and error.errno not in _NOBODY_READS:
                raise
            self.is_unread = True
            return len(data)


def protect_streams() -> None:
    """Let the command go on, and exit as it would have, when its streams are closed."""
    # Otherwise the next file or socket to be opened would become one of the standard streams.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdin = sys.stdin or open(0, closefd=False)  # noqa: SIM115
    sys.stdout, sys.stderr = _reopen(1, sys.stdout), _reopen(2, sys.stderr)


def stdout_is_unread() -> bool:
    """Whether a write has shown that its reader is gone. A command that only prints can end."""
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return isinstance(raw, _Output) and raw.is_unread


def _reopen(descriptor: int, old: object) -> io.TextIOWrapper:
    return io.TextIOWrapper(
        io.BufferedWriter(_Output(descriptor, "w", closefd=False)),
        getattr(old, "encoding", "utf-8"),
        errors="backslashreplace",
        line_buffering=True,
    )
