"""The few calls to Prefect that dashboards need."""

from collections.abc import Collection
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from pagemill.core.batches import batched
from pagemill.core.types import Json

FORMS = {f"pagemill-{action}": action for action in ("run", "retry", "dismiss", "backfill")}
PAGE_SIZE = 200

_ui_urls: dict[str, str] = {}
"""By the API's URL."""


@dataclass(frozen=True)
class Artifact:
    id: str
    description: str | None
    url: str


def api_url() -> str:
    from prefect.settings import get_current_settings

    return str(get_current_settings().api.url).rstrip("/")


async def ui_url() -> str:
    """The root of Prefect's current UI. A server that has two serves the older at its own root."""
    from prefect.settings import get_current_settings

    root, api = str(get_current_settings().ui_url).rstrip("/"), api_url()
    if _is_cloud() or root.endswith("/v2"):
        return root
    if api not in _ui_urls:
        from httpx import HTTPStatusError

        try:
            offered = await _call("GET", f"{api.removesuffix('/api')}/ui-settings")
        except (HTTPStatusError, ValueError):  # This address serves no UI.
            offered = None
        has_two = isinstance(offered, dict) and str(offered.get("v2_base_url")).endswith("/v2")
        _ui_urls[api] = f"{root}/v2" if has_two else root
    return _ui_urls[api]


async def key_url(key: str) -> str:
    """The page that lists a key's artifacts. It outlasts each of them, but takes one more click."""
    return f"{await ui_url()}/artifacts/key/{key}"


def _is_cloud() -> bool:
    from prefect.settings import get_current_settings

    return api_url().startswith(get_current_settings().cloud.api_url)


async def find(keys: Collection[str]) -> dict[str, Artifact]:
    """Return the artifacts with these keys. Of two with one key, it returns the older."""
    found: dict[str, Artifact] = {}
    for some in batched(keys, PAGE_SIZE // 2):
        chosen = {"artifacts": {"key": {"any_": some}}, "sort": "CREATED_DESC"}
        for row in await _call("POST", "/artifacts/filter", chosen):
            direct = f"{await ui_url()}/artifacts/artifact/{row['id']}"
            # Prefect Cloud deletes an artifact some days after its creation, updated or not.
            url = await key_url(row["key"]) if _is_cloud() else direct
            found[row["key"]] = Artifact(row["id"], row["description"], url)
    return found


async def attach_link(flow_run: str, title: str, url: str) -> None:
    """Put a link among a flow run's artifacts."""
    link = f"[{title}]({url})"
    body = {"type": "markdown", "data": link, "description": link, "flow_run_id": flow_run}
    await _call("POST", "/artifacts/", body)


async def create(key: str, kind: str, placeholder: str) -> Artifact:
    """Create an artifact outside any flow run, so that deleting old runs leaves it alone."""
    data = placeholder if kind == "markdown" else []
    await _call("POST", "/artifacts/", {"key": key, "type": kind, "data": data})
    return (await find([key]))[key]


async def update(artifact: Artifact, description: str, data: str | list[Json]) -> bool:
    """Replace an artifact's content. Returns False if it has been deleted."""
    from httpx import HTTPStatusError

    try:
        changes = {"description": description, "data": data}
        await _call("PATCH", f"/artifacts/{artifact.id}", changes)
    except HTTPStatusError as error:
        if error.response.status_code == HTTPStatus.NOT_FOUND:
            return False
        raise
    return True


async def delete(artifact: Artifact) -> None:
    await _call("DELETE", f"/artifacts/{artifact.id}")


async def forms(destination: str) -> dict[str, str]:
    """Links to the run forms of the job's deployments, by action."""
    flows, found = await flow_names(FORMS), {}
    for row in await deployments(flows):
        parameters = row["parameters"].get("job") or row["parameters"]
        if parameters.get("destination") == destination:
            url = f"{await ui_url()}/deployments/deployment/{row['id']}/run"
            found[FORMS[flows[row["flow_id"]]]] = url
    return {action: found[action] for action in FORMS.values() if action in found}


async def flow_names(names: Collection[str]) -> dict[str, str]:
    """Those of the flows that the server knows, by id."""
    rows = await _call("POST", "/flows/filter", {"flows": {"name": {"any_": list(names)}}})
    return {row["id"]: row["name"] for row in rows}


async def deployments(flow_ids: Collection[str], *tags: str) -> list[Json]:
    """The deployments of these flows that have all the tags."""
    chosen: Json = {"flows": {"id": {"any_": list(flow_ids)}}, "limit": PAGE_SIZE}
    if tags:
        chosen["deployments"] = {"tags": {"all_": list(tags)}}
    found: list[Json] = []
    has_more = bool(flow_ids)
    while has_more:
        rows = await _call("POST", "/deployments/filter", chosen | {"offset": len(found)})
        found, has_more = found + rows, len(rows) == PAGE_SIZE
    return found


async def _call(method: Any, path: Any, body: dict[str, Any] | None = None) -> Any:
    """Call the API directly. The client's methods would send each page again, as an event."""
    from prefect.context import AsyncClientContext

    async with AsyncClientContext.get_or_create() as context:
        response = await context.client.request(method, path, json=body)
    return response.json() if response.content else None
