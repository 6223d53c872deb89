"""Other processes that use the local services, and what tests need to know about them."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psycopg

from pagemill.services import LocalServices, ServiceStatus
from pagemill.services.files import read_record
from pagemill.services.locks import wait_until

PATIENCE = 120

USE_POSTGRES = """
import sys
from pathlib import Path
from pagemill.services import LocalServices
with LocalServices(Path(sys.argv[1])) as services:
    print(services.postgres(), flush=True)
    sys.stdin.read()
"""


class Command:
    """A process that uses Postgres until it is told to finish."""

    def __init__(self, home: Path, prelude: str = "", python: str = sys.executable, **options):
        self.process = subprocess.Popen(
            [python, "-P", "-c", prelude + USE_POSTGRES, str(home)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )

    def url(self) -> str:
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return line.strip()

    def end(self) -> tuple[int, str]:
        """Returns only once its pipes have closed, so a server that held one would hang it."""
        _, errors = self.process.communicate(timeout=PATIENCE)
        return self.process.returncode, errors

    def finish(self) -> None:
        assert self.end() == (0, "")

    def send(self, number: int) -> None:
        """Signal its whole process group, as a terminal does."""
        os.killpg(self.process.pid, number)
        self.end()


def eventually(condition: Callable[[], object]) -> None:
    assert wait_until(condition, PATIENCE)


def status(home: Path, name: str = "postgres") -> ServiceStatus:
    return next(entry for entry in LocalServices(home).status() if entry.name == name)


def owner(home: Path, name: str = "postgres") -> dict:
    return read_record(home / "services" / name / "owner.json")


def kill(home: Path, *roles: str, name: str = "postgres") -> None:
    """`kill -9` the service's "supervisor", its server's "pid", or both."""
    pids = owner(home, name)
    for role in roles:
        with suppress(ProcessLookupError):
            os.kill(pids[role], signal.SIGKILL)


def query(url: str, statement: str):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def answers(url: str) -> bool:
    try:
        return query(url, "SELECT true")
    except psycopg.OperationalError:
        return False
