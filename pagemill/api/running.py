"""Runs a job from Python, in a child process.

A run needs its own signal handlers, event loop, Prefect settings and import path, and the caller's
process may have others. The child's side is `pagemill_cli/api_child.py`.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, TextIO

from pydantic import TypeAdapter

from pagemill.api.outcome import RunOutcome
from pagemill.core.errors import OutageError, PagemillError, SettingsError, StoppedEarly
from pagemill.core.import_path import python_module
from pagemill.settings import JobSettings
from pagemill.settings.loading import read_job_file

_POLL_SECONDS = 0.1
_ERRORS = {error.exit_code: error for error in (OutageError, SettingsError, StoppedEarly)}
_PREFECT_CONNECTION = ("PREFECT_API_", "PREFECT_CLIENT_", "PREFECT_CLOUD_", "PREFECT_UI_URL")

Job = JobSettings | str | os.PathLike[str]


def run(job: Job, *, plan_only: bool = False, adopt: bool = False) -> RunOutcome:
    """Do whatever is new, changed or unfinished in a job, as `pagemill run` does.

    A run that began returns its outcome however it ended, so check `exit_code`. The log goes to
    `sys.stderr`. On KeyboardInterrupt the run saves its work before the exception is passed on.

    Args:
        job: The job's settings, or the path of a job file.
        plan_only: Only register and plan the job, for workers to run.
        adopt: Take over a destination that another ledger wrote, or a restored copy.

    Raises:
        SettingsError: No run could begin, because the settings are wrong.
        OutageError: No run could begin, because the database or storage stayed down.
        StoppedEarly: The time budget or a signal came before the run began.
        PagemillError: The child process died. It is also the base class of the others.
    """
    child = _Child(job, plan_only, adopt)
    try:
        # Short sleeps let in the exception with which Prefect cancels a thread.
        while child.is_running:
            time.sleep(_POLL_SECONDS)
    finally:
        child.stop()
    return child.outcome()


async def run_async(job: Job, *, plan_only: bool = False, adopt: bool = False) -> RunOutcome:
    """Do as `run` does, without blocking the event loop. Cancelling it drains the run."""
    child = _Child(job, plan_only, adopt)
    try:
        while child.is_running:
            await asyncio.sleep(_POLL_SECONDS)
    finally:
        await asyncio.shield(asyncio.to_thread(child.stop))
    return child.outcome()


class _Child:
    """The process of one run. It reads its request from stdin, which `ps` does not show."""

    def __init__(self, job: Job, plan_only: bool, adopt: bool) -> None:
        settings = job if isinstance(job, JobSettings) else read_job_file(Path(job).expanduser())
        request = {
            "job": settings.model_dump(mode="json", exclude_defaults=True),
            "plan_only": plan_only,
            "adopt": adopt,
            "parent": os.getpid(),
        }
        self._output = b""
        self._stdout = tempfile.TemporaryFile()  # noqa: SIM115
        with tempfile.TemporaryFile() as stdin:
            stdin.write(json.dumps(request).encode())
            stdin.seek(0)
            self._process = subprocess.Popen(
                python_module("pagemill_cli.api_child", "run-from-stdin", "--json"),
                stdin=stdin,
                stdout=self._stdout,
                stderr=subprocess.PIPE,
                env=_environment(),
                start_new_session=True,  # Ctrl-C reaches it once, through `stop`.
            )
        streams = (self._process.stderr, sys.stderr)
        self._log_copier = threading.Thread(target=_copy_log, args=streams, daemon=True)
        self._log_copier.start()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        """Ask it to drain if it still runs, wait for its end, and collect its output."""
        with self._stdout:
            try:
                self._process.terminate()
                self._process.wait()
            except KeyboardInterrupt:  # As with the command, a second Ctrl-C leaves at once.
                self._process.send_signal(signal.SIGINT)
                raise
            self._log_copier.join(1)
            self._stdout.seek(0)
            self._output = self._stdout.read()

    def outcome(self) -> RunOutcome:
        """Return the outcome that it printed, or raise the error that it printed instead."""
        try:
            printed = json.loads(self._output)
        except ValueError:
            raise PagemillError(
                f"pagemill's process ended with status {self._process.returncode} and no outcome. "
                "Its log is on stderr. Run the job again to resume."
            ) from None
        if "run" not in printed:
            raise _ERRORS[printed["exit_code"]](printed["error"])
        return TypeAdapter(RunOutcome).validate_python(printed)


def _environment() -> dict[str, str]:
    """Return our variables, with only those of Prefect's that say how to reach its server.

    The others describe the caller's own flow run, or set retries and logging for its own flows.
    """
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PREFECT_") or name.startswith(_PREFECT_CONNECTION)
    }


def _copy_log(log: IO[bytes], stderr: TextIO) -> None:
    """Copy the child's log to `sys.stderr`, which in a notebook is not the process's own."""
    with log:
        for line in log:
            # A stderr that is closed or missing must not block the child.
            with suppress(OSError, ValueError, AttributeError):
                stderr.write(line.decode(errors="replace"))
                stderr.flush()
