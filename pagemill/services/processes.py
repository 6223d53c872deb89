"""Recognising and ending a server's processes."""

import os
import signal
import time
from contextlib import suppress

import psutil

from pagemill.services.locks import wait_until


def birth(pid: int) -> float | None:
    """Return the process's start in seconds since boot, which tells it from a reused pid."""
    try:
        return round(psutil.Process(pid).create_time() - psutil.boot_time(), 2)
    except psutil.Error:
        return None


def end_group(leader: int, stop_signal: int, grace: float) -> None:
    """Ask the leader to stop, then whatever it left behind; kill what outlasts the grace."""
    deadline = time.monotonic() + grace
    with suppress(ProcessLookupError, PermissionError):
        if _is_alive(leader):
            os.kill(leader, stop_signal)
        if wait_until(lambda: not _is_alive(leader), grace):
            os.killpg(leader, signal.SIGTERM)
        if not wait_until(lambda: not _has_members(leader), deadline - time.monotonic()):
            os.killpg(leader, signal.SIGKILL)
            wait_until(lambda: not _has_members(leader), 5)


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _has_members(group: int) -> bool:
    # Signal 0 would count zombies, which a container's first process may never reap.
    for pid in psutil.pids():
        with suppress(ProcessLookupError, PermissionError):
            if os.getpgid(pid) == group and _is_alive(pid):
                return True
    return False
