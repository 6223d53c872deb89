"""`retry` and `dismiss`."""

from typing import Any

from pagemill.settings.choices import FailureChoice
from pagemill.settings.loading import validated
from pagemill_cli.commands.worker import THIS_RUN
from pagemill_cli.options import Destination, Json, Panel, with_options
from pagemill_cli.terminal import print_json, say

WHICH_FAILURES = Panel("Which failures", FailureChoice)


@with_options(WHICH_FAILURES, THIS_RUN)
def retry(destination: Destination, as_json: Json = False, **options: Any) -> None:
    """Give failures fresh attempts, and run them. Dismissed ones need --cause or --key.

    Example: pagemill retry out --cause loop
    """
    from pagemill_cli.running import run_order
    from tasks.runtime.request import RunRequest

    choice = validated(FailureChoice, WHICH_FAILURES.take(options))
    run_order(RunRequest("retry", destination, THIS_RUN.take(options), choice=choice), as_json)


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
