"""Connecting to the ledger, and repeating a transaction while Postgres is away."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

import psycopg
import sqlalchemy
import tenacity
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.exc import ArgumentError, DBAPIError

from pagemill.core import jsontext
from pagemill.core.errors import OutageError, PagemillError, SettingsError

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

POOL_SIZE = 6

# All of it is local to the transaction, as PgBouncer's transaction pooling needs. The idle limit
# frees the locks of a worker that was frozen in mid-transaction. A server's limit on statements is
# lifted, since a backfill or a migration of millions of rows would never get past it.
_PREAMBLE = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SELECT set_config('search_path', 'pagemill', true),
       set_config('idle_in_transaction_session_timeout', '15s', true),
       set_config('statement_timeout', '0', true),
       set_config('jit', 'off', true)
"""
_CONNECTION = {
    "autocommit": True,  # The preamble begins each transaction, which saves a round trip.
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
_TLS_REFUSALS = ("does not support SSL", "certificate", "sslmode")
_DISK_FULL, _NO_PRIVILEGE, _READ_ONLY = "53100", "42501", "25006"
_TRANSIENT_STATES = ("08", "25P03", _READ_ONLY, "40", "53300", "55P03", "57")
_SEVERAL_HOSTS = re.compile(r"postgres(ql)?://([^/]*@)?[^/?@,]*,[^/?@]*([/?][^@]*)?$")


class Transaction:
    def __init__(self, connection: sqlalchemy.Connection, *, repeated: bool = False) -> None:
        self.connection = connection
        self.repeated = repeated
        """Whether an earlier try broke off, perhaps after it had committed."""

    def run(self, sql: str, /, **parameters: Any) -> Any:
        """Execute SQL. The result is untyped, since columns such as `index` hide tuple methods."""
        return self.connection.exec_driver_sql(sql, parameters)

    def value(self, sql: str, /, **parameters: Any) -> Any:
        return self.run(sql, **parameters).scalar()

    def exists(self, sql: str, /, **parameters: Any) -> bool:
        """Whether the query gives a row, and its first value is true."""
        return bool(self.value(sql, **parameters))

    def integer(self, sql: str, /, **parameters: Any) -> int:
        return int(self.value(sql, **parameters))

    def column(self, sql: str, /, **parameters: Any) -> list[Any]:
        return list(self.run(sql, **parameters).scalars())

    def keep_to_indexes(self) -> None:
        """Rule out table scans. Without statistics, Postgres takes one for a long list of ids."""
        self.run("SET LOCAL enable_seqscan = off")

    def lock(self, name: str) -> None:
        """Take an advisory lock on this name, until the transaction ends."""
        self.run("SELECT pg_advisory_xact_lock(hashtextextended(%(n)s, 0))", n=f"pagemill {name}")

    def try_lock(self, name: str) -> bool:
        """Like `lock`, but return False at once if another transaction has it."""
        sql = "SELECT pg_try_advisory_xact_lock(hashtextextended(%(n)s, 0))"
        return self.exists(sql, n=f"pagemill {name}")


def recordset(rows: Iterable[Mapping[str, Any]]) -> str:
    """Many rows as one parameter, for `json_to_recordset`."""
    return jsontext.dumps(list(rows))


def storable(text: str | None) -> str | None:
    """A message's first 2,000 characters, without what Postgres refuses in text."""
    if text is None:
        return None
    return text[:2000].replace("\0", "\ufffd").encode(errors="replace").decode()


class Database:
    """A pool of connections. `patience` is how many seconds it waits out an outage."""

    def __init__(self, url: str, patience: float) -> None:
        parsed = _parse(url)
        # Of several hosts, take the primary. A single one may be a replica for `status` to read.
        hosts = ",".join(parsed.normalized_query.get("host", ()))
        defaults = _CONNECTION | ({"target_session_attrs": "read-write"} if "," in hosts else {})
        self._patience = patience
        self._interrupted = threading.Event()
        self._warned_at = float("-inf")
        self._engine = sqlalchemy.create_engine(
            parsed.set(drivername="postgresql+psycopg"),
            connect_args={k: v for k, v in defaults.items() if k not in parsed.query},
            pool_size=POOL_SIZE,
            max_overflow=0,
            pool_timeout=None,
            pool_use_lifo=True,
            hide_parameters=True,
            use_native_hstore=False,
        )
        sqlalchemy.event.listen(self._engine, "handle_error", _leave_read_only_server)

    def run(
        self, query: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a query in a transaction of its own, and repeat it while Postgres is away."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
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
        if state == _READ_ONLY:
            return OutageError(
                f"The database stayed read-only: {reason}. Check that PAGEMILL_DATABASE_URL names "
                "the primary server, and that its disk is not full, then run again."
            )
        if _is_transient(error):
            return OutageError(
                f"The database stayed away: {reason}. "
                "Check that it runs and that PAGEMILL_DATABASE_URL is right, then run again."
            )
        if state == _DISK_FULL:
            return OutageError(f"The database's disk is full: {reason}. Free space and run again.")
        if state is None and any(refusal in reason for refusal in _TLS_REFUSALS):
            return SettingsError(
                f"No TLS connection to the database could be made: {reason}. "
                "Check sslmode and sslrootcert in PAGEMILL_DATABASE_URL."
            )
        if state in (None, _NO_PRIVILEGE):
            return SettingsError(
                f"The database refused pagemill: {reason}. Check PAGEMILL_DATABASE_URL; "
                "the database must exist, and its user must be able to create a schema."
            )
        return None


def _parse(url: str) -> sqlalchemy.URL:
    with suppress(ArgumentError, ValueError, psycopg.ProgrammingError):
        if _SEVERAL_HOSTS.match(url):  # SQLAlchemy takes them only as parameters.
            parameters = {name: str(value) for name, value in conninfo_to_dict(url).items()}
            if "port" in parameters:
                ports = [port or "5432" for port in parameters["port"].split(",")]
                parameters["port"] = ",".join(ports)
            return sqlalchemy.URL.create("postgresql", query=parameters)
        parsed = sqlalchemy.make_url(url)
        if parsed.get_backend_name() in ("postgresql", "postgres"):
            return parsed
    raise SettingsError(
        "PAGEMILL_DATABASE_URL is not a URL like postgresql://user:password@host/database"
    )


def _leave_read_only_server(context: sqlalchemy.engine.ExceptionContext) -> None:
    """Drop the pool's connections when they lead to a primary that a failover has demoted."""
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
        context.is_disconnect = True


def _sqlstate(error: DBAPIError) -> str | None:
    return getattr(error.orig, "sqlstate", None)


def _is_transient(error: BaseException) -> bool:
    if not isinstance(error, DBAPIError):
        return False
    if state := _sqlstate(error):
        return state.startswith(_TRANSIENT_STATES)
    lost = error.connection_invalidated or isinstance(error, sqlalchemy.exc.OperationalError)
    return lost and not any(refusal in str(error.orig) for refusal in _REFUSALS + _TLS_REFUSALS)
