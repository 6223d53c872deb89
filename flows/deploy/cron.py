"""Turns a job's cron line into a Prefect schedule, and says when it next fires."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import tzlocal
from cronsim import CronSim, CronSimError
from prefect.client.schemas.schedules import CronSchedule

from pagemill.core.errors import SettingsError

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_NO_SUCH_DAY = re.compile(r"\S+ \S+ 3[01] \w+ \*")
"""Of the lines that cronsim refuses, those that name a day such as 30 February."""


def cron_schedule(line: str, timezone: str | None) -> CronSchedule:
    """Return the line's schedule. Without a zone Prefect would use UTC, so it gets ours."""
    zone = timezone or machine_zone()
    try:
        schedule = CronSchedule(cron=line, timezone=zone)
        if next_run(schedule) or not _NO_SUCH_DAY.fullmatch(" ".join(line.split())):
            return schedule
    except ValueError:
        pass
    raise SettingsError(
        f"schedule {line!r} is not a cron line that ever fires. Its five fields are minute, "
        'hour, day, month and weekday: "0 2 * * *" is 02:00 every night.'
    )


def next_run(schedule: CronSchedule) -> datetime | None:
    """Return when it next fires. None for syntax that only Prefect reads, such as `fri-mon`."""
    # Prefect takes a sixth field for seconds, where cronsim would take the first.
    fields = _SHORTHANDS.get(schedule.cron.lower(), schedule.cron).split()[:5]
    try:
        now = datetime.now(ZoneInfo(schedule.timezone or "UTC"))
        return next(CronSim(" ".join(fields), now), None)
    except CronSimError:
        return None


def machine_zone() -> str:
    """Return the name of this machine's time zone, such as Europe/Helsinki."""
    try:
        return ZoneInfo(str(tzlocal.reload_localzone())).key
    except (ZoneInfoNotFoundError, ValueError):
        raise SettingsError(
            'this machine\'s time zone has no name; add a line such as timezone = "Europe/Helsinki"'
        ) from None
