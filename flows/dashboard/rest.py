"""Plain calls to Prefect's API. Prefect is imported only when one is made."""

from collections.abc import Collection
from typing import Any

from pagemill.core.types import Json

PAGE_SIZE = 200


def api_url() -> str:
    from prefect.settings import get_current_settings

    return str(get_current_settings().api.url).rstrip("/")


def is_cloud() -> bool:
    from prefect.settings import get_current_settings

    return api_url().startswith(get_current_settings().cloud.api_url)


async def call(method: Any, path: Any, body: dict[str, Any] | None = None) -> Any:
    """Call the API directly. The client's methods would send each page again, as an event."""
    from prefect.context import AsyncClientContext

    async with AsyncClientContext.get_or_create() as context:
        response = await context.client.request(method, path, json=body)
    return response.json() if response.content else None


async def flow_names(names: Collection[str]) -> dict[str, str]:
    """Those of the flows that the server knows, by id."""
    rows = await call("POST", "/flows/filter", {"flows": {"name": {"any_": list(names)}}})
    return {row["id"]: row["name"] for row in rows}


async def deployments(flow_ids: Collection[str], *tags: str) -> list[Json]:
    """The deployments of these flows that have all the tags."""
    chosen: Json = {"flows": {"id": {"any_": list(flow_ids)}}, "limit": PAGE_SIZE}
    if tags:
        chosen["deployments"] = {"tags": {"all_": list(tags)}}
    found: list[Json] = []
    has_more = bool(flow_ids)
    while has_more:
        rows = await call("POST", "/deployments/filter", chosen | {"offset": len(found)})
        found, has_more = found + rows, len(rows) == PAGE_SIZE
    return found
