"""`status`."""

from typing import Annotated

import typer

from pagemill_cli.options import Json
from pagemill_cli.terminal import print_json, say, say_pairs


def status(
    destination: Annotated[
        str | None, typer.Argument(metavar="[DEST]", help="Default: every job in the ledger.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show how far a job is.

    Example: pagemill status s3://corpus/text
    """
    from db import counts, jobs
    from pagemill.runs.outcome import job_json
    from pagemill.runs.summary import count_lines
    from tasks.workspace import Workspace

    with Workspace() as workspace:
        database = workspace.database
        chosen = [workspace.job(destination)] if destination else database.run(jobs.every)
        found = [(job, database.run(counts.read, job.id)) for job in chosen]
    if as_json:
        values = [job_json(job.settings, job.recipe, counted) for job, counted in found]
        print_json(values[0] if destination else {"jobs": values})
        return
    for job, counted in found:
        say(job.name, "bold")
        say_pairs(count_lines(counted) | {"Results": job.settings.destination})
