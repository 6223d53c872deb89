"""Finding, making and changing Prefect's artifacts."""

from collections.abc import Collection
from dataclasses import dataclass
from http import HTTPStatus

from flows.dashboard.rest import PAGE_SIZE, call, is_cloud
from flows.dashboard.urls import key_url, ui_url
from pagemill.core.batches import batched
from pagemill.core.types import Json


@dataclass(frozen=True)
class Artifact:
    id: str
    description: str | None
    url: str


async def find(keys: Collection[str]) -> dict[str, Artifact]:
    """Return the artifacts with these keys. Of two with one key, it returns the older."""
    found: dict[str, Artifact] = {}
    for some in batched(keys, PAGE_SIZE // 2):
        chosen = {"artifacts": {"key": {"any_": some}}, "sort": "CREATED_DESC"}
        for row in await call("POST", "/artifacts/filter", chosen):
            direct = f"{await ui_url()}/artifacts/artifact/{row['id']}"
            # Prefect Cloud deletes an artifact some days after its creation, updated or not.
            url = await key_url(row["key"]) if is_cloud() else direct
            found[row["key"]] = Artifact(row["id"], row["description"], url)
    return found


async def attach_link(flow_run: str, title: str, url: str) -> None:
    """Put a link among a flow run's artifacts."""
    link = f"[{title}]({url})"
    body = {"type": "markdown", "data": link, "description": link, "flow_run_id": flow_run}
    await call("POST", "/artifacts/", body)


async def create(key: str, kind: str, placeholder: str) -> Artifact:
    """Create an artifact outside any flow run, so that deleting old runs leaves it alone."""
    data = placeholder if kind == "markdown" else []
    await call("POST", "/artifacts/", {"key": key, "type": kind, "data": data})
    return (await find([key]))[key]


async def update(artifact: Artifact, description: str, data: str | list[Json]) -> bool:
    """Replace an artifact's content. Returns False if it has been deleted."""
    from httpx import HTTPStatusError

    try:
        changes = {"description": description, "data": data}
        await call("PATCH", f"/artifacts/{artifact.id}", changes)
    except HTTPStatusError as error:
        if error.response.status_code == HTTPStatus.NOT_FOUND:
            return False
        raise
    return True


async def delete(artifact: Artifact) -> None:
    await call("DELETE", f"/artifacts/{artifact.id}")
