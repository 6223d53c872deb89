"""What a supervisor is told to run."""

import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Orders:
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


Launch = tuple[Orders, Mapping[str, str]]
"""Orders and their environment, which may hold secrets and is never written down."""
