"""What every command that does work shares: start the run, show it, sum it up."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NoReturn

import typer

from flows.launch import launch, run_untracked
from pagemill.core.environment import Environment
from pagemill.core.types import Json
from pagemill.kinds import traits_of
from pagemill.runs.deadlines import Deadlines
from pagemill.runs.outcome import Outcome
from pagemill.runs.stopping import StopReason
from pagemill.runs.summary import command, count_lines, counted, duration, plural, tally, verdict
from pagemill.settings.loading import overridden, validated
from pagemill.settings.overrides import Overrides
from pagemill.storage.job_stores import absolute, open_stores
from pagemill_cli import STARTED
from pagemill_cli.failure_list import say_failures
from pagemill_cli.progress import ProgressDisplay
from pagemill_cli.terminal import print_json, say, say_error, say_pairs
from tasks.runtime import failed_start
from tasks.runtime.interruptible import unless_stopped
from tasks.runtime.request import RunControl, RunRequest
from tasks.runtime.workspace import USUAL_PATIENCE, Workspace

_STYLES = {0: "bold green", 3: "bold yellow", 4: "bold yellow"}


def run_and_exit(
    request: RunRequest, as_json: bool, sequel: Callable[[Outcome], Json] = lambda outcome: {}
) -> NoReturn:
    """Do the run, print its summary, and exit with its code.

    `sequel` may print more after the summary, and returns what to add to `--json`.
    """
    control, environment = RunControl(STARTED), Environment()
    with control.stop.on_signals(), Workspace(environment) as workspace:
        if isinstance(request.job, str):
            # The job's patience cannot be read while the ledger is away. A worker waits for the
            # default time, since nothing would start it again.
            usual = USUAL_PATIENCE if request.purpose == "worker" else None
            limits = validated(Overrides, request.overrides)
            ends = control.started + (limits.time_budget or math.inf)
            deadlines = Deadlines(control.stop, control.started, ends)
            workspace.open_for_run(deadlines, limits.patience or usual)
            settings = overridden(workspace.job(request.job).settings, request.overrides)
            request = replace(request, job=settings.destination)
        else:
            # A mistyped path should not have to wait for the services to start.
            settings = absolute(request.job)
            deadlines = control.deadlines(settings)
            with failed_start.recorded(workspace, request):
                unless_stopped(partial(open_stores, settings, environment), deadlines)
        with ProgressDisplay(traits_of(settings.kind).units) as display:
            control.show = display.show
            if request.purpose == "worker":
                outcome = run_untracked(workspace, request, control)
            else:
                outcome = launch(workspace, request, settings, control)
        _say_summary(outcome, _links(outcome, workspace), stderr=as_json)
        if outcome.error:
            say_error(outcome.error)
        more = sequel(outcome)
        if as_json:
            print_json(outcome.as_json() | more)
        workspace.services.seconds_to_leave = control.deadlines(settings).exit_by - time.monotonic()
    raise typer.Exit(outcome.exit_code)


def _links(outcome: Outcome, workspace: Workspace) -> dict[str, str]:
    """Return the run's links, noting when their local server stops with this command."""
    stops = any(
        s.name == "prefect" and s.running and not s.kept for s in workspace.services.status()
    )
    note = " (after `pagemill up`)" if stops else ""
    return {name.capitalize(): url + note for name, url in outcome.links.items()}


def _say_summary(outcome: Outcome, links: dict[str, str], *, stderr: bool) -> None:
    stats, destination = outcome.stats, outcome.settings.destination
    style = _STYLES.get(outcome.exit_code, "bold red")
    say(f"{verdict(outcome)} ({duration(outcome.seconds)})", style, stderr=stderr)
    did = {
        plural(stats.pages_done, "page"): stats.pages_done,
        plural(stats.chunks_done, "chunk"): stats.chunks_done,
        "of them reused": stats.attempts["reused"],
        f"{plural(stats.documents_written, 'document')} written": stats.documents_written,
        "left to settle": stats.documents_unsettled,
    }
    lines = count_lines(outcome.counts) | {"This run": tally(did).replace("none", "nothing new")}
    if stats.tokens:
        rate = stats.completion_tokens / max(stats.busy_seconds, 0.001)
        lines["Tokens"] = (
            f"{stats.prompt_tokens:,} prompt, {stats.completion_tokens:,} reply "
            f"({rate:,.0f} tokens/s), {stats.wasted_tokens:,} wasted"
        )
    if stats.pages_asked_again:
        share = stats.asked_again_tokens / max(stats.tokens, 1)
        pages = counted(stats.pages_asked_again, "doubtful page")
        lines["Asked again"] = f"{pages}, for {share:.0%} of the tokens"
    lines |= stats.left_out_lines()
    say_pairs(lines | {"Results": destination} | links, stderr=stderr)
    if failures := [group for group in outcome.failures if group.count]:
        say_failures(failures, destination, stderr=stderr)
    elif outcome.counts.documents.skipped and not (outcome.counts.documents.done or outcome.error):
        say(f"To see why files were skipped: {command('failures', destination)}", stderr=stderr)
    if outcome.counts.pages.doubtful:
        say(f"To see which pages may be wrong: {command('doubts', destination)}", stderr=stderr)
    if outcome.ending == "stopped":
        again = "Run the job" if outcome.stopped_by is StopReason.CHOICE_DONE else "Run it again"
        say(f"{again} to go on.", stderr=stderr)
    elif outcome.ending == "planned":
        say(f"Start any number of: {command('worker', destination)}", stderr=stderr)
