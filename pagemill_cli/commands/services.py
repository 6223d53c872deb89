"""The `up`, `down` and `migrate` commands."""

from pathlib import Path
from typing import Annotated

import typer

from pagemill.core.errors import SettingsError
from pagemill_cli.options import Json
from pagemill_cli.terminal import print_json, say, say_pairs


def up(
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST", help="Also listen on this address, for other machines."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Keep the ledger, Prefect and the runner of deployed jobs going, until `down`.

    Deployed jobs run with the environment that this command has.

    Example: pagemill up
    """
    import os

    from flows.runner.service import keep_runner, serves
    from flows.server import use_prefect
    from pagemill.services.pages import ALL_JOBS
    from tasks.runtime.workspace import Workspace

    with Workspace() as workspace:
        worker_file = workspace.services.listen(listen) if listen else None
        local = use_prefect(workspace)
        workspace.open_ledger()
        if local:
            workspace.services.prefect()
        else:
            _check_prefect()
        if serves(workspace) is False:
            raise SettingsError(
                "pagemill is already up here, with another ledger or Prefect server. "
                "Run `pagemill down` first, or choose another PAGEMILL_HOME."
            )
        workspace.services.keep()
        is_fresh = keep_runner(workspace)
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
        jobs = {"All jobs": local.ui_url + ALL_JOBS} if local else {}
        labels = zip(("API", "UI", "Log in with", "For workers"), shown.values(), strict=True)
        say_pairs({label: str(value) for label, value in labels if value} | jobs)
        if not is_fresh:
            say("It was up already. To give it a new environment, run `pagemill down` first.")


def _check_prefect() -> None:
    import asyncio

    from flows.api import prefect_client

    async def ask() -> None:
        async with prefect_client() as client:
            await client.read_flows(limit=1)

    asyncio.run(ask())


def down(as_json: Json = False) -> None:
    """Stop what `up` started, once its runs have drained.

    A server that a command still uses goes when that command ends.

    Example: pagemill down
    """
    from pagemill.core.environment import Environment
    from pagemill.services import LocalServices

    with LocalServices(Environment().home) as services:
        stopped = services.down()
        in_use = [service.name for service in services.status() if service.running]
    if as_json:
        print_json({"stopped": stopped, "in_use": in_use})
        return
    if stopped or not in_use:
        say(f"Stopped {', '.join(stopped)}." if stopped else "Nothing was running.")
    if "runner" in stopped:
        say("No scheduled job runs here until `pagemill up`.")
    if in_use:
        say(f"Still in use by a command, and stopping when it ends: {', '.join(in_use)}.")


def migrate(
    restore: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="Instead, replace the embedded ledger with this backup.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Bring the ledger's schema up to this version of pagemill. Stop its workers first.

    The embedded ledger does this by itself, after a backup to PAGEMILL_HOME/backups.

    Example: pagemill migrate
    """
    from db import schema
    from tasks.runtime.workspace import Workspace

    with Workspace() as workspace:
        if restore:
            before = workspace.unchecked_database.run(schema.version)
            now = workspace.restore(restore)
        else:
            before, now = workspace.migrate(), schema.CURRENT_VERSION
    if as_json:
        print_json({"from": before, "to": now})
    elif restore:
        say(f"The ledger is now the one in {restore}, with schema {now}.")
    elif before == now:
        say(f"The ledger's schema is already current ({now}).")
    else:
        say(f"The ledger's schema went from {before or 'empty'} to {now}.")
