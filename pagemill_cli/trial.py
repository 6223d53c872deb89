"""Running a backfill's trial, and printing how it compares with its job."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

from db.jobs import Job
from pagemill.core.types import Json
from pagemill.reading import Results
from pagemill.reports.scoring.trial import compare
from pagemill.runs.outcome import Outcome
from pagemill.runs.summary import command
from pagemill.settings.choices import BackfillChoice
from pagemill.storage import Access
from pagemill_cli.running import run_and_exit
from pagemill_cli.terminal import say, say_pairs
from tasks import trial
from tasks.runtime.request import RunRequest
from tasks.runtime.workspace import Workspace


def run_trial(
    workspace: Workspace,
    job: Job,
    choice: BackfillChoice,
    changes: Mapping[str, Any],
    into: str | None,
    as_json: bool,
) -> NoReturn:
    own = job.settings
    access = Access(own.destination_profile, own.destination_role, own.destination_endpoint)

    def report(outcome: Outcome) -> Json:
        if outcome.error:
            return {}
        place = outcome.settings.destination
        read = (Results(dest, access, with_originals=False) for dest in (place, own.destination))
        comparison = compare(*read)
        _say(comparison, place, own.destination, stderr=as_json)
        return {"trial": {"destination": place, **comparison}}

    with TemporaryDirectory(prefix="pagemill-") as folder:
        keys = Path(folder, "keys.txt")
        settings = trial.settings_for(workspace.database, job, choice, changes, into, keys)
        run_and_exit(RunRequest("run", settings), as_json, report)


def _say(comparison: Json, trial_place: str, job_place: str, *, stderr: bool) -> None:
    def side(figures: Json) -> str:
        confidence = figures["confidence"]
        return (
            f"{figures['model'] or 'the built-in reader'}: {figures['failed']:,} failed, "
            f"{figures['doubtful']:,} doubtful"
            + ("" if confidence is None else f", mean confidence {confidence:.3f}")
        )

    say(
        f"\nThe job is unchanged. On the {comparison['shared']:,} that both have:",
        "bold",
        stderr=stderr,
    )
    lines = {"Job": side(comparison["job"]), "Trial": side(comparison["trial"])}
    if comparison["difference"] is not None:
        lines["Differing"] = f"{comparison['difference']:.2%} of the characters"
    if comparison["most_different"]:
        lines["Most in"] = "; ".join(comparison["most_different"])
    lines["To look"] = command("review", trial_place)
    lines["To score"] = command("score", trial_place, "--against", job_place, "--truth", "TRUTH")
    say_pairs(lines, stderr=stderr)
