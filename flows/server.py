"""Pointing this process at a Prefect server. It must come before Prefect is imported."""

import os

from pagemill.services import PrefectAccess, prefect_client_environment
from tasks.runtime.workspace import Workspace

RUNNER_TAG, POOL_TAG = "pagemill", "pagemill-worker"
"""Each deployment has one of these, by who starts its runs."""

_QUIET = {
    # Our own messages reach the terminal through our handler, and Prefect's belong in its UI.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW": "ignore",
    "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
}


def use_prefect(workspace: Workspace) -> PrefectAccess | None:
    """Use the server in PREFECT_API_URL, or else launch the local one and return its address."""
    for name, value in (prefect_client_environment(workspace.environment.home) | _QUIET).items():
        os.environ.setdefault(name, value)
    local = workspace.services.prefect_address()
    # Someone who has copied the local server's address still means the local server.
    named = os.environ.get("PREFECT_API_URL")
    if named and not (local and named.rstrip("/") == local.api_url):
        return None
    access = workspace.services.start_prefect()
    os.environ.pop("PREFECT_API_KEY", None)
    os.environ.update(access.environment())
    return access


def ledger_tag(workspace: Workspace) -> str:
    """Return the tag of this ledger's deployments and runs, as ledgers may share a server."""
    return tag_of_ledger(workspace.ledger_id)


def tag_of_ledger(ledger_id: str) -> str:
    return f"ledger-{ledger_id[:8]}"
