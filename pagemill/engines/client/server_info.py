"""What a server says about itself: its engine, its models and its load."""

import re
from dataclasses import dataclass
from typing import Any

import orjson

from pagemill.core.errors import SettingsError
from pagemill.engines.backends.base import Engine
from pagemill.engines.backends.registry import identify
from pagemill.engines.client.http import Client
from pagemill.engines.client.request_errors import RequestError, Unreachable

HEALTH_TIMEOUT = 30
"""SGLang generates a token to answer, and allows itself 20 s for that."""


@dataclass(frozen=True)
class ModelInfo:
    """One entry of /v1/models. `root` is the path of its weights."""

    name: str
    root: str | None = None
    context: int | None = None

    def is_for(self, model: str) -> bool:
        """Whether this is `model`. Servers often drop its owner, or give a path instead."""
        return _last_part(model) in (_last_part(self.name), _last_part(self.root or self.name))


@dataclass(frozen=True)
class ServerInfo:
    engine: Engine
    models: list[ModelInfo]

    @property
    def names(self) -> str:
        return ", ".join(model.name for model in self.models) or "no list of models"

    def find(self, name: str) -> ModelInfo | None:
        exact = (model for model in self.models if model.name == name)
        return next(exact, None) or next((m for m in self.models if m.is_for(name)), None)


@dataclass(frozen=True)
class Load:
    running: int
    waiting: int


async def read_server_info(client: Client) -> ServerInfo:
    """Ask which engine and models it runs. Raises a `RequestError` if it is not ready."""
    status, body = await client.get("/v1/models")
    if status in (401, 403):
        raise refused_key(client.url)
    if status in (408, 429) or status >= 500:
        raise Unreachable(f"it answers {status}")
    try:
        listed = orjson.loads(body)["data"]
        owner = listed[0].get("owned_by")
        return ServerInfo(identify(owner), [_model_info(entry) for entry in listed])
    except (ValueError, LookupError, TypeError, AttributeError):
        return ServerInfo(identify(None), [])


def refused_key(url: str) -> SettingsError:
    return SettingsError.with_remedy(
        f"{url} wants an API key that it was not given", "check PAGEMILL_API_KEY"
    )


async def is_dead(client: Client, engine: Engine) -> bool:
    """Whether its health check fails. A server that has none is not known to be dead."""
    try:
        status, _ = await client.get(engine.health_path, HEALTH_TIMEOUT)
    except RequestError:
        return True
    return status in engine.dead_statuses


async def read_load(client: Client, engine: Engine) -> Load | None:
    """The running and waiting requests, if the server's metrics tell."""
    if not engine.gauges:
        return None
    try:
        status, body = await client.get(engine.metrics_path, 5)
    except RequestError:
        return None
    running, waiting = (_total(body, name) for name in engine.gauges)
    return None if status != 200 or running is None or waiting is None else Load(running, waiting)


async def ignores_seeds(client: Client, engine: Engine) -> bool:
    if not engine.seed_setting:
        return False
    path, field = engine.seed_setting
    _, body = await client.get(path)
    return re.search(rb'"%b":\s*false' % field.encode(), body) is not None


def _total(metrics: bytes, name: str) -> int | None:
    """A gauge summed over its series. Parsing all of vLLM's metrics would cost milliseconds."""
    series = rb"\n%b(?:\{.*\})? +(\d+(?:\.\d*)?(?:e\+?\d)?)\b" % re.escape(name).encode()
    values = re.findall(series, b"\n" + metrics)
    return round(sum(map(float, values))) if values else None


def _model_info(entry: dict[str, Any]) -> ModelInfo:
    context = entry.get("max_model_len") or (entry.get("meta") or {}).get("n_ctx")
    root = entry.get("root")
    return ModelInfo(
        str(entry["id"]),
        root if isinstance(root, str) else None,
        context if isinstance(context, int) and context > 0 else None,
    )


def _last_part(name: str) -> str:
    return name.rstrip("/").rpartition("/")[2].lower().removesuffix(".gguf")
