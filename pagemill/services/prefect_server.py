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
from uvicorn.importer import ImportFromStringError, import_from_string

from pagemill.services.files import read_record, write_record
from pagemill.services.prefect import DATABASE_FILE, PAGES_VARIABLE
from pagemill.services.prefect_app import (
    OwnPages,
    RepeatWhenBusy,
    SameOriginOnly,
    link_from_sidebar,
)

SHUTDOWN_SECONDS = 20
STALL_SECONDS = 2
PREPARED_BY = Path("database.json")
"""Names the version of Prefect that last migrated the database and registered its block types."""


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
    try:
        topics = import_from_string("prefect.server.utilities.messaging.memory:METRICS")
    except ImportFromStringError:  # It is an internal of Prefect's, so a release may move it.
        return await asyncio.sleep(STALL_SECONDS)
    began = progressed = time.monotonic()
    last_consumed = 0
    while (now := time.monotonic()) < min(began + SHUTDOWN_SECONDS, progressed + STALL_SECONDS):
        consumed = sum(counts["consumed"] for counts in topics.values())
        if consumed >= sum(counts["published"] for counts in topics.values()):
            break
        if consumed > last_consumed:
            last_consumed, progressed = consumed, now
        await asyncio.sleep(0.02)
    return None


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
    link_from_sidebar(Path("ui/v2/index.html"))
    folder, auth = Path(os.environ[PAGES_VARIABLE]), os.environ["PREFECT_SERVER_API_AUTH_STRING"]
    config = uvicorn.Config(
        SameOriginOnly(OwnPages(RepeatWhenBusy(app), folder, auth)),
        lifespan="on",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    PrefectServer(config).run([socket.socket(fileno=descriptor) for descriptor in descriptors])


if __name__ == "__main__":
    serve([int(argument) for argument in sys.argv[1:]])
