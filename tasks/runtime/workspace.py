"""What a command has on this machine: its environment, local services and ledger."""

import logging
import threading
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Self

from db import documents, history, jobs, schema
from db.connection import Database
from pagemill.core.environment import Environment, reveal
from pagemill.core.errors import SettingsError
from pagemill.runs.deadlines import Deadlines
from pagemill.services import LocalServices, backup
from pagemill.settings import JobSettings
from pagemill.settings.loading import read_job_file
from pagemill.storage import normalize
from pagemill.storage.names import to_key
from tasks.runtime.interruptible import unless_stopped

logger = logging.getLogger(__name__)

PATIENCE_OF_A_COMMAND = 10
USUAL_PATIENCE: float = JobSettings.model_fields["patience"].default
UPGRADE_RETRY_SECONDS = 2


def as_key(job: jobs.Job, typed: str) -> str:
    """A key as a user types it, which may be the file's whole path."""
    return to_key(typed).removeprefix(f"{job.settings.source}/").removeprefix("./").rstrip("/")


class Workspace:
    """Starts the embedded Postgres, if that is the ledger, only when the ledger is asked for."""

    def __init__(self, environment: Environment | None = None) -> None:
        self.environment = environment or Environment()
        self._exits = ExitStack()
        self._closed = threading.Event()
        self._embedded_url: str | None = None
        self._ledger_id: str | None = None
        self.services = self._exits.enter_context(LocalServices(self.environment.home))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._exits.close()

    @cached_property
    def unchecked_database(self) -> Database:
        """The database, whatever schema version it has."""
        if not (url := reveal(self.environment.database_url)):
            url = self._embedded_url = self.services.postgres()
        database = Database(url, PATIENCE_OF_A_COMMAND)
        self._exits.callback(database.close)
        return database

    def open_ledger(self) -> str:
        """Make the ledger ready for queries, and return its id.

        The first call starts the embedded Postgres if that is the ledger, sets up an empty
        database, and upgrades an older embedded one.
        """
        if self._ledger_id is None:
            self._ledger_id = self.unchecked_database.run(schema.prepare, self._backing_up())
        return self._ledger_id

    @property
    def ledger_id(self) -> str:
        return self.open_ledger()

    @property
    def database(self) -> Database:
        self.open_ledger()
        return self.unchecked_database

    @property
    def has_ledger(self) -> bool:
        """Whether there is a ledger already, so that asking for it creates none."""
        return bool(self.environment.database_url) or self.services.has_postgres

    def open_for_run(self, deadlines: Deadlines, patience: float | None = None) -> None:
        """Open the ledger, waiting while there is time for an older pagemill's workers to go.

        `patience` is how long the database may be away.
        """
        database = self.unchecked_database
        if patience is not None:
            database.be_patient(patience)
        unless_stopped(self._wait_for_upgrade, deadlines)

    def reload_environment(self) -> None:
        """Read the environment variables again, after secrets have been put in them."""
        self.environment = Environment()

    def migrate(self) -> str | None:
        """Bring the schema up to date, and return the version that it had."""
        return self.unchecked_database.run(schema.migrate, self._backing_up())

    def restore(self, file: Path) -> str | None:
        """Replace the embedded ledger with a backup, and return that one's schema version."""
        if reveal(self.environment.database_url):
            raise SettingsError(
                "--restore is for the embedded ledger, and PAGEMILL_DATABASE_URL is set. Unset "
                "it, or restore your own database with its own tools."
            )
        self.unchecked_database.run(schema.refuse_live_workers)
        backup.restore(self.services.postgres(), file)
        return self.unchecked_database.run(schema.version)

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

    def document(self, job: jobs.Job, typed: str) -> documents.DocumentRow:
        """The job's document with the key that a user typed."""
        key = as_key(job, typed)
        if not (found := self.database.run(documents.ids_by_key, job.id, [key])):
            raise self.no_document(job, key)
        return self.database.run(documents.load, found.values())[found[key]]

    def no_document(self, job: jobs.Job, key: str) -> SettingsError:
        similar = ", ".join(self.database.run(history.keys_like, job.id, key))
        hint = f"Did you mean {similar}?" if similar else "A key is the path below SOURCE."
        return SettingsError(f"{job.name} has no document {key!r}. {hint}")

    def _wait_for_upgrade(self) -> None:
        warned = False
        while not self._closed.is_set():
            try:
                self.open_ledger()
                return
            except schema.LedgerInUse:
                if not warned:
                    logger.warning("Waiting for an older pagemill's workers to leave the ledger")
                warned = True
                self._closed.wait(UPGRADE_RETRY_SECONDS)

    def _backing_up(self) -> schema.BackUp | None:
        """What backs up the embedded ledger. None for a database of the user's own."""
        if not (url := self._embedded_url):
            return None

        def back_up(version: str) -> None:
            file = self.environment.home / "backups" / f"ledger-{version}.dump"
            logger.info("Upgrading the ledger's schema, after a backup to %s", file)
            backup.back_up(url, file)

        return back_up
