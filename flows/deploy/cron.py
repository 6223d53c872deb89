"""Turns a job's cron line into a Prefect schedule."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import tzlocal
from cronsim import CronSim, CronSimError
from prefect.client.schemas.schedules import CronSchedule

from pagemill.core.errors import SettingsError

_NO_SUCH_DAY = re.compile(r"\S+ \S+ 3[01] \w+ \*")


def cron_schedule(line: str, timezone: str | None) -> CronSchedule:
    """Return the line's schedule. Without a zone Prefect would use UTC, so it gets ours."""
    zone = timezone or machine_zone()
    try:
        schedule = CronSchedule(cron=line, timezone=zone)
        if not _never_fires(" ".join(line.split())):
            return schedule
    except ValueError:
        pass
    raise SettingsError(
        f"schedule {line!r} is not a cron line that ever fires. Its five fields are minute, "
        'hour, day, month and weekday: "0 2 * * *" is 02:00 every night.'
    )


def _never_fires(line: str) -> bool:
    """Whether the line names a day such as 30 February, which Prefect would accept."""
    try:
        CronSim(line, datetime.now())
    except CronSimError:  # It also refuses syntax that only Prefect reads, such as `fri-mon`.
        return bool(_NO_SUCH_DAY.fullmatch(line))
    return False


def machine_zone() -> str:
    """Return the name of this machine's time zone, such as Europe/Helsinki."""
    try:
        return ZoneInfo(str(tzlocal.reload_localzone())).key
    except (ZoneInfoNotFoundError, ValueError):
        raise SettingsError(
            'this machine\'s time zone has no name; add a line such as timezone = "Europe/Helsinki"'
        ) from None
