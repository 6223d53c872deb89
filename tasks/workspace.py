"""What a command has on this machine: its environment, local services and ledger."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Self

from db import jobs, schema
from db.connection import Database
from pagemill.environment import Environment, reveal
from pagemill.errors import SettingsError
from pagemill.services import LocalServices
from pagemill.settings.loading import read_job_file
from pagemill.storage import normalize

PATIENCE_OF_A_COMMAND = 10


class Workspace:
    """Starts the embedded Postgres, if that is the ledger, only when the ledger is asked for."""

    def __init__(self, environment: Environment | None = None) -> None:
        self.environment = environment or Environment()
        self._exits = ExitStack()
        self.services = self._exits.enter_context(LocalServices(self.environment.home))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    @cached_property
    def unchecked_database(self) -> Database:
        """Of whatever schema version it has."""
        url = reveal(self.environment.database_url) or self.services.postgres()
        database = Database(url, PATIENCE_OF_A_COMMAND)
        self._exits.callback(database.close)
        return database

    @cached_property
    def ledger_id(self) -> str:
        return self.unchecked_database.run(schema.prepare)

    @property
    def database(self) -> Database:
        assert self.ledger_id
        return self.unchecked_database

    def job(self, destination: str) -> jobs.Job:
        """The job that writes there. Its job file will do, or its name where that is unique."""
        if destination.endswith(".toml") and Path(destination).is_file():
            destination = read_job_file(Path(destination)).destination
        if job := self.database.run(jobs.find, normalize(destination)):
            return job
        every = self.database.run(jobs.every)
        if len(named := [job for job in every if job.name == destination]) == 1:
            return named[0]
        known = ", ".join(job.settings.destination for job in every[:5]) or "none"
        raise SettingsError(
            f"This ledger has no job that writes to {normalize(destination)} (it has: {known}). "
            "Check the destination, and that PAGEMILL_DATABASE_URL and PAGEMILL_HOME are as they "
            "were when the job ran."
        )
