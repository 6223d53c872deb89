"""The `backfill` command, which does chosen documents again."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from pagemill.core.errors import SettingsError
from pagemill.settings.choices import BackfillChoice
from pagemill.settings.loading import validated
from pagemill.settings.model import ModelSettings
from pagemill_cli.commands.jobs import THIS_RUN
from pagemill_cli.options import Destination, Json, Panel, with_options
from pagemill_cli.terminal import print_json, say, say_pairs

WHICH = Panel("Which documents", BackfillChoice, without=["key_list"])
TRIAL = Panel(
    "Other model settings, for a trial on a --sample",
    ModelSettings,
    without=["profile", *THIS_RUN.fields],
)


@with_options(WHICH, THIS_RUN, TRIAL)
def backfill(
    destination: Destination,
    keys: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Only the keys in this file.", rich_help_panel=WHICH.title
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say how much it is, and what it would cost.")
    ] = False,
    hourly_price: Annotated[
        float | None, typer.Option(min=0, help="For --dry-run. Default: the job's.")
    ] = None,
    into: Annotated[
        str | None,
        typer.Option(
            metavar="OTHER_DEST",
            help="Write the trial here. Default: below DEST/_pagemill/trials.",
            rich_help_panel=TRIAL.title,
        ),
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Do chosen documents again. Old results stay until their replacements are whole.

    If it is interrupted, the same command resumes it. With --sample and other model settings it is
    a trial, which compares them with the job's and leaves the job as it is.

    Example: pagemill backfill out --outdated --since 2026-01-01 --dry-run
    """
    from pagemill.source.listing import read_keys
    from pagemill_cli.running import run_and_exit
    from pagemill_cli.trial import run_trial
    from tasks import backfill as backfilling
    from tasks.runtime.request import RunRequest
    from tasks.runtime.workspace import Workspace

    given = WHICH.take(options)
    with Workspace() as workspace:
        job = workspace.job(destination)
        if keys:
            given["key_list"] = read_keys(keys, job.settings.source)
            if not given["key_list"]:
                raise SettingsError(f"--keys {keys} names no keys")
        choice = validated(BackfillChoice, given)
        if into or TRIAL.take(options):
            if dry_run:
                raise SettingsError(
                    "--dry-run estimates from the job's own model, so it cannot estimate a trial. "
                    "Leave it out: --sample bounds what a trial costs."
                )
            changes = TRIAL.take(options) | THIS_RUN.take(options)
            run_trial(workspace, job, choice, changes, into, as_json)
        if not dry_run:
            backfilling.check(choice)
            run_and_exit(
                RunRequest("backfill", destination, THIS_RUN.take(options), choice=choice), as_json
            )
        estimate = backfilling.estimate(workspace.database, job, choice, hourly_price)
    if as_json:
        print_json(asdict(estimate))
    else:
        say("This backfill would redo:", "bold")
        say_pairs(estimate.lines())
