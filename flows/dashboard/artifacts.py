"""The few calls to Prefect that dashboards need."""

from collections.abc import Collection
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from pagemill.core.batches import batched

FORMS = {f"pagemill-{action}": action for action in ("retry", "dismiss", "backfill")}
PAGE_SIZE = 200

_ui_urls: dict[str, str] = {}
"""By the API's URL."""


@dataclass(frozen=True)
class Artifact:
    id: str
    description: str | None
    url: str


async def ui_url() -> str:
    """The root of Prefect's current UI. A server that has two serves the older at its own root."""
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    root, api = str(settings.ui_url).rstrip("/"), str(settings.api.url).rstrip("/")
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

    settings = get_current_settings()
    return str(settings.api.url).startswith(settings.cloud.api_url)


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


async def create(key: str, markdown: str) -> Artifact:
    """Create an artifact outside any flow run, so that deleting old runs leaves it alone."""
    await _call("POST", "/artifacts/", {"key": key, "type": "markdown", "data": markdown})
    return (await find([key]))[key]


async def update(artifact: Artifact, description: str, markdown: str) -> bool:
    """Replace an artifact's content. Returns False if it has been deleted."""
    from httpx import HTTPStatusError

    try:
        changes = {"description": description, "data": markdown}
        await _call("PATCH", f"/artifacts/{artifact.id}", changes)
    except HTTPStatusError as error:
        if error.response.status_code == HTTPStatus.NOT_FOUND:
            return False
        raise
    return True


async def forms(destination: str) -> dict[str, str]:
    """Links to the run forms of the job's deployments, by action."""
    flows = await _call("POST", "/flows/filter", {"flows": {"name": {"any_": list(FORMS)}}})
    actions = {flow["id"]: FORMS[flow["name"]] for flow in flows}
    found: dict[str, str] = {}
    offset, more = 0, bool(actions)
    while more:
        chosen = {"flows": {"id": {"any_": list(actions)}}, "offset": offset, "limit": PAGE_SIZE}
        rows = await _call("POST", "/deployments/filter", chosen)
        for row in rows:
            if row["parameters"].get("destination") == destination:
                url = f"{await ui_url()}/deployments/deployment/{row['id']}/run"
                found[actions[row["flow_id"]]] = url
        offset, more = offset + PAGE_SIZE, len(rows) == PAGE_SIZE
    return {action: found[action] for action in FORMS.values() if action in found}


async def _call(method: Any, path: Any, body: dict[str, Any] | None = None) -> Any:
    """Call the API directly. The client's methods would send each page again, as an event."""
    from prefect.context import AsyncClientContext

    async with AsyncClientContext.get_or_create() as context:
        response = await context.client.request(method, path, json=body)
    return response.json() if response.content else None
