"""The servers that pagemill runs under its home when it is given none."""

import logging
import os
import shlex
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from pagemill.core.errors import PagemillError
from pagemill.services import pages
from pagemill.services.addresses import resolve
from pagemill.services.files import write_private
from pagemill.services.postgres import Postgres
from pagemill.services.prefect import Prefect, PrefectAccess
from pagemill.services.service import Launcher, Service, ServiceStatus
from pagemill.services.spec import ProcessSpec

logger = logging.getLogger(__name__)

WATCH_SECONDS = 0.5
RETRY_SECONDS = 10


def _wait_until_stopped(servers: Sequence[Service]) -> None:
    for server in servers:
        try:
            server.wait_until_stopped()
        except PagemillError as error:  # It must not hide how the command itself ended.
            logger.warning("%s", error)


class LocalServices:
    """Starts the local servers on demand. On exit it stops those that nobody uses or keeps."""

    def __init__(self, home: Path) -> None:
        self._folder = home.resolve() / "services"
        self._worker_file = self._folder / "worker.env"
        self._postgres = Postgres(self._folder / "postgres")
        self._prefect = Prefect(self._folder / "prefect", pages.folder(home.resolve()))
        self._servers = [self._postgres.service, self._prefect.service]
        self.seconds_to_leave = float("inf")
        """How long leaving waits for the servers to stop. They do so with or without it."""
        self._host: str | None = None
        self._watching: threading.Event | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._watching:
            self._watching.set()
            self._watching = None
        joined = [server for server in self._servers if server.joined]
        for server in joined:
            server.leave()
        waiting = threading.Thread(target=_wait_until_stopped, args=[joined], daemon=True)
        waiting.start()
        waiting.join(min(self.seconds_to_leave, threading.TIMEOUT_MAX))

    @property
    def has_postgres(self) -> bool:
        """Whether the embedded Postgres has ever been set up in this home."""
        with suppress(OSError):
            return self._postgres.data.exists()
        return False

    def postgres(self) -> str:
        """Start Postgres if need be, wait until it is ready, and return its URL."""
        self._join(self._postgres.service, self._postgres.launch)
        self._postgres.service.wait_until_ready(self._postgres.is_ready)
        return self._postgres.url()

    def start_prefect(self) -> PrefectAccess:
        """Launch Prefect if need be, without waiting. Requests made meanwhile wait for it."""
        self._join(self._prefect.service, self._prefect.launch)
        return self._prefect.access()

    def prefect(self) -> PrefectAccess:
        """Launch Prefect if need be, and wait until it is ready."""
        self.start_prefect()
        self._prefect.service.wait_until_ready(self._prefect.is_ready)
        return self._prefect.access()

    def prefect_address(self) -> PrefectAccess | None:
        """Return Prefect's remembered address, whether or not it is running."""
        return self._prefect.access() if self._prefect.port else None

    def keep(self) -> None:
        """Let what this object has started or joined stay until `down`."""
        for server in self._servers:
            if server.joined:
                server.keep()

    def keep_process(self, name: str, argv: Sequence[str], env: Mapping[str, str]) -> None:
        """Run one further daemon of this name until `down`, with `env` added to our own."""
        service = Service(self._folder / name)
        try:
            service.join(lambda _: (ProcessSpec(list(argv)), {**os.environ, **env}))
            service.keep()
        finally:
            service.leave()

    def listen(self, host: str) -> Path:
        """Have the servers that are asked for next listen on `host` too, with passwords.

        Returns the private file that will hold the variables for workers on other machines.
        """
        resolve(host)
        self._host = host
        return self._worker_file

    def down(self) -> list[str]:
        """Stop everything and return its names. A server in use goes when its last user leaves."""
        stopped = []
        # The daemons go first: they need the servers in order to end their work cleanly.
        for services in (self._daemons(), self._servers):
            running = [service for service in services if service.release()]
            stopped += [service.name for service in running if service.wait_until_stopped()]
        self._worker_file.unlink(missing_ok=True)
        return stopped

    def status(self) -> list[ServiceStatus]:
        return [service.status() for service in (*self._servers, *self._daemons())]

    def _daemons(self) -> list[Service]:
        servers = {server.name for server in self._servers}
        folders = sorted(path for path in self._folder.glob("*") if path.is_dir())
        return [Service(folder) for folder in folders if folder.name not in servers]

    def _join(self, server: Service, launcher: Launcher) -> None:
        server.join(launcher, self._host)
        if self._host:
            self._write_worker_file(self._host)
        if self._watching is None:
            self._watching = threading.Event()
            threading.Thread(
                target=self._watch, args=[self._watching], name="local-services", daemon=True
            ).start()

    def _watch(self, left: threading.Event) -> None:
        """Restart any supervisor that was killed, until this process leaves the servers."""
        while not left.wait(WATCH_SECONDS):
            for server in self._servers:
                try:
                    server.restart_if_unsupervised()
                except (PagemillError, OSError) as error:
                    logger.warning("%s", error)
                    left.wait(RETRY_SECONDS)

    def _write_worker_file(self, host: str) -> None:
        variables = {}
        if self._postgres.service.joined:
            variables["PAGEMILL_DATABASE_URL"] = self._postgres.network_url(host)
        if self._prefect.service.joined:
            access = self._prefect.access(host)
            variables["PREFECT_API_URL"] = access.api_url
            variables["PREFECT_API_AUTH_STRING"] = access.auth
        lines = [f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()]
        write_private(self._worker_file, "".join(lines))
