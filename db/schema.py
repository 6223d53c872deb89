"""Setting up the ledger, and telling whether this pagemill can use it."""

from pathlib import Path

from db.connection import Transaction
from pagemill.errors import SettingsError

MIGRATIONS = Path(__file__).parent / "migrations"

# Read from the file names, because importing Alembic would slow every command down.
KNOWN_VERSIONS = sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
CURRENT_VERSION = KNOWN_VERSIONS[-1]


def version(tx: Transaction) -> str | None:
    """None for an empty database."""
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


def prepare(tx: Transaction) -> str:
    """Set up an empty database, refuse one of another version, and return the ledger's id."""
    if version(tx) is None:
        migrate(tx)
    check(version(tx))
    return str(tx.value("SELECT id FROM ledger"))


def migrate(tx: Transaction) -> str | None:
    """Bring the schema up to date, and return the version that it had."""
    tx.run("SET LOCAL idle_in_transaction_session_timeout = '5min'")
    from alembic import command
    from alembic.config import Config

    tx.lock("migrate")
    found = version(tx)
    if found is not None and found not in KNOWN_VERSIONS:
        check(found)
    if (encoding := tx.value("SHOW server_encoding")) != "UTF8":
        raise SettingsError(
            f"The database's encoding is {encoding}, which cannot hold every text. "
            "Make one with `createdb --encoding UTF8 --template template0`."
        )
    if not tx.value("SELECT true FROM pg_namespace WHERE nspname = 'pagemill'"):
        tx.run("CREATE SCHEMA pagemill")
    config = Config(attributes={"connection": tx.connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
    return found
