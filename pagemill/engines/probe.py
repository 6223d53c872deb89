"""Looking at servers and at this machine, without starting anything."""

import asyncio
import contextlib
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pagemill.core.checks import Check
from pagemill.core.errors import OutageError, SettingsError
from pagemill.engines.backends.registry import ENGINES
from pagemill.engines.client.http import Client
from pagemill.engines.client.request_errors import Setback, backoff
from pagemill.engines.client.server_info import Offer, read_offer
from pagemill.engines.launch.gpus import find_gpus
from pagemill.engines.launch.launcher import find_executable
from pagemill.engines.place import Attached
from pagemill.settings import ModelSettings

logger = logging.getLogger(__name__)


async def offered_model(settings: ModelSettings, api_key: str | None, patience: float) -> str:
    """The one model that the servers offer. Those that are down have no say."""
    deadline, tries = time.monotonic() + patience, 0
    while True:
        looks = await asyncio.gather(*(_look(url, api_key) for url in settings.server))
        answers = dict(zip(settings.server, looks, strict=True))
        if offers := {url: look for url, look in answers.items() if isinstance(look, Offer)}:
            return _only_model(offers)
        reasons = "; ".join(f"{url}: {look}" for url, look in answers.items())
        if tries == 1:
            logger.warning("Waiting up to %.0f s for a server (%s)", patience, reasons)
        if time.monotonic() >= deadline:
            raise OutageError(f"no server has answered for {patience:g} s ({reasons}); start it")
        tries += 1
        await asyncio.sleep(backoff(tries, longest=2.0))


async def check_offered(settings: ModelSettings, api_key: str | None) -> None:
    """Refuse a model that an engine does not list. A proxy's list may not be whole."""
    for url in settings.server:
        offer = await _look(url, api_key)
        if not isinstance(offer, Offer) or offer.engine.name == "openai":
            continue
        if offer.cards and not offer.find(settings.model or ""):
            raise SettingsError(f"{url} offers {offer.names}, not {settings.model}; check --model")


async def _look(url: str, api_key: str | None) -> Offer | Setback:
    async with contextlib.aclosing(Client(url, api_key)) as client:
        try:
            return await read_offer(client)
        except Setback as setback:
            return setback


def _only_model(offers: dict[str, Offer]) -> str:
    for url, offer in offers.items():
        if len(offer.cards) != 1:
            raise SettingsError(f"{url} offers {offer.names}; name the model with --model")
    # The same name must come out whichever servers are up, since it is part of the recipe.
    names = {offer.cards[0].name for offer in offers.values()}
    if len(names) > 1:
        listing = "; ".join(f"{url} offers {offer.names}" for url, offer in offers.items())
        raise SettingsError(f"every --server must offer the same model, but {listing}")
    return names.pop()


def diagnose(settings: ModelSettings | None, home: Path, api_key: str | None) -> list[Check]:
    """The GPUs, the engine's executable and each server. With no settings, what is installed."""
    if settings and settings.server:
        # A thread of its own, because the caller's may already run an event loop.
        with ThreadPoolExecutor() as threads:
            checks = (_check_server(url, settings, api_key) for url in settings.server)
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
        engine = ENGINES[settings.engine]
        try:
            engine.check(settings)
            return Check(
                "engine", True, str(find_executable(engine, settings.engine_path, home)), ""
            )
        except SettingsError as error:
            return _failed("engine", error)
    found = []
    for engine in ENGINES.values():
        with contextlib.suppress(SettingsError):
            found.append(f"{engine.name} at {find_executable(engine, None, home)}")
    if found:
        return Check("engine", True, "; ".join(found))
    return Check("engine", None, "none is installed", ENGINES["vllm"].how_to_install)


async def _check_server(url: str, settings: ModelSettings, api_key: str | None) -> Check:
    name = f"server {url}"
    try:
        model = settings.model or await offered_model(
            settings.model_copy(update={"server": [url]}), api_key, patience=0
        )
        place = Attached(url, api_key, settings.model_copy(update={"model": model}), strict=True)
        async with contextlib.aclosing(place):
            _, offer = await place.open(lambda _: None)
    except (SettingsError, OutageError) as error:
        return _failed(name, error)
    except Setback as setback:
        return Check(name, False, str(setback), "start it, or correct the URL")
    return Check(name, True, f"{offer.engine.name} offers {offer.names}")


def _failed(name: str, error: Exception) -> Check:
    detail, _, remedy = str(error).rpartition("; ")
    return Check(name, False, detail or remedy, remedy if detail else "correct the setting")
