"""`up`, `down` and `migrate`."""

from typing import Annotated

import typer

from pagemill_cli.options import Json
from pagemill_cli.terminal import print_json, say, say_pairs


def up(
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST", help="Also listen on this address, for other machines."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Start the local Postgres and Prefect, and keep them running until `down`.

    Example: pagemill up
    """
    import os

    from flows.server import use_prefect
    from tasks.workspace import Workspace

    with Workspace() as workspace:
        worker_file = workspace.services.listen(listen) if listen else None
        local = use_prefect(workspace)
        assert workspace.database
        if local:
            workspace.services.prefect()
        workspace.services.keep()
    shown = {
        "prefect_api_url": os.environ["PREFECT_API_URL"],
        "prefect_ui_url": local and local.ui_url,
        "prefect_auth": local and local.auth,
        "worker_environment": worker_file and str(worker_file),
    }
    if as_json:
        print_json(shown)
    else:
        say("pagemill is up.", "bold green")
        say_pairs({name: str(value) for name, value in shown.items() if value})


def down(as_json: Json = False) -> None:
    """Stop what `up` started. A server that a command still uses goes when that command ends.

    Example: pagemill down
    """
    from pagemill.environment import Environment
    from pagemill.services import LocalServices

    with LocalServices(Environment().home) as services:
        stopped = services.down()
        in_use = [service.name for service in services.status() if service.running]
    if as_json:
        print_json({"stopped": stopped, "in_use": in_use})
        return
    if stopped or not in_use:
        say(f"Stopped {', '.join(stopped)}." if stopped else "Nothing was running.")
    if in_use:
        say(f"Still in use by a command, and stopping when it ends: {', '.join(in_use)}.")


def migrate(as_json: Json = False) -> None:
    """Bring the ledger's schema up to this version of pagemill. Stop its workers first.

    Example: pagemill migrate
    """
    from db import schema
    from tasks.workspace import Workspace

    with Workspace() as workspace:
        before = workspace.unchecked_database.run(schema.migrate)
    now = schema.CURRENT_VERSION
    if as_json:
        print_json({"from": before, "to": now})
    elif before == now:
        say(f"The ledger's schema is already current ({now}).")
    else:
        say(f"The ledger's schema went from {before or 'empty'} to {now}.")
