"""A job's cron line, in its time zone."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

# The copy that Prefect's scheduler uses, so that what is announced is what will happen.
from prefect._vendor.croniter.croniter import croniter
from prefect.client.schemas.schedules import CronSchedule

from pagemill.core.errors import SettingsError


def cron_schedule(line: str, timezone: str | None) -> CronSchedule:
    zone = timezone or machine_zone()
    try:
        schedule = CronSchedule(cron=line, timezone=zone)
        next_run(schedule)
    except ValueError:
        raise SettingsError(
            f"schedule {line!r} is not a cron line that ever fires. Its five fields are minute, "
            'hour, day, month and weekday: "0 2 * * *" is 02:00 every night.'
        ) from None
    return schedule


def next_run(schedule: CronSchedule) -> datetime:
    now = datetime.now(ZoneInfo(schedule.timezone or "UTC"))
    moment: datetime = croniter(schedule.cron, now).get_next(datetime)  # type: ignore[no-untyped-call]
    return moment


def machine_zone() -> str:
    """Its name. Prefect would take a schedule without one to be in UTC."""
    names = [os.environ.get("TZ", "").lstrip(":") or str(Path("/etc/localtime").resolve())]
    with suppress(OSError):
        names.append(Path("/etc/timezone").read_text().strip())
    known, offset = available_timezones(), datetime.now().astimezone().utcoffset()
    for name in (*(name.rpartition("zoneinfo/")[2] for name in names), "UTC"):
        if name in known and datetime.now(ZoneInfo(name)).utcoffset() == offset:
            return name
    raise SettingsError(
        'this machine\'s time zone has no name; add a line such as timezone = "Europe/Helsinki"'
    )
