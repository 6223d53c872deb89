"""The `deploy` command, which puts jobs on Prefect or takes them off."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from pagemill_cli.options import Json
from pagemill_cli.terminal import print_json, say, say_pairs

if TYPE_CHECKING:
    from flows.deploy.registry import Deployed
    from tasks.runtime.workspace import Workspace

_NO_RUNNER = {
    None: "Nothing on this machine will run it until you run: pagemill up",
    False: "Nothing on this machine will run it: `pagemill up` was started with another ledger or "
    "Prefect server. Check PAGEMILL_DATABASE_URL and PREFECT_API_URL.",
}


def deploy(
    job_files: Annotated[
        list[Path], typer.Argument(metavar="JOB.toml...", help="The jobs' settings.")
    ],
    remove: Annotated[
        bool,
        typer.Option("--remove", help="Take the jobs off Prefect. A job's name will do too."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Put jobs on Prefect, to run on their schedules or from its UI. It is safe to repeat.

    `pagemill up` is what runs them.

    Example: pagemill deploy archive.toml
    """
    import asyncio

    from flows.server import use_prefect
    from tasks.runtime.workspace import Workspace

    with Workspace() as workspace:
        is_local = use_prefect(workspace) is not None
        asyncio.run((_remove if remove else _deploy)(workspace, is_local, job_files, as_json))


async def _deploy(workspace: "Workspace", is_local: bool, paths: list[Path], as_json: bool) -> None:
    from flows.api import prefect_client
    from flows.dashboard import refresh_dashboards
    from flows.deploy.job_file import read_job_files
    from flows.deploy.registry import Registry
    from flows.runner.service import serves

    jobs = read_job_files(paths)
    workspace.open_ledger()
    if is_local:
        workspace.services.prefect()
    async with prefect_client() as client:
        deployed = await Registry(client, workspace).deploy(jobs)
        overview = await refresh_dashboards(workspace.database)
    warnings = [
        f"{job.name}: {text}" for job in jobs for text in job.warnings(workspace.environment)
    ]
    if not (served := serves(workspace)):
        warnings.append(_NO_RUNNER[served])
    if as_json:
        jobs_json = list(map(asdict, deployed))
        print_json({"deployed": jobs_json, "runner": bool(served), "warnings": warnings})
    else:
        for job in deployed:
            _say_deployed(job, overview)
    for warning in warnings:
        say(f"warning: {warning}", "bold yellow", stderr=True)


def _say_deployed(job: "Deployed", overview: str) -> None:
    say(f"{job.name}: {job.change}", "bold green")
    when = {"Schedule": "none; start it from the UI"}
    if job.schedule:
        when["Schedule"] = f"{job.schedule} ({job.timezone})"
    if job.paused:
        when["Next run"] = "none: the schedule stays paused until you resume it in the UI"
    elif job.next_run:
        due = datetime.fromisoformat(job.next_run).astimezone(ZoneInfo(job.timezone or "UTC"))
        when["Next run"] = f"{due:%a %Y-%m-%d %H:%M %Z}"
    say_pairs(when | {"Deployment": job.url, "Dashboard": job.dashboard, "All jobs": overview})


async def _remove(workspace: "Workspace", is_local: bool, paths: list[Path], as_json: bool) -> None:
    from flows.api import prefect_client
    from flows.dashboard import refresh_dashboards
    from flows.deploy.registry import Registry
    from pagemill.settings.loading import read_job_file
    from pagemill.storage.job_stores import absolute

    are_files = {
        path: path.is_file() or path.suffix == ".toml" or len(path.parts) > 1 for path in paths
    }
    names = [
        absolute(read_job_file(path)).job_name if is_file else str(path)
        for path, is_file in are_files.items()
    ]
    if is_local:
        workspace.services.prefect()
    async with prefect_client() as client:
        found = {name: await Registry(client, workspace).remove(name) for name in names}
        if any(found.values()) and workspace.has_ledger:
            await refresh_dashboards(workspace.database)
    if as_json:
        removed = [name for name in found if found[name]]
        print_json({"removed": removed, "not_deployed": sorted(found.keys() - removed)})
        return
    for name, was_deployed in found.items():
        say(f"{name}: {'removed; its results stay' if was_deployed else 'was not deployed'}")
