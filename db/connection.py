"""Transactions that outlast a restart of Postgres."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy
import tenacity
from sqlalchemy.exc import ArgumentError, DBAPIError

from pagemill import jsontext
from pagemill.errors import OutageError, PagemillError, SettingsError

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

POOL_SIZE = 6

# All of it is local to the transaction, as PgBouncer's transaction pooling needs. The idle limit
# frees the locks of a worker that was frozen in mid-transaction.
_PREAMBLE = """
SELECT set_config('search_path', 'pagemill', true),
       set_config('idle_in_transaction_session_timeout', '15s', true),
       set_config('jit', 'off', true)
"""
_CONNECTION = {
    "prepare_threshold": None,
    "connect_timeout": 10,
    "client_encoding": "utf8",
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "application_name": "pagemill",
}
# A failed connection carries no SQLSTATE, so a wrong setting shows only in its text.
_REFUSALS = ("authentication failed", "does not exist", "no password supplied", "pg_hba.conf")
_PASSING_STATES = ("08", "25P03", "25006", "40", "53300", "55P03", "57")
_DISK_FULL, _NO_PRIVILEGE = "53100", "42501"


class Transaction:
    def __init__(self, connection: sqlalchemy.Connection, *, repeated: bool = False) -> None:
        self.connection = connection
        self.repeated = repeated
        """Whether an earlier try broke off, perhaps after it had committed."""

    def run(self, sql: str, /, **parameters: Any) -> Any:
        """A `CursorResult`. Typed loosely, since columns such as `index` hide tuple methods."""
        return self.connection.exec_driver_sql(sql, parameters)

    def value(self, sql: str, /, **parameters: Any) -> Any:
        return self.run(sql, **parameters).scalar()

    def column(self, sql: str, /, **parameters: Any) -> list[Any]:
        return list(self.run(sql, **parameters).scalars())

    def lock(self, name: str) -> None:
        """Take turns with every other transaction that locks this name."""
        self.run("SELECT pg_advisory_xact_lock(hashtextextended(%(n)s, 0))", n=f"pagemill {name}")


def recordset(rows: Iterable[Mapping[str, Any]]) -> str:
    """Many rows as one parameter, for `json_to_recordset`."""
    return jsontext.dumps(list(rows))


def storable(text: str | None, limit: int = 2000) -> str | None:
    """A message without what Postgres refuses in text."""
    if text is None:
        return None
    return text[:limit].replace("\0", "\ufffd").encode(errors="replace").decode()


class Database:
    def __init__(self, url: str, patience: float) -> None:
        try:
            parsed = sqlalchemy.make_url(url)
        except (ArgumentError, ValueError):
            parsed = None
        if parsed is None or parsed.get_backend_name() not in ("postgresql", "postgres"):
            raise SettingsError(
                "PAGEMILL_DATABASE_URL is not a URL like postgresql://user:password@host/database"
            )
        self._patience = patience
        self._interrupted = threading.Event()
        self._warned_at = float("-inf")
        self._engine = sqlalchemy.create_engine(
            parsed.set(drivername="postgresql+psycopg"),
            connect_args={k: v for k, v in _CONNECTION.items() if k not in parsed.query},
            pool_size=POOL_SIZE,
            max_overflow=0,
            pool_timeout=None,
            pool_use_lifo=True,
            isolation_level="READ COMMITTED",
            hide_parameters=True,
            use_native_hstore=False,
        )

    def run(
        self, query: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a query in a transaction of its own, and repeat it while Postgres is away."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_passing),
            wait=tenacity.wait_random_exponential(0.05, max=2),
            stop=tenacity.stop_after_delay(self._patience)
            | (tenacity.stop_when_event_set(self._interrupted) & tenacity.stop_after_attempt(2)),
            before_sleep=self._warn,
            reraise=True,
        )
        try:
            for attempt in retrying:
                with attempt, self._engine.begin() as connection:
                    connection.exec_driver_sql(_PREAMBLE)
                    repeated = attempt.retry_state.attempt_number > 1
                    result = query(Transaction(connection, repeated=repeated), *args, **kwargs)
        except DBAPIError as error:
            if explained := self._explain(error):
                raise explained from error
            raise
        return result

    def be_patient(self, seconds: float) -> None:
        self._patience = seconds
        self._interrupted.clear()

    def interrupt(self) -> None:
        """Stop waiting out outages."""
        self._interrupted.set()

    def close(self) -> None:
        self._engine.dispose()

    def _warn(self, state: tenacity.RetryCallState) -> None:
        if state.attempt_number > 2 and time.monotonic() - self._warned_at > 30:
            self._warned_at = time.monotonic()
            logger.warning("The database does not answer; waiting up to %.0f s", self._patience)

    def _explain(self, error: DBAPIError) -> PagemillError | None:
        reason, state = str(error.orig).strip().splitlines()[0], _sqlstate(error)
        if _is_passing(error):
            return OutageError(
                f"The database stayed away: {reason}. "
                "Check that it runs and that PAGEMILL_DATABASE_URL is right, then run again."
            )
        if state == _DISK_FULL:
            return OutageError(f"The database's disk is full: {reason}. Free space and run again.")
        if state in (None, _NO_PRIVILEGE):
            return SettingsError(
                f"The database refused pagemill: {reason}. Check PAGEMILL_DATABASE_URL; "
                "the database must exist, and its user must be able to create a schema."
            )
        return None


def _sqlstate(error: DBAPIError) -> str | None:
    return getattr(error.orig, "sqlstate", None)


def _is_passing(error: BaseException) -> bool:
    if not isinstance(error, DBAPIError):
        return False
    if state := _sqlstate(error):
        return state.startswith(_PASSING_STATES)
    lost = error.connection_invalidated or isinstance(error, sqlalchemy.exc.OperationalError)
    return lost and not any(refusal in str(error.orig) for refusal in _REFUSALS)
