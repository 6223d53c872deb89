"""Where a server comes from: a URL that we attach to, or a process that we start."""

import asyncio
import logging
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from pagemill.core.errors import OutageError, SettingsError
from pagemill.engines.client.http import Client
from pagemill.engines.client.in_flight import Flight
from pagemill.engines.client.request_errors import Setback, Unreachable
from pagemill.engines.client.server_info import Card, Offer, ignores_seeds, is_dead, read_offer
from pagemill.engines.client.urls import root_url
from pagemill.engines.launch.copies import Copy
from pagemill.engines.launch.gpus import find_gpus
from pagemill.engines.launch.launcher import Launcher, find_executable
from pagemill.engines.launch.preflight import check_before_start
from pagemill.engines.launch.process import EngineProcess, new_log, private_folder
from pagemill.settings import ModelSettings

logger = logging.getLogger(__name__)

OnStart = Callable[[Flight], None]
LONE_STARTS = 2
"""Once this many copies have failed in turn, the fault is hardly one GPU's. The rest go at once."""


class Attached:
    """Someone else's server. It is waited for, and never stopped."""

    gpus = restarts = failures = 0

    def __init__(self, url: str, key: str | None, settings: ModelSettings, strict: bool) -> None:
        """If `strict`, it must list the model. Otherwise one that checks names is left to judge."""
        self.label = root_url(url)
        self._key, self._settings, self._strict = key, settings, strict
        self._client: Client | None = None

    async def open(self, on_start: OnStart) -> tuple[Client, Offer]:
        """Try once. Raises a `Setback` if the server is not ready."""
        client = self._client = self._client or Client(self.label, self._key, on_start)
        offer = await read_offer(client)
        if await is_dead(client, offer.engine):
            raise Unreachable("its health check fails")
        if self._settings.seed is not None and await ignores_seeds(client, offer.engine):
            raise SettingsError(
                f"{self.label} would ignore --seed; start it with --enable-deterministic-inference"
            )
        return client, Offer(offer.engine, [self._choose(offer)])

    def _choose(self, offer: Offer) -> Card:
        model = self._settings.model or ""
        if card := offer.find(model):
            return card
        if offer.cards and (self._strict or not offer.engine.checks_model_name):
            raise SettingsError(
                f"{self.label} offers {offer.names}, not {model}; every --server must offer the "
                "model that --model names"
            )
        return Card(model)

    async def aclose(self) -> None:
        if client := self._client:
            self._client = None
            await client.aclose()


class StartOrder:
    """Lets one copy fill the download and compile caches before the others start."""

    def __init__(self, copies: int) -> None:
        self.copies = copies
        self.proven = False
        """Whether any copy has been ready, which shows that the settings are right."""
        self._failed: set[int] = set()
        self._changed = asyncio.Condition()

    async def wait_for_turn(self, copy: Copy) -> None:
        async with self._changed:
            await self._changed.wait_for(
                lambda: self.proven or len(self._failed) >= min(copy.number, LONE_STARTS)
            )

    async def succeeded(self) -> None:
        async with self._changed:
            self.proven = True
            self._changed.notify_all()

    async def another_succeeds(self, failed: Copy) -> bool:
        """Give the next copy its turn, and wait until one is ready or all have failed."""
        async with self._changed:
            self._failed.add(failed.number)
            self._changed.notify_all()
            await self._changed.wait_for(lambda: self.proven or len(self._failed) == self.copies)
        return self.proven


