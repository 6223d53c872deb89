"""What a supervisor is told to run."""

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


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
    """A folder outside the home, to remove once the server has stopped."""


Launch = tuple[Orders, Mapping[str, str]]
"""Orders and their environment, which may hold secrets and is never written down."""
