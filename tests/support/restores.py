"""Copies of a job's ledger, DEST and source, which a test can put back."""

import shutil
import tempfile
from pathlib import Path

import psycopg

from pagemill.core.environment import reveal


def copy_folder(folder):
    """Returns a function that makes the folder what it is now again."""
    copy = Path(tempfile.mkdtemp(dir=folder.parent), "copy")
    shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".*"))

    def restore():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(copy, folder)

    return restore


def copy_ledger(workspace):
    """Returns a function that makes the ledger what it is now again. A run may be going on."""
    url, rows = reveal(workspace.environment.database_url), {}
    with psycopg.connect(url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'pagemill'")
        for (table,) in tables.fetchall():
            with connection.cursor().copy(f"COPY pagemill.{table} TO STDOUT") as copy:
                rows[table] = b"".join(copy)

    def restore():
        with psycopg.connect(url) as connection:
            connection.execute("SET LOCAL session_replication_role = replica")  # No triggers.
            for table, data in rows.items():
                connection.execute(f"DELETE FROM pagemill.{table}")
                with connection.cursor().copy(f"COPY pagemill.{table} FROM STDIN") as copy:
                    copy.write(data)
            # A backup is restored long after the leases in it have run out.
            connection.execute("UPDATE pagemill.workers SET state = 'lost' WHERE state = 'live'")

    return restore
