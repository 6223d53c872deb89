"""Secrets that a deployed run takes from Prefect's Secret blocks."""

import json
import os
from collections.abc import Mapping

from prefect.exceptions import ObjectNotFound
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from flows.api import prefect_client
from pagemill.core.errors import OutageError, SettingsError

PATIENCE_SECONDS = 600


@retry(
    retry=retry_if_exception_type(OutageError),
    wait=wait_fixed(5),
    stop=stop_after_delay(PATIENCE_SECONDS),
    reraise=True,
)
async def load_secrets(blocks: Mapping[str, str]) -> None:
    """Put the blocks' values into this process's environment, waiting out an outage."""
    os.environ.update(await read_secrets(blocks))


async def read_secrets(blocks: Mapping[str, str]) -> dict[str, str]:
    """Return each variable's value, given the name of its block."""
    return {variable: await _read(variable, block) for variable, block in blocks.items()}


async def _read(variable: str, block: str) -> str:
    async with prefect_client() as client:
        try:
            value = (await client.read_block_document_by_name(block, "secret")).data["value"]
        except ObjectNotFound:
            raise SettingsError(
                f"Prefect has no Secret block of the name that the job gives for {variable}. "
                "Create it under Blocks in Prefect's UI."
            ) from None
    return value if isinstance(value, str) else json.dumps(value)
