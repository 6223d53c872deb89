"""Describes the process that a supervisor runs."""

import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ProcessSpec:
    """A server's command and how to stop it. It is stored as JSON in the service's folder."""

    argv: Sequence[str]
    stop_signal: int = signal.SIGTERM
    grace_seconds: float = 30
    sockets: Sequence[int] = ()
    """Descriptors of listening sockets, which the supervisor holds across restarts."""
    host: str | None = None
    """Where the server listens besides its private address."""
    scratch_folder: str | None = None
    """A folder that may lie outside the home, and is empty once the server has stopped."""

    def remove_scratch_folder(self) -> None:
        if self.scratch_folder:
            with suppress(OSError):
                Path(self.scratch_folder).rmdir()


Launch = tuple[ProcessSpec, Mapping[str, str]]
"""A process and its environment, which may hold secrets and is never written down."""
