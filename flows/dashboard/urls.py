"""The addresses of pages in Prefect's UI."""

from flows.dashboard.rest import api_url, call, deployments, flow_names, is_cloud

FORMS = {f"pagemill-{action}": action for action in ("run", "retry", "dismiss", "backfill")}

_ui_urls: dict[str, str] = {}
"""By the API's URL."""


async def ui_url() -> str:
    """The root of Prefect's current UI. A server that has two serves the older at its own root."""
    from prefect.settings import get_current_settings

    root, api = str(get_current_settings().ui_url).rstrip("/"), api_url()
    if is_cloud() or root.endswith("/v2"):
        return root
    if api not in _ui_urls:
        from httpx import HTTPStatusError

        try:
            offered = await call("GET", f"{api.removesuffix('/api')}/ui-settings")
        except (HTTPStatusError, ValueError):  # This address serves no UI.
            offered = None
        has_two = isinstance(offered, dict) and str(offered.get("v2_base_url")).endswith("/v2")
        _ui_urls[api] = f"{root}/v2" if has_two else root
    return _ui_urls[api]


async def key_url(key: str) -> str:
    """The page that lists a key's artifacts. It outlasts each of them, but takes one more click."""
    return f"{await ui_url()}/artifacts/key/{key}"


async def forms(destination: str) -> dict[str, str]:
    """Links to the run forms of the job's deployments, by action."""
    flows, found = await flow_names(FORMS), {}
    for row in await deployments(flows):
        parameters = row["parameters"].get("job") or row["parameters"]
        if parameters.get("destination") == destination:
            url = f"{await ui_url()}/deployments/deployment/{row['id']}/run"
            found[FORMS[flows[row["flow_id"]]]] = url
    return {action: found[action] for action in FORMS.values() if action in found}
