"""Rebuilds the database that a new local Prefect server starts from.

Run `python -m tests.services.prefect_seed` with the oldest Prefect that pagemill accepts, and set
SEED_VERSION to that version.
"""

import lzma
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from pagemill.services import LocalServices
from pagemill.services.prefect_database import DATABASE_FILE, SEED


def build_without_seed(home: Path) -> Path:
    """The database that Prefect's own migrations and block registration make."""
    database = home / "services" / "prefect" / DATABASE_FILE
    database.parent.mkdir(parents=True)
    database.touch()
    with LocalServices(home) as services:
        services.prefect()
    return database


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        packed = Path(folder) / "packed.db"
        with closing(sqlite3.connect(build_without_seed(Path(folder)))) as connection:
            connection.execute("VACUUM INTO ?", [str(packed)])
        SEED.write_bytes(lzma.compress(packed.read_bytes()))
