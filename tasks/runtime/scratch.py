"""The folder in which a worker keeps its downloads."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from pagemill.core.environment import Environment
from pagemill.core.errors import OutageError, SettingsError
from pagemill.runs.machine import Process, is_gone

ABANDONED_SECONDS = 24 * 3600
"""A live worker touches its folder twice a minute, so one of this age is a dead worker's."""


def make_scratch(environment: Environment, me: Process, run_id: int) -> Path:
    """Make this process's folder, and remove those that killed processes have left."""
    cache = environment.cache_folder
    try:
        cache.mkdir(parents=True, exist_ok=True, mode=0o700)
        # In a folder that all may write to, another user could have made it first.
        if cache != environment.home / "cache" and cache.lstat().st_uid != os.getuid():
            raise SettingsError(f"{cache} belongs to another user. Set PAGEMILL_CACHE_DIR.")
        (cache / me.machine).mkdir(exist_ok=True, mode=0o700)
        remove_abandoned(cache, me)
        (mine := cache / me.machine / f"{me.process}.{run_id}").mkdir(exist_ok=True)
    except OSError as error:
        raise OutageError(
            f"Cannot write to {cache} ({error.strerror}). "
            "Free some space or set PAGEMILL_CACHE_DIR."
        ) from None
    return mine


def remove_abandoned(cache: Path, me: Process) -> None:
    for folder in cache.glob("*/[0-9]*-*"):
        if _is_abandoned(folder, me):
            shutil.rmtree(folder, ignore_errors=True)


def _is_abandoned(folder: Path, me: Process) -> bool:
    if folder.parent.name == me.machine:
        return is_gone(folder.stem)
    with suppress(OSError):
        return folder.stat().st_mtime < time.time() - ABANDONED_SECONDS
    return False
