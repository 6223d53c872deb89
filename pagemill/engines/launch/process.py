"""An engine that pagemill has started."""

import asyncio
import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from pagemill.core.errors import OutageError, SettingsError
from pagemill.engines.backends.base import LocalEngine
from pagemill.engines.client.http import Client
from pagemill.engines.client.request_errors import RequestError
from pagemill.engines.launch import watchdog
from pagemill.engines.launch.launcher import Invocation

TAIL_LINES = 25
KEPT_LOG_DAYS = 30
STOP_SECONDS = 2.5
DYING_SECONDS = 5.0
WRONG_SETTINGS_STATUSES = (2, watchdog.CANNOT_RUN)
"""Argument parsers, and wrappers such as the one for Apptainer, exit 2 for wrong usage."""


class EngineProcess:
    """Runs an engine under `watchdog.py`, and keeps its output in a log."""

    def __init__(self, name: str, invocation: Invocation, folder: Path, log: Path) -> None:
        self.name, self.log, self._folder = name, log, folder
        self._stopped = False
        command = [sys.executable, "-P", watchdog.__file__, str(os.getpid()), str(folder)]
        with open(log, "ab", 0, opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
            output.write(f"$ {shlex.join(invocation.argv)}\n".encode())
            self._log_start = output.tell()
            # In a session of its own, Ctrl-C leaves it running while we drain.
            self._watchdog = subprocess.Popen(
                command + invocation.argv,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=invocation.env,
                bufsize=0,
                start_new_session=True,
            )
        assert self._watchdog.stdin
        self._stdin = self._watchdog.stdin
        self._stdin.write(f"{invocation.key}\n".encode())

    @property
    def status(self) -> int | None:
        """Its exit status, once it has ended."""
        return self._watchdog.poll()

    async def wait_until_healthy(self, client: Client, engine: LocalEngine, timeout: float) -> None:
        began = time.monotonic()
        while (status := self.status) is None:
            left = began + timeout - time.monotonic()
            if left <= 0:
                raise OutageError(
                    f"{self.name} was not ready after {timeout:g} s; raise --start-timeout if it "
                    f"was still loading. {self.tail()}"
                )
            with contextlib.suppress(RequestError):
                if (await client.get(engine.health_path, min(left, 30)))[0] == 200:
                    return
            await asyncio.sleep(min(0.5, 0.05 + (time.monotonic() - began) / 20))
        tail = self.tail()
        wrong = status in WRONG_SETTINGS_STATUSES or engine.wrong_settings.search(tail)
        kind = SettingsError if wrong else OutageError
        raise kind(f"{self.name} exited with status {status} while starting. {tail}")

    def tail(self) -> str:
        """The end of this start's log, for an error message."""
        try:
            with self.log.open("rb") as file:
                file.seek(max(self._log_start, self.log.stat().st_size - 32_000))
                text = file.read().decode(errors="replace")
        except OSError:
            return f"Its log, {self.log}, cannot be read."
        lines = [line[:300] for line in re.sub(r"\x1b\[[\d;]*\w", "", text).splitlines() if line]
        # The reason is often far above the last traceback, which only says that a child failed.
        earlier = [
            line for line in lines[:-TAIL_LINES] if re.search(r"\w(Error|Exception): ", line)
        ]
        shown = [*earlier[:3], *(["..."] if earlier else []), *lines[-TAIL_LINES:]]
        return f"The end of {self.log}:\n" + "\n".join(shown)

    async def stop(self) -> None:
        """End the engine. If this is cancelled, the watchdog still ends it."""
        if self._stopped:
            return  # Its process id may be another's by now.
        if not self._stdin.closed:
            with contextlib.suppress(OSError), self._stdin:
                self._stdin.write(b"stop\n")
        deadline = time.monotonic() + STOP_SECONDS
        while self.status is None and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        if self.status in (None, -signal.SIGKILL):
            await self._kill()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._stopped = True

    async def _kill(self) -> None:
        """End the watchdog and all below it, and wait, since the next engine needs their memory."""
        processes = []
        if self.status is None:
            with contextlib.suppress(psutil.Error):
                parent = psutil.Process(self._watchdog.pid)
                processes = [*parent.children(recursive=True), parent]
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        with contextlib.suppress(OSError):
            os.killpg(self._watchdog.pid, signal.SIGKILL)
        deadline = time.monotonic() + DYING_SECONDS
        while any(map(_is_alive, processes)) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def private_folder(home: Path) -> Path:
    parent = home / "engines" / "running"
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(dir=parent))


def new_log(home: Path, name: str) -> Path:
    """A log's path that no other worker has, even on a shared home."""
    folder = home / "logs" / "engines"
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("*.log"):
        with contextlib.suppress(OSError):
            if old.stat().st_mtime < time.time() - KEPT_LOG_DAYS * 86400:
                old.unlink()
    return folder / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}.log"
