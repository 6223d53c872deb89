"""A server that someone else runs, named by --server. It is waited for, and never stopped."""

from pagemill.core.errors import SettingsError
from pagemill.engines.client.connection import ServerConnection
from pagemill.engines.client.http import Client
from pagemill.engines.client.request_errors import Unreachable
from pagemill.engines.client.server_info import (
    ModelInfo,
    ServerInfo,
    ignores_seeds,
    is_dead,
    read_server_info,
)
from pagemill.engines.client.urls import root_url
from pagemill.engines.server import GroupContext, Server
from pagemill.settings import ModelSettings


class AttachedServer(Server):
    def __init__(self, url: str, context: GroupContext, key: str | None, has_peers: bool) -> None:
        super().__init__(url, context, has_peers)
        self._key = key

    async def _open(self) -> ServerConnection:
        client = self._client = self._client or Client(self.label, self._key, self._on_first_token)
        info = await check_server(client, self._settings, strict=self._has_peers)
        return self._new_connection(client, info.engine, info.models[0])

    async def _check_recovery(self, new: ServerConnection, last: ServerConnection) -> None:
        if not last.proven or last.needs_canary:
            await new.send_canary(self._settings.stream_timeout)


def attached_servers(context: GroupContext, key: str | None) -> list[AttachedServer]:
    urls = dict.fromkeys(map(root_url, context.settings.server))
    return [AttachedServer(url, context, key, len(urls) > 1) for url in urls]


async def check_server(client: Client, settings: ModelSettings, strict: bool) -> ServerInfo:
    """Check that a server can serve the job, and return its engine and the one model to ask.

    If `strict`, it must list the model. Otherwise an engine that checks names itself may decide.
    Raises a `RequestError` if the server is not ready.
    """
    info = await read_server_info(client)
    if await is_dead(client, info.engine):
        raise Unreachable("its health check fails")
    if settings.seed is not None and await ignores_seeds(client, info.engine):
        raise SettingsError.with_remedy(
            f"{client.url} would ignore --seed", "start it with --enable-deterministic-inference"
        )
    name = settings.model or ""
    model = info.find(name)
    if not model and info.models and (strict or not info.engine.checks_model_name):
        raise SettingsError.with_remedy(
            f"{client.url} offers {info.names}, not {name}",
            "every --server must offer the model that --model names",
        )
    return ServerInfo(info.engine, [model or ModelInfo(name)])
