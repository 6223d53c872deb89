"""Reading from Prefect which jobs are deployed, and when they are due."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from flows.dashboard import rest
from pagemill.core.errors import SettingsError
from pagemill.core.types import Json
from pagemill.reports.dashboard.snapshot import Deployment
from pagemill.runs.summary import duration
from pagemill.settings import JobSettings
from pagemill.settings.loading import validated
from pagemill.storage import normalize

TIMES_AHEAD = 20


async def read(ledger_tag: str) -> tuple[str, list[tuple[JobSettings, Deployment]]] | None:
    """Return the id of the jobs' flow, and the ledger's jobs that are deployed with it."""
    if not (flows := await rest.flow_names(["pagemill-run"])):
        return None
    by_job: dict[str, tuple[JobSettings, list[Json]]] = {}
    for row in await rest.deployments(flows, ledger_tag):
        try:
            job = validated(JobSettings, row["parameters"].get("job") or {})
            job = job.model_copy(update={"destination": normalize(job.destination)})
        except SettingsError:  # It was edited in the UI. Its run will say what is wrong.
            continue
        by_job.setdefault(job.destination, (job, []))[1].append(row)
    return next(iter(flows)), [(job, await describe(rows)) for job, rows in by_job.values()]


async def describe(deployments: Sequence[Json]) -> Deployment:
    """Sum up a job's deployments, as the API gives them. The UI can add schedules and copies."""
    entries = [(row, entry) for row in deployments for entry in row["schedules"]]
    active = [entry["schedule"] for row, entry in entries if entry["active"] and not row["paused"]]
    shown = active or [entry["schedule"] for _, entry in entries]
    due = {moment for schedule in active for moment in await due_times(schedule)}
    words = "; ".join(sorted(map(_in_words, shown)))
    return Deployment(words or None, bool(shown and not active), sorted(due)[:TIMES_AHEAD])


async def due_times(schedule: Json) -> list[datetime]:
    """The schedule's next times, by the code with which Prefect's scheduler finds them."""
    from prefect.server.schemas.schedules import CronSchedule, IntervalSchedule, RRuleSchedule

    kinds: dict[str, Any] = {"cron": CronSchedule, "interval": IntervalSchedule}
    kind = next((kinds[name] for name in kinds if name in schedule), RRuleSchedule)
    try:
        dates = await kind.model_validate(schedule).get_dates(TIMES_AHEAD, datetime.now(UTC))
    except ValueError:  # Such as a line for 30 February.
        return []
    return [datetime.fromtimestamp(date.timestamp(), UTC) for date in dates]


def _in_words(schedule: Json) -> str:
    if "interval" in schedule:
        return f"every {duration(float(schedule['interval']))}"
    return f"{schedule.get('cron') or schedule['rrule']} ({schedule.get('timezone') or 'UTC'})"
