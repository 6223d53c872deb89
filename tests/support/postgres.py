"""A real Postgres for the suite, started the way pagemill starts its own."""

import os
import signal
import sys
import uuid
from contextlib import ExitStack, closing, nullcontext
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import psycopg
from psycopg.conninfo import conninfo_to_dict

from db import schema
from db.connection import Database
from pagemill.services import LocalServices, postgres
from pagemill.services.files import read_record
from pagemill.services.locks import wait_until

# pagemill gives Postgres its settings as arguments, and of two for one setting the later wins.
WITHOUT_FSYNC = """
import os, runpy, sys
execv = os.execv
os.execv = lambda program, arguments: execv(program, [*arguments, "--fsync=off"])
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


def _without_fsync(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-c", WITHOUT_FSYNC, module, *arguments]


class Cluster:
    """Runs from construction until `close()`. Its URLs stay valid across restarts."""

    def __init__(self, folder: Path, fsync: bool = True) -> None:
        self._home, self._fsync = folder, fsync
        self._use = ExitStack()
        self.start()

    def start(self) -> None:
        quick = patch.object(postgres, "python_module", _without_fsync)
        with nullcontext() if self._fsync else quick:
            self.url = self._use.enter_context(LocalServices(self._home)).postgres()

    def stop(self) -> None:
        self._use.close()

    def restart(self, hard: bool = False) -> None:
        """`hard` is an immediate shutdown: no checkpoint, and crash recovery at the next start."""
        if hard:
            assert self._fsync, "Crash only a cluster that has pagemill's own settings."
            owner = self._home / "services" / "postgres" / "owner.json"
            pid = read_record(owner)["pid"]
            os.kill(pid, signal.SIGQUIT)
            assert wait_until(lambda: read_record(owner).get("pid") != pid, 60)
        self.stop()
        self.start()

    def new_database(self, template: str = "template1") -> str:
        """Create a database, by default an empty one, and return its URL."""
        name = f"test_{uuid.uuid4().hex}"
        # Copying files is quicker than the default, but only if its checkpoints cost nothing.
        strategy = "WAL_LOG" if self._fsync else "FILE_COPY"
        _execute(self.url, f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY {strategy}")
        return self.url_of(name)

    def new_ledger(self) -> str:
        """Create a database with the current schema and its own ledger id, and return its URL."""
        url = self.new_database(self._migrated)
        _execute(url, "UPDATE pagemill.ledger SET id = DEFAULT")
        return url

    def drop(self, url: str) -> None:
        """Drop a database. Autovacuum would otherwise go on visiting it every few seconds."""
        _execute(self.url, f"DROP DATABASE {_name_in(url)} WITH (FORCE)")

    def url_of(self, name: str) -> str:
        return self.url.replace(f"/{postgres.DATABASE}?", f"/{name}?", 1)

    def close(self) -> None:
        self.stop()

    @cached_property
    def _migrated(self) -> str:
        """The name of the database that new ledgers are copied from."""
        url = self.new_database()
        with closing(Database(url, 10)) as database:
            database.run(schema.prepare)
        return _name_in(url)


def _name_in(url: str) -> str:
    return conninfo_to_dict(url)["dbname"]


def _execute(url: str, statement: str) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)
