"""The `doctor` command, which checks a machine and a job."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pagemill.settings.loading import read_job_file
from pagemill_cli.options import Json
from pagemill_cli.terminal import print_json, say

_MARKS = {True: ("ok  ", ""), None: ("note", "yellow"), False: ("FAIL", "bold red")}


def doctor(
    job: Annotated[
        str | None,
        typer.Argument(
            metavar="[JOB.toml|DEST]", help="Also check this job's storage and engines."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the database, Prefect, storage rights, GPUs and engine, and say how to mend them.

    Example: pagemill doctor archive.toml
    """
    from tasks.doctor import examine
    from tasks.runtime.workspace import Workspace

    checks, settings = [], None
    with Workspace() as workspace:
        if job and (job.endswith(".toml") or Path(job).is_file()):
            settings = read_job_file(Path(job))
        elif job:
            settings = workspace.job(job).settings
        for check in examine(workspace, settings):
            checks.append(check)
            mark, style = _MARKS[check.ok]
            say(f"{mark}  {check.name}: {check.detail}", style, stderr=as_json)
            if check.remedy and not check.ok:
                say(f"      {check.remedy}", stderr=as_json)
    healthy = all(check.ok is not False for check in checks)
    if as_json:
        print_json({"ok": healthy, "checks": [asdict(check) for check in checks]})
    raise typer.Exit(0 if healthy else 1)
