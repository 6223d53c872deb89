"""A copy of the model that pagemill starts on this machine, and restarts when it fails."""

import asyncio
import logging
import shutil
import time
from pathlib import Path

from pagemill.core.errors import OutageError, SettingsError
from pagemill.engines.client.connection import ServerConnection
from pagemill.engines.client.http import Client, InFlightRequest
from pagemill.engines.client.request_errors import RequestError
from pagemill.engines.client.server_info import ModelInfo, read_server_info
from pagemill.engines.launch.gpus import Copy, find_gpus
from pagemill.engines.launch.launcher import Launcher, find_executable
from pagemill.engines.launch.preflight import check_before_start, check_weights
from pagemill.engines.launch.process import EngineProcess, new_log, private_folder
from pagemill.engines.server import GroupContext, Server

logger = logging.getLogger(__name__)

LONE_STARTS = 2
"""Once this many copies have failed in turn, one GPU is hardly the cause. The rest all start."""
FAULTS_TO_RESTART = 20
"""A copy that fails this many requests in a row, while another answers, is at fault itself."""


class CopySet:
    """All copies of a model. One starts first, to fill the download and compile caches."""

    def __init__(self, launcher: Launcher, context: GroupContext, home: Path) -> None:
        settings = context.settings
        self.launcher, self.home = launcher, home
        self.executable = find_executable(launcher.engine, settings.engine_path, home)
        check_weights(settings)
        copies = launcher.copies(find_gpus(settings.gpus))
        self.servers = [LocalServer(copy, self, context, len(copies) > 1) for copy in copies]
        self.any_started = self.any_answered = False
        self._failed: set[int] = set()
        self._changed = asyncio.Condition()

    async def wait_for_turn(self, copy: Copy) -> None:
        async with self._changed:
            await self._changed.wait_for(
                lambda: self.any_started or len(self._failed) >= min(copy.number, LONE_STARTS)
            )

    async def started(self) -> None:
        async with self._changed:
            self.any_started = True
            self._changed.notify_all()

    async def failed(self, copy: Copy) -> None:
        """Give the next copy its turn."""
        async with self._changed:
            self._failed.add(copy.number)
            self._changed.notify_all()

    async def another_starts(self, failed: Copy) -> bool:
        """Give the next copy its turn, and wait until one is ready or all have failed."""
        await self.failed(failed)
        async with self._changed:
            await self._changed.wait_for(
                lambda: self.any_started or len(self._failed) == len(self.servers)
            )
        return self.any_started

    def answered(self) -> None:
        """Mark the settings as proven for every copy, since all copies share them."""
        if not self.any_answered:
            self.any_answered = True
            for connection in filter(None, (server.connection for server in self.servers)):
                connection.mark_proven()


