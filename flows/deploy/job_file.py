"""Reads job files for `deploy`, and refuses those that cannot be deployed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Self

from prefect.client.schemas.schedules import CronSchedule

from flows.api import FORBIDDEN_IN_NAMES, as_name
from flows.deploy.cron import cron_schedule
from pagemill.core.environment import Environment
from pagemill.core.errors import PagemillError, SettingsError
from pagemill.settings import JobSettings
from pagemill.settings.loading import read_job_file
from pagemill.storage.job_stores import absolute, open_stores

CHECK_SECONDS = 3


@dataclass(frozen=True)
class JobFile:
    path: Path
    settings: JobSettings
    schedule: CronSchedule | None

    @classmethod
    def read(cls, path: Path) -> Self:
        settings, schedule = read_job_file(path), None
        try:
            settings = absolute(settings)
            if as_name(settings.job_name) != settings.job_name:
                raise SettingsError(
                    f"Prefect allows none of {' '.join(FORBIDDEN_IN_NAMES)} in a name; "
                    f'add a line such as name = "{as_name(settings.job_name)}"'
                )
            if settings.schedule is not None:
                schedule = cron_schedule(settings.schedule, settings.timezone)
        except SettingsError as error:
            raise SettingsError(f"{path}: {error}") from None
        return cls(path.resolve(), settings, schedule)

    @property
    def name(self) -> str:
        return self.settings.job_name

    def warnings(self, environment: Environment) -> list[str]:
        """List what would go wrong in a run from here. The job may run elsewhere."""
        settings, warnings = self.settings, []
        if settings.workers > 1 and not settings.work_pool:
            warnings.append(
                f"workers = {settings.workers} needs a work_pool. Without one, a run is one "
                "worker, which uses all of its machine's GPUs."
            )
        try:
            if not settings.secrets:
                open_stores(settings.model_copy(update={"patience": CHECK_SECONDS}), environment)
        except PagemillError as error:
            warnings.append(f"A run from this shell would fail now. {error}")
        return warnings


def read_job_files(paths: Sequence[Path]) -> list[JobFile]:
    jobs = list({job.path: job for job in map(JobFile.read, paths)}.values())
    for one, other in combinations(jobs, 2):
        both = f"{one.path} and {other.path}"
        if one.name == other.name:
            raise SettingsError(f"{both} are both named {one.name}. Give each a name of its own.")
        if (destination := one.settings.destination) == other.settings.destination:
            raise SettingsError(f"{both} both write to {destination}. Give each its own.")
    return jobs
