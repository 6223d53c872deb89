"""File locks that show who is alive, since the kernel drops a lock when its holders die."""

import fcntl
import os
import time
from collections.abc import Callable
from pathlib import Path


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)
    return True


def take_lock(path: Path, seconds: float) -> int | None:
    """Return a descriptor that holds the lock until all its copies close, or None on timeout."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if wait_until(lambda: _try_lock(descriptor, fcntl.LOCK_EX), seconds):
            return os.dup(descriptor)
        return None
    finally:
        os.close(descriptor)


def release_lock(descriptor: int) -> None:
    """Release it even if a forked child has a copy of the descriptor."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


def is_locked(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return False
    try:
        return not _try_lock(descriptor, fcntl.LOCK_SH)
    finally:
        release_lock(descriptor)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
