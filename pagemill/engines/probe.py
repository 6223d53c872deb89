"""Asks servers what they offer, and checks them and this machine, without starting anything."""

import asyncio
import contextlib
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tenacity import (
    RetryCallState,
    retry,
    retry_if_exception_type,
    stop_after_delay,
    wait_random_exponential,
)

from pagemill.core.checks import Check
from pagemill.core.errors import OutageError, PagemillError, SettingsError
from pagemill.engines.attached import check_server
from pagemill.engines.backends.registry import ENGINES, engine_named
from pagemill.engines.client.http import Client
from pagemill.engines.client.request_errors import RequestError
from pagemill.engines.client.server_info import ServerInfo, read_server_info
from pagemill.engines.launch.gpus import find_gpus
from pagemill.engines.launch.launcher import find_executable
from pagemill.settings import ModelSettings

logger = logging.getLogger(__name__)


async def offered_model(settings: ModelSettings, api_key: str | None, patience: float) -> str:
    """The one model that the live servers offer. It waits `patience` seconds for one to be up."""
    reasons = ""

    def warn_once(state: RetryCallState) -> None:
        if state.attempt_number == 2:
            logger.warning("Waiting up to %.0f s for a server (%s)", patience, reasons)

    @retry(
        retry=retry_if_exception_type(OutageError),
        stop=stop_after_delay(patience),
        wait=wait_random_exponential(multiplier=0.1, min=0.05, max=2),
        before_sleep=warn_once,
        reraise=True,
    )
    async def ask_servers() -> dict[str, ServerInfo]:
        nonlocal reasons
        results = await asyncio.gather(*(_ask(url, api_key) for url in settings.server))
        answers = dict(zip(settings.server, results, strict=True))
        if live := {url: info for url, info in answers.items() if isinstance(info, ServerInfo)}:
            return live
        reasons = "; ".join(f"{url}: {error}" for url, error in answers.items())
        problem = f"no server has answered for {patience:g} s ({reasons})"
        raise OutageError.with_remedy(problem, "start it")

    return _only_model(await ask_servers())


async def check_offered(settings: ModelSettings, api_key: str | None) -> None:
    """Refuse a model that an engine does not list. A proxy is exempt: its list may be partial."""
    for url in settings.server:
        info = await _ask(url, api_key)
        if not isinstance(info, ServerInfo) or info.engine.name == "openai":
            continue
        if info.models and not info.find(settings.model or ""):
            raise SettingsError(f"{url} offers {info.names}, not {settings.model}; check --model")


async def _ask(url: str, api_key: str | None) -> ServerInfo | RequestError:
    async with contextlib.aclosing(Client(url, api_key)) as client:
        try:
            return await read_server_info(client)
        except RequestError as error:
            return error


def _only_model(servers: dict[str, ServerInfo]) -> str:
    for url, info in servers.items():
        if len(info.models) != 1:
            problem = f"{url} offers {info.names}"
            raise SettingsError.with_remedy(problem, "name the model with --model")
    # The same name must come out whichever servers are up, since it is part of the recipe.
    names = {info.models[0].name for info in servers.values()}
    if len(names) > 1:
        listing = "; ".join(f"{url} offers {info.names}" for url, info in servers.items())
        raise SettingsError(f"every --server must offer the same model, but {listing}")
    return names.pop()


def diagnose(settings: ModelSettings | None, home: Path, api_key: str | None) -> list[Check]:
    """Check the job's servers, or else the GPUs and the engine's executable, for `doctor`."""
    if settings and settings.server:
        # A thread of its own, because the caller's may already run an event loop.
        with ThreadPoolExecutor() as threads:
            checks = (_diagnose_server(url, settings, api_key) for url in settings.server)
            return list(threads.map(asyncio.run, checks))
    return [_check_gpus(settings), _check_executable(settings, home)]


def _check_gpus(settings: ModelSettings | None) -> Check:
    gpus = find_gpus(settings.gpus if settings else None)
    if gpus.ids:
        maker = "AMD" if gpus.amd else "NVIDIA"
        return Check("GPUs", True, f"{len(gpus.ids)} {maker}: {', '.join(gpus.ids)}")
    remedy = "an engine needs a GPU driver or a CPU build; --server and the built-in reader do not"
    return Check("GPUs", None, "none is visible", remedy)


def _check_executable(settings: ModelSettings | None, home: Path) -> Check:
    if settings and settings.engine:
        try:
            engine = engine_named(settings.engine)
            engine.check(settings)
            path = find_executable(engine, settings.engine_path, home)
            return Check("engine", True, str(path), "")
        except SettingsError as error:
            return _failed("engine", error)
    found = []
    for engine in ENGINES.values():
        with contextlib.suppress(SettingsError):
            found.append(f"{engine.name} at {find_executable(engine, None, home)}")
    if found:
        return Check("engine", True, "; ".join(found))
    return Check("engine", None, "none is installed", ENGINES["vllm"].how_to_install)


async def _diagnose_server(url: str, settings: ModelSettings, api_key: str | None) -> Check:
    name = f"server {url}"
    try:
        model = settings.model or await offered_model(
            settings.model_copy(update={"server": [url]}), api_key, patience=0
        )
        async with contextlib.aclosing(Client(url, api_key)) as client:
            info = await check_server(client, settings.model_copy(update={"model": model}), True)
    except (SettingsError, OutageError) as error:
        return _failed(name, error)
    except RequestError as error:
        return Check(name, False, str(error), "start it, or correct the URL")
    return Check(name, True, f"{info.engine.name} offers {info.names}")


def _failed(name: str, error: PagemillError) -> Check:
    return Check(name, False, error.problem or str(error), error.remedy or "correct the setting")
