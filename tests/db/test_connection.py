"""Postgres as managed services run it."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import psycopg
import pytest

from db import runs, vacuum
from db.connection import Database
from pagemill.core.errors import OutageError, SettingsError
from pagemill.reports.dashboard.health import assess
from pagemill_cli.running import run_and_exit
from tasks import doctor
from tasks.runtime.request import RunRequest
from tasks.snapshot import take_snapshot


def alter(url, setting):
    """It applies to connections that are made from now on."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SET default_transaction_read_only = off")
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET {setting}")


def write(tx):
    return tx.run("CREATE TEMPORARY TABLE written () ON COMMIT DROP")


def test_connections_to_a_demoted_primary_are_dropped(database_url):
    alter(database_url, "default_transaction_read_only = on")
    database = Database(database_url, 0.2)
    with pytest.raises(OutageError, match="read-only"):
        database.run(write)
    assert database.run(lambda tx: tx.value("SELECT 1")) == 1
    alter(database_url, "default_transaction_read_only = off")
    database.be_patient(20)
    database.run(write)


def test_of_several_hosts_one_that_takes_writes_is_chosen(database_url, tmp_path):
    parts = psycopg.conninfo.conninfo_to_dict(database_url)
    absent, present = (quote(str(folder), safe="") for folder in (tmp_path, parts["host"]))
    url = f"postgresql://pagemill@{absent},{present}:{parts['port']}/{parts['dbname']}"
    Database(url, 5).run(write)
    alter(database_url, "default_transaction_read_only = on")
    with pytest.raises(OutageError):
        Database(url, 0.1).run(lambda tx: tx.value("SELECT 1"))


def test_a_starting_worker_waits_longer_than_a_command(database_url, tmp_path, monkeypatch):
    parts = psycopg.conninfo.conninfo_to_dict(database_url)
    late = tmp_path / "s"
    url = f"postgresql://pagemill@/{parts['dbname']}?host={late}&port={parts['port']}"
    monkeypatch.setenv("PAGEMILL_DATABASE_URL", url)
    monkeypatch.setenv("PAGEMILL_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("tasks.runtime.workspace.PATIENCE_OF_A_COMMAND", 0)
    with pytest.raises(OutageError):
        run_and_exit(RunRequest("retry", "/text"), as_json=False)
    threading.Timer(0.5, late.symlink_to, [parts["host"]]).start()
    with pytest.raises(SettingsError, match="has no job"):
        run_and_exit(RunRequest("worker", "/text"), as_json=False)


def test_a_servers_statement_timeout_does_not_apply(database_url):
    alter(database_url, "statement_timeout = '200ms'")
    Database(database_url, 0).run(lambda tx: tx.run("SELECT pg_sleep(0.3)"))


def test_a_server_without_tls_is_a_settings_error():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as thread:
        url = f"postgresql://me@127.0.0.1:{server.getsockname()[1]}/x"
        database = Database(f"{url}?sslmode=require&gssencmode=disable", 0)
        running = thread.submit(database.run, write)
        with server.accept()[0] as client:
            client.recv(8)
            client.sendall(b"N")  # How Postgres declines TLS.
            with pytest.raises(SettingsError, match="sslmode"):
                running.result()


def test_doctor_and_health_name_the_holder_of_an_old_snapshot(database_url, mill, monkeypatch):
    monkeypatch.setattr(vacuum, "OLD_TRANSACTIONS", 20)
    database = mill.workspace.database
    mill.run("ocr", purpose="plan")
    mill.query(runs.begin, "run", None)
    with psycopg.connect(database_url, application_name="pg_dump") as dump:
        dump.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        dump.execute("SELECT 1")
        assert database.run(vacuum.vacuum_blocker) is None
        for _ in range(20):
            database.run(lambda tx: tx.run("SELECT pg_current_xact_id()"))
        assert "(pg_dump)" in doctor._database(mill.workspace)[-1].detail
        findings = assess(database.run(take_snapshot, mill.job)).findings
        assert any("(pg_dump)" in (finding.detail or "") for finding in findings)
    assert database.run(vacuum.vacuum_blocker) is None
