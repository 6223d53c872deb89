"""The local Prefect server's process. It runs in its own folder, on sockets that it inherits.

Prefect is loaded by name, as uvicorn loads any application, and only ever in this process.
"""

import asyncio
import gc
import os
import socket
import sys
import time
from importlib.metadata import version
from pathlib import Path

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from uvicorn.importer import import_from_string

from pagemill.services.files import read_record, write_record
from pagemill.services.prefect import DATABASE_FILE

SHUTDOWN_SECONDS = 20
STALL_SECONDS = 2
PREPARED_BY = Path("database.json")
"""Names the version of Prefect that last migrated the database and registered its block types."""


class SameOriginOnly:
    """Refuses requests that a page from another origin makes. CORS would only hide the reply."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            origin = headers.get("origin")
            if origin is not None and origin.partition("://")[2] != headers.get("host"):
                refusal = PlainTextResponse("Requests from other origins are refused.", 403)
                app = refusal if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send)


class PrefectServer(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            write_record(PREPARED_BY, {"prefect": version("prefect")})
        gc.freeze()
        gc.enable()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await _drain_events()
        await super().shutdown(sockets)


async def _drain_events() -> None:
    """Wait for Prefect's in-memory queues to empty, or its shutdown would drop task runs."""
    topics = import_from_string("prefect.server.utilities.messaging.memory:METRICS")
    began = progressed = time.monotonic()
    last_consumed = 0
    while (now := time.monotonic()) < min(began + SHUTDOWN_SECONDS, progressed + STALL_SECONDS):
        consumed = sum(counts["consumed"] for counts in topics.values())
        if consumed >= sum(counts["published"] for counts in topics.values()):
            return
        if consumed > last_consumed:
            last_consumed, progressed = consumed, now
        await asyncio.sleep(0.02)


def serve(descriptors: list[int]) -> None:
    gc.disable()  # A start makes a great many objects and little garbage.
    os.umask(0o077)
    if not Path(DATABASE_FILE).exists():
        PREPARED_BY.unlink(missing_ok=True)
    prepare = str(read_record(PREPARED_BY).get("prefect") != version("prefect"))
    os.environ.update(
        PREFECT_SERVER_DATABASE_MIGRATE_ON_START=prepare,
        PREFECT_SERVER_REGISTER_BLOCKS_ON_START=prepare,
        PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION="false",
    )
    app = import_from_string("prefect.server.api.server:create_app")()
    config = uvicorn.Config(
        SameOriginOnly(app),
        lifespan="on",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    PrefectServer(config).run([socket.socket(fileno=descriptor) for descriptor in descriptors])


if __name__ == "__main__":
    serve([int(argument) for argument in sys.argv[1:]])
