"""Setting up and upgrading the ledger, and telling whether this pagemill can use it."""

from collections.abc import Callable
from pathlib import Path

from db.connection import Transaction
from db.workers import LEASE_SECONDS
from pagemill.core.errors import OutageError, SettingsError
from pagemill.runs.machine import is_known_dead

MIGRATIONS = Path(__file__).parent / "migrations"

# Read from the file names, because importing Alembic would slow every command down.
KNOWN_VERSIONS = sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
CURRENT_VERSION = KNOWN_VERSIONS[-1]

BackUp = Callable[[str], None]
"""Saves a copy of the ledger, given its schema version. It raises if it cannot."""


class LedgerInUse(OutageError):
    """Workers are live, so the ledger's schema cannot be changed yet."""


def version(tx: Transaction) -> str | None:
    """The ledger's schema version, or None for an empty database."""
    # Unlike to_regclass, this sees a table that was committed while we waited for a lock.
    exists = tx.value(
        "SELECT true FROM pg_tables WHERE schemaname = 'pagemill' AND tablename = 'alembic_version'"
    )
    found: str | None = tx.value("SELECT version_num FROM alembic_version") if exists else None
    return found


def check(found: str | None) -> None:
    if found == CURRENT_VERSION:
        return
    if found in KNOWN_VERSIONS:
        raise SettingsError(
            f"The ledger has schema {found}, and this pagemill needs {CURRENT_VERSION}. "
            "Stop its workers and run `pagemill migrate`."
        )
    raise SettingsError(
        f"The ledger has schema {found}, which this pagemill (schema {CURRENT_VERSION}) does not "
        "know. Upgrade pagemill on this machine."
    )


def prepare(tx: Transaction, back_up: BackUp | None = None) -> str:
    """Set up an empty database, and return the ledger's id.

    An older ledger is upgraded if it can be backed up, and refused if not.
    """
    found = version(tx)
    if found is None or (back_up and found != CURRENT_VERSION):
        migrate(tx, back_up)
    check(version(tx))
    return str(tx.value("SELECT id FROM ledger"))


def migrate(tx: Transaction, back_up: BackUp | None = None) -> str | None:
    """Bring the schema up to date, and return the version that it had."""
    tx.run("SET LOCAL idle_in_transaction_session_timeout = '5min'")
    from alembic import command
    from alembic.config import Config

    tx.lock("migrate")
    found = version(tx)
    if found is not None and found not in KNOWN_VERSIONS:
        check(found)
    if found == CURRENT_VERSION:
        return found
    if (encoding := tx.value("SHOW server_encoding")) != "UTF8":
        raise SettingsError(
            f"The database's encoding is {encoding}, which cannot hold every text. "
            "Make one with `createdb --encoding UTF8 --template template0`."
        )
    if found is not None:
        # Held to the end, so that no worker joins between this check and the upgrade.
        tx.run("LOCK TABLE workers IN EXCLUSIVE MODE")
        refuse_live_workers(tx)
        if back_up:
            tx.run("SET LOCAL idle_in_transaction_session_timeout = 0")
            back_up(found)
    if not tx.value("SELECT true FROM pg_namespace WHERE nspname = 'pagemill'"):
        tx.run("CREATE SCHEMA pagemill")
    config = Config(attributes={"connection": tx.connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
    return found


def refuse_live_workers(tx: Transaction) -> None:
    """Raise `LedgerInUse` if any job has a live worker. It works on every schema version."""
    if (found := version(tx)) is None:
        return
    leased = tx.run(
        """
        SELECT host, machine, process FROM workers
        WHERE state = 'live' AND heartbeat_at > now() - %(lease)s * interval '1s'
        """,
        lease=LEASE_SECONDS,
    )
    if hosts := {w.host for w in leased if not is_known_dead(w.machine, w.process)}:
        raise LedgerInUse(
            f"The ledger's schema cannot be changed while workers on {', '.join(sorted(hosts))} "
            f"use it (it has schema {found}; this pagemill needs {CURRENT_VERSION}). Let them "
            "finish, or stop them; `pagemill down` stops scheduled runs. Then run again."
        )
