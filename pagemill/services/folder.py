"""The files through which a service's users and its supervisor agree on its state."""

import socket
import time
from dataclasses import dataclass
from pathlib import Path

from pagemill.services.files import read_record
from pagemill.services.locks import is_locked

HEARTBEAT_SECONDS = 5
SILENCE_SECONDS = 60
"""After this long without a heartbeat, an owner on another host is taken to be dead."""


@dataclass(frozen=True)
class ServiceFolder:
    """The paths in one service's folder, and what their locks say about it."""

    path: Path

    @property
    def state_lock(self) -> Path:
        """Locked by whoever is joining, starting or stopping the service."""
        return self.path / "gate.lock"

    @property
    def supervisor_lock(self) -> Path:
        return self.path / "supervisor.lock"

    @property
    def server_lock(self) -> Path:
        """Inherited by the server and its forks, so it is locked until the last of them ends."""
        return self.path / "server.lock"

    @property
    def spec(self) -> Path:
        """What the supervisor runs. It stops as soon as this file is gone."""
        return self.path / "orders.json"

    @property
    def owner(self) -> Path:
        """The supervisor's host and heartbeat, and its server's process."""
        return self.path / "owner.json"

    @property
    def kept(self) -> Path:
        return self.path / "kept"

    @property
    def users(self) -> Path:
        """Holds one locked file for each user."""
        return self.path / "users"

    @property
    def log(self) -> Path:
        return self.path / f"{self.path.name}.log"

    def is_supervised(self) -> bool:
        return is_locked(self.supervisor_lock)

    def is_running(self) -> bool:
        return self.is_supervised() or is_locked(self.server_lock)

    def count_users(self) -> int:
        return sum(is_locked(user_lock) for user_lock in self.users.glob("*"))

    def is_wanted(self) -> bool:
        return self.kept.exists() or self.count_users() > 0

    def other_host(self) -> str | None:
        """The other machine that runs this service from a shared folder, if one does."""
        owner = read_record(self.owner)
        if not owner or owner["host"] == socket.gethostname():
            return None
        # Some shared file systems keep locks to one machine, so the heartbeat counts too.
        heard_lately = time.time() - owner["heartbeat"] < SILENCE_SECONDS
        return str(owner["host"]) if heard_lately or self.is_running() else None