class Owned:
    """One copy of the model in an engine of our own. It is started afresh whenever it is opened."""

    def __init__(
        self,
        launcher: Launcher,
        executable: Path,
        copy: Copy,
        order: StartOrder,
        settings: ModelSettings,
        home: Path,
    ) -> None:
        self.label, self.gpus = copy.label, len(copy.gpus.ids)
        self.has_peers = order.copies > 1
        self.restarts = 0
        self.failures = 0
        """Starts since the last reply. Whoever gets a reply resets it."""
        self.process: EngineProcess | None = None
        self.log: Path | None = None
        self._launcher, self._executable, self._copy = launcher, executable, copy
        self._order, self._settings, self._home = order, settings, home
        self._client: Client | None = None

    async def open(self, on_start: OnStart) -> tuple[Client, Offer]:
        """Raises `OutageError` once this copy is given up."""
        await self._order.wait_for_turn(self._copy)
        while True:
            if self.process:
                await self._count_restart()
            try:
                opened = await self._start(on_start)
            except (OutageError, SettingsError, Setback) as error:
                await self._after_failed_start(error)
            else:
                await self._order.succeeded()
                return opened

    async def _after_failed_start(self, error: Exception) -> None:
        """Returns if the start is worth another try."""
        order = self._order
        if not self.process or (isinstance(error, SettingsError) and not order.proven):
            raise error
        await self.process.stop()
        if self.has_peers:
            logger.warning("%s did not start; see %s", self.label, self.log)
        # Another process can take the port between our choosing it and the engine's bind.
        if "already in use" not in str(error) and not await order.another_succeeds(self._copy):
            raise OutageError(str(error)) from None

    async def _count_restart(self) -> None:
        assert self.process
        await self.process.stop()
        if self.failures >= self._settings.max_restarts:
            error = OutageError(
                f"{self.label} failed again after {self.failures} restarts with no reply between "
                f"them. Its log is {self.process.log}."
            )
            # Only the terminal shows notes. The log of an engine that served may quote a prompt.
            error.add_note(self.process.tail())
            raise error
        self.failures += 1
        self.restarts += 1
        await self.aclose()

    async def _start(self, on_start: OnStart) -> tuple[Client, Offer]:
        engine, settings = self._launcher.engine, self._settings
        name = f"{engine.name}-copy{self._copy.number + 1}" if self.has_peers else engine.name
        self.log = self.log or new_log(self._home, name)
        folder = private_folder(self._home)
        try:
            invocation = self._launcher.invocation(self._executable, self._copy, folder)
            self.process = EngineProcess(self.label, invocation, folder, self.log)
        except BaseException:
            shutil.rmtree(folder)
            raise
        logger.info("Starting %s with %s; its log is %s", self.label, settings.model, self.log)
        began = time.monotonic()
        key = invocation.key if engine.takes_key else None
        client = self._client = Client(invocation.url, key, on_start)
        await self.process.wait_until_healthy(client, engine.health_path, settings.start_timeout)
        offer = await read_offer(client)
        logger.info("%s is ready after %.0f s", self.label, time.monotonic() - began)
        model = settings.model or ""
        return client, Offer(engine, [offer.find(model) or next(iter(offer.cards), Card(model))])

    async def aclose(self) -> None:
        # SGLang waits for open requests before it stops, so they go first.
        if self._client:
            await self._client.aclose()
        if self.process:
            await self.process.stop()
        self._client = self.process = None


def own_places(launcher: Launcher, settings: ModelSettings, home: Path) -> list[Owned]:
    """One place for each copy of the model on this machine. It blocks, and starts nothing."""
    check_before_start(settings, launcher.launch, home)
    executable = find_executable(launcher.engine, settings.engine_path, home)
    _check_weights(settings)
    copies = launcher.copies(find_gpus(settings.gpus))
    order = StartOrder(len(copies))
    return [Owned(launcher, executable, copy, order, settings, home) for copy in copies]


def _check_weights(settings: ModelSettings) -> None:
    """A wrapper may see other folders than we do, so its engine is left to judge."""
    path = settings.model_path
    if not path or settings.engine_path or "://" in path:
        return
    if not Path(path).expanduser().exists():
        raise SettingsError(
            f"--model-path {path} does not exist on this machine; get the weights with "
            "`pagemill engine fetch`"
        )
