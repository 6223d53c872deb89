"""The runner as one of the local services."""

import hashlib
import os
from pathlib import Path

from flows.server import ledger_tag
from pagemill.core.import_path import python_module
from pagemill.services.files import read_record, write_record
from tasks.runtime.workspace import Workspace

NAME = "runner"


def keep_runner(workspace: Workspace) -> bool:
    """Keep it until `down`, with this process's environment. Returns whether it was started now.

    `use_prefect` must have been called.
    """
    was_running = _folder(workspace) is not None
    files = {
        name: str(Path(value).expanduser().absolute())
        for name, value in os.environ.items()
        if name.startswith("AWS_") and name.endswith(("_FILE", "_BUNDLE")) and value
    }
    variables = files | {
        "PAGEMILL_HOME": str(workspace.environment.home),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
    }
    workspace.services.keep_process(NAME, python_module("flows.runner"), variables)
    if not was_running and (folder := _folder(workspace)):
        write_record(folder / "serves.json", _served(workspace))
    return not was_running


def serves(workspace: Workspace) -> bool | None:
    """Whether this machine's runner has our ledger and Prefect server. None if none is running."""
    folder = _folder(workspace)
    return read_record(folder / "serves.json") == _served(workspace) if folder else None


def _served(workspace: Workspace) -> dict[str, str]:
    # A hash, since a URL can hold a password.
    server = hashlib.sha256(os.environ["PREFECT_API_URL"].rstrip("/").encode()).hexdigest()
    return {"ledger": ledger_tag(workspace), "server": server}


def _folder(workspace: Workspace) -> Path | None:
    """Return the runner's service folder, or None unless it is running."""
    running = (s for s in workspace.services.status() if s.name == NAME and s.running)
    return next((service.log.parent for service in running), None)
