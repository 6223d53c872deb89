import errno
import shlex
import signal
import socket
import stat
from pathlib import Path
from unittest import mock

import psutil
import psycopg
import pytest

from pagemill.core.errors import OutageError, SettingsError
from pagemill.services import LocalServices, postgres
from pagemill.services.files import write_record
from tests.services.commands import Command, answers, eventually, kill, owner, query, status
from tests.support.postgres import Cluster


def socket_folder(url):
    return Path(psycopg.conninfo.conninfo_to_dict(url)["host"])


def worker_url(file):
    return shlex.split(file.read_text())[1].removeprefix("PAGEMILL_DATABASE_URL=")


def test_it_is_private_durable_and_deaf_to_settings_for_another_postgres(home, monkeypatch):
    for name, value in {"PGPORT": "1", "PGUSER": "x", "PGDATA": "/none", "LANG": "xx_XX"}.items():
        monkeypatch.setenv(name, value)
    with LocalServices(home) as services:
        url = services.postgres()
        assert query(url, "SHOW fsync") == "on"
        assert query(url, "SHOW server_encoding") == "UTF8"
        assert psutil.Process(owner(home)["pid"]).net_connections("inet") == []
        assert stat.S_IMODE(socket_folder(url).stat().st_mode) == 0o700


@pytest.mark.parametrize("name", ["long " * 40, "a,b:c 'é' \"$x\" %41?"])
def test_any_home_will_do(tmp_path, name):
    with LocalServices(tmp_path / name) as services:
        url = services.postgres()
        assert answers(url)
    assert not socket_folder(url).exists()


def test_a_socket_folder_that_leads_elsewhere_is_refused(home, tmp_path):
    with LocalServices(home) as services:
        folder = socket_folder(services.postgres())
    folder.symlink_to(tmp_path)
    try:
        with LocalServices(home) as services, pytest.raises(SettingsError, match="Remove it"):
            services.postgres()
    finally:
        folder.unlink()


def test_an_interrupted_initdb_is_begun_again(new_home):
    command = Command(new_home)
    eventually((new_home / "services/postgres/data.new/base").exists)
    initdb = psutil.Process(owner(new_home)["pid"]).children(recursive=True)
    command.process.send_signal(signal.SIGKILL)
    kill(new_home, "supervisor", "pid")
    for process in initdb[:1]:
        process.kill()
    command.end()
    with LocalServices(new_home) as services:
        assert answers(services.postgres())


def test_a_failure_to_start_shows_the_log_and_a_remedy(home):
    (home / "services/postgres/data/global/pg_control").write_bytes(b"damaged")
    with LocalServices(home) as services, pytest.raises(OutageError) as caught:
        services.postgres()
    assert "pg_control" in str(caught.value)
    assert "PAGEMILL_DATABASE_URL" in str(caught.value)
    assert not status(home).running


def test_another_major_version_is_refused(home):
    (home / "services/postgres/data/PG_VERSION").write_text("14\n")
    with LocalServices(home) as services, pytest.raises(SettingsError, match="by Postgres 14"):
        services.postgres()


def test_a_package_without_our_major_version_is_refused(home, monkeypatch):
    monkeypatch.setattr(postgres, "MAJOR_VERSION", "9")
    monkeypatch.setattr(postgres, "_programs", postgres._programs.__wrapped__)
    with LocalServices(home) as services, pytest.raises(SettingsError, match="no Postgres 9"):
        services.postgres()


def test_a_full_home_is_an_outage(home):
    full = OSError(errno.ENOSPC, "No space left on device")
    with (
        mock.patch("tempfile.mkstemp", side_effect=full),
        LocalServices(home) as services,
        pytest.raises(OutageError, match="No space"),
    ):
        services.postgres()


def test_failed_statements_leave_no_text_in_the_log(home):
    with LocalServices(home) as services:
        url = services.postgres()
        query(url, "CREATE TABLE pages (text text PRIMARY KEY)")
        with pytest.raises(psycopg.errors.UniqueViolation):
            query(url, "INSERT INTO pages VALUES ('dear diary'), ('dear diary')")
    assert "duplicate key" in status(home).log.read_text()
    assert "dear diary" not in status(home).log.read_text()


def test_listening_needs_the_password_and_lasts_until_down(home):
    with socket.create_server(("127.0.0.1", 0)) as taken, LocalServices(home) as services:
        write_record(home / "services/postgres/address.json", {"port": taken.getsockname()[1]})
        file = services.listen("127.0.0.1")
        services.postgres()
        services.keep()
    url = worker_url(file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(url, password="wrong")

    with LocalServices(home) as services:
        services.postgres()
        assert query(url, "SHOW max_connections") == "1000"
        services.down()
        assert not file.exists()
        assert query(services.postgres(), "SHOW listen_addresses") == ""


def test_listening_does_not_come_back_after_a_reboot(home):
    with LocalServices(home) as services:
        services.listen("127.0.0.1")
        services.postgres()
        services.keep()
    kill(home, "supervisor", "pid")
    eventually(lambda: not status(home).running)
    with LocalServices(home) as services:
        assert query(services.postgres(), "SHOW listen_addresses") == ""


def test_a_running_server_can_begin_to_listen(home):
    with socket.create_server(("127.0.0.1", 0)) as free:
        write_record(home / "services/postgres/address.json", {"port": free.getsockname()[1]})
    with LocalServices(home) as first, LocalServices(home) as second:
        private_url = first.postgres()
        file = second.listen("127.0.0.1")
        assert second.postgres() == private_url
        assert answers(private_url)
        assert answers(worker_url(file))


def test_a_host_that_is_no_name_is_refused(new_home):
    with pytest.raises(SettingsError, match="an address of this machine"):
        LocalServices(new_home).listen("not..a..name")


def test_the_suites_cluster_keeps_its_databases_through_restarts(home):
    cluster = Cluster(home)
    url = cluster.new_database()
    query(url, "CREATE TABLE kept AS SELECT 7 AS value")
    cluster.restart(hard=True)
    assert "automatic recovery" in status(home).log.read_text()
    cluster.stop()
    assert not answers(url)
    cluster.start()
    assert query(url, "SELECT value FROM kept") == 7
    assert query(cluster.new_database(), "SELECT to_regclass('kept')") is None
    cluster.close()
