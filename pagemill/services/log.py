"""A service's log: appended to by its processes, bounded by its supervisor."""

import os
from pathlib import Path

from pagemill.services.files import write_private

LIMIT_BYTES = 4 * 1024 * 1024
_TAIL_LINES = 12


def open_log(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


def rotate_log(path: Path) -> None:
    """Move the end of a full log to NAME.1. It is emptied in place, since writers hold it open."""
    if path.stat().st_size > LIMIT_BYTES:
        write_private(path.with_name(f"{path.name}.1"), _last_bytes(path, LIMIT_BYTES))
        os.truncate(path, 0)


def log_tail(path: Path) -> str:
    try:
        return "\n".join(_last_bytes(path, 4096).splitlines()[-_TAIL_LINES:])
    except OSError:
        return ""


def _last_bytes(path: Path, count: int) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - count))
        return file.read(count).decode(errors="replace")
