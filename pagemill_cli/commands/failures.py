"""The `failures`, `retry` and `dismiss` commands."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from pagemill.settings.choices import FailureChoice
from pagemill.settings.loading import validated
from pagemill_cli.commands.jobs import THIS_RUN
from pagemill_cli.options import Destination, Json, Panel, with_options
from pagemill_cli.terminal import print_json, say

WHICH_FAILURES = Panel("Which failures", FailureChoice)


@with_options(WHICH_FAILURES)
def failures(
    destination: Destination,
    examples: Annotated[int, typer.Option(min=0, help="How many to show of each cause.")] = 10,
    as_json: Json = False,
    **options: Any,
) -> None:
    """List what failed or was skipped, by cause. DEST/_pagemill/failures.jsonl has every failure.

    Example: pagemill failures out --cause password
    """
    from db import failures
    from pagemill.runs.summary import plural
    from pagemill_cli.failure_list import say_failures, say_groups
    from tasks.runtime.workspace import Workspace

    choice = validated(FailureChoice, WHICH_FAILURES.take(options))
    with Workspace() as workspace:
        job = workspace.job(destination)
        failed = workspace.database.run(failures.groups, job.id, choice, examples)
        skipped = workspace.database.run(failures.groups, job.id, choice, examples, skipped=True)
    if as_json:
        print_json({"failures": [*map(asdict, failed)], "skipped": [*map(asdict, skipped)]})
        return
    count = sum(group.count for group in failed)
    say(f"{job.name} has {count or 'no'} {plural(count, 'failure')}.")
    say_failures(failed, job.settings.destination)
    say_groups(skipped, "skipped")


@with_options(WHICH_FAILURES, THIS_RUN)
def retry(destination: Destination, as_json: Json = False, **options: Any) -> None:
    """Give failures fresh attempts, and run them. Dismissed ones need --cause or --key.

    Example: pagemill retry out --cause loop
    """
    from pagemill_cli.running import run_and_exit
    from tasks.runtime.request import RunRequest

    choice = validated(FailureChoice, WHICH_FAILURES.take(options))
    run_and_exit(RunRequest("retry", destination, THIS_RUN.take(options), choice=choice), as_json)


@with_options(WHICH_FAILURES)
def dismiss(destination: Destination, as_json: Json = False, **options: Any) -> None:
    """Accept failures, so that they no longer make runs exit with 3.

    Example: pagemill dismiss out --key 'drafts/*'
    """
    from db import counts, failures
    from pagemill.runs.outcome import job_json
    from pagemill.runs.summary import counted
    from tasks.runtime.workspace import Workspace

    choice = validated(FailureChoice, WHICH_FAILURES.take(options))
    with Workspace() as workspace:
        job = workspace.job(destination)
        dismissed = workspace.database.run(failures.dismiss, job.id, choice)
        after = workspace.database.run(counts.read, job.id)
    if as_json:
        print_json({"dismissed": dismissed} | job_json(job.settings, job.recipe, after))
    else:
        left = "Others are left." if after.has_failures else "None is left."
        say(f"Dismissed {counted(dismissed, 'failure')}. {left}")