class LocalServer(Server):
    """One engine process. Each new connection starts the process afresh."""

    def __init__(self, copy: Copy, copies: CopySet, context: GroupContext, has_peers: bool) -> None:
        super().__init__(copy.label, context, has_peers)
        self.gpus = len(copy.gpus.ids)
        self._copy, self._copies, self._engine = copy, copies, copies.launcher.engine
        self._process: EngineProcess | None = None
        self._log: Path | None = None
        self._restarts_since_reply = self._faults_since_reply = 0
        self._on_probation: ServerConnection | None = None
        """The connection since a restart, until it has answered more than a canary."""

    @property
    def is_healthy(self) -> bool:
        """Whether it is ready, and nothing has gone wrong with it since its last reply."""
        on_probation = self.connection is self._on_probation
        return self.ready and not self._faults_since_reply and not on_probation

    def _has_healthy_peer(self) -> bool:
        return any(peer.is_healthy for peer in self._copies.servers if peer is not self)

    def is_suspect(self, connection: ServerConnection) -> bool:
        # A bad GPU crashes on every request. If the request is to blame, another copy will show it.
        return connection is self._on_probation and self._has_healthy_peer()

    def answered(self, pending: InFlightRequest) -> None:
        self._restarts_since_reply = self._faults_since_reply = 0
        self._on_probation = None
        self._copies.answered()
        super().answered(pending)

    def request_failed(self, connection: ServerConnection) -> None:
        if connection.lost:
            return
        faults = self._faults_since_reply = self._faults_since_reply + 1
        if faults >= FAULTS_TO_RESTART and self._has_healthy_peer():
            reason = f"it failed {faults} requests in a row while another copy answered"
            connection.mark_unhealthy(reason)

    async def keep_up(self) -> None:
        """As for any server, but a copy that is given up is left out unless it was the last."""
        try:
            await super().keep_up()
        except OutageError as error:
            if not self._has_peers:
                raise
            await self._copies.failed(self._copy)
            self.left_out, servers = True, self._copies.servers
            if not (remaining := sum(not server.left_out for server in servers)):
                labels = ", ".join(server.label for server in servers)
                error.args = (f"every copy of the model has failed ({labels}). {error}",)
                raise
            logger.warning(
                "%s keeps failing and is left out, with %d of %d copies remaining; see %s",
                *(self.label, remaining, len(servers), self._log),
            )

    async def _connect(self) -> ServerConnection:
        self.starting = True  # A restart is a start too.
        return await super()._connect()

    async def _open(self) -> ServerConnection:
        """Start the process. Raises `OutageError` once this copy is given up."""
        await self._copies.wait_for_turn(self._copy)
        while True:
            if self._process:
                await self._count_restart(self._process)
            try:
                connection = await self._start()
            except (OutageError, SettingsError, RequestError) as error:
                await self._raise_if_hopeless(error)
            else:
                await self._copies.started()
                if self._copies.any_answered:
                    connection.mark_proven()
                return connection

    async def _raise_if_hopeless(self, error: Exception) -> None:
        """Clean up after a failed start, and return only if another is worth trying."""
        process, copies = self._process, self._copies
        if not process or (isinstance(error, SettingsError) and not copies.any_started):
            raise error
        await process.stop()
        if self._has_peers:
            logger.warning("%s did not start; see %s", self.label, self._log)
        # Another process can take the port between our choosing it and the engine's bind.
        port_taken = self._engine.port_taken in process.tail()
        if not port_taken and not await copies.another_starts(self._copy):
            raise OutageError(str(error)) from None

    async def _count_restart(self, process: EngineProcess) -> None:
        await process.stop()
        if self._restarts_since_reply >= self._settings.max_restarts:
            error = OutageError(
                f"{self.label} failed again after {self._restarts_since_reply} restarts with no "
                f"reply between them. Its log is {process.log}."
            )
            # The log may quote a prompt, so it goes in a note, which only the terminal shows.
            error.add_note(process.tail())
            raise error
        self._restarts_since_reply += 1
        self.restarts += 1
        await self._release()

    async def _start(self) -> ServerConnection:
        engine, settings, copies = self._engine, self._settings, self._copies
        name = f"{engine.name}-copy{self._copy.number + 1}" if self._has_peers else engine.name
        self._log = self._log or new_log(copies.home, name)
        folder = private_folder(copies.home)
        try:
            invocation = copies.launcher.invocation(copies.executable, self._copy, folder)
            self._process = EngineProcess(self.label, invocation, folder, self._log)
        except BaseException:
            shutil.rmtree(folder)
            raise
        logger.info("Starting %s with %s; its log is %s", self.label, settings.model, self._log)
        began = time.monotonic()
        key = invocation.key if engine.takes_key else None
        client = self._client = Client(invocation.url, key, self._on_first_token)
        await self._process.wait_until_healthy(client, engine, settings.start_timeout)
        info = await read_server_info(client)
        logger.info("%s is ready after %.0f s", self.label, time.monotonic() - began)
        wanted = settings.model or ""
        model = info.find(wanted) or next(iter(info.models), ModelInfo(wanted))
        return self._new_connection(client, engine, model)

    async def _check_recovery(self, new: ServerConnection, last: ServerConnection) -> None:
        # A GPU that has gone bad would otherwise be handed work that other copies can do.
        if not last.proven or self._has_peers:
            await new.send_canary(self._settings.stream_timeout)
        self._on_probation = new

    async def _watch(self, connection: ServerConnection) -> None:
        await super()._watch(connection)
        # If we restart an unhealthy engine, the requests inside it did not crash it.
        if connection.needs_canary:
            connection.recall_requests()
        else:
            connection.mark_crashed(connection.lost or "")

    def _tick(self, connection: ServerConnection) -> None:
        if self._process and (status := self._process.status) is not None:
            connection.mark_crashed(f"it exited with status {status}; see {self._log}")
        super()._tick(connection)

    async def close(self) -> None:
        await super().close()
        self._faults_since_reply = 0

    async def _release(self) -> None:
        # SGLang waits for open requests before it stops, so the client is closed first.
        await super()._release()
        if self._process:
            await self._process.stop()
        self._process = None


def local_servers(launcher: Launcher, context: GroupContext, home: Path) -> list[LocalServer]:
    """Check this machine and plan the copies of the model. It blocks, and starts nothing."""
    check_before_start(context.settings, launcher.launch, home)
    return CopySet(launcher, context, home).servers
