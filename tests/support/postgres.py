"""A real Postgres for the suite, started the way pagemill starts its own."""

import os
import signal
import uuid
from contextlib import ExitStack
from pathlib import Path

import psycopg

from pagemill.services import LocalServices
from pagemill.services.files import read_record
from pagemill.services.locks import wait_until
from pagemill.services.postgres import DATABASE


class Cluster:
    """Runs from construction until `close()`. Its URLs stay valid across restarts."""

    def __init__(self, folder: Path) -> None:
        self._home = folder
        self._use = ExitStack()
        self.start()

    def start(self) -> None:
        self.url = self._use.enter_context(LocalServices(self._home)).postgres()

    def stop(self) -> None:
        self._use.close()

    def restart(self, hard: bool = False) -> None:
        """`hard` is an immediate shutdown: no checkpoint, and crash recovery at the next start."""
        if hard:
            owner = self._home / "services" / "postgres" / "owner.json"
            pid = read_record(owner)["pid"]
            os.kill(pid, signal.SIGQUIT)
            assert wait_until(lambda: read_record(owner).get("pid") != pid, 60)
        self.stop()
        self.start()

    def new_database(self) -> str:
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url_of(name)

    def url_of(self, name: str) -> str:
        return self.url.replace(f"/{DATABASE}?", f"/{name}?", 1)

    def close(self) -> None:
        self.stop()
