import os
import socket
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from pagemill.core.errors import OutageError
from pagemill.services import LocalServices, PrefectAccess, prefect_client_environment
from pagemill.services.files import write_record
from pagemill.services.prefect import Prefect
from tests.services.commands import PATIENCE, eventually, kill, owner, status

FLOW = """
from prefect import flow, task
@task
def step(number): pass
@flow
def steps():
    for number in range(40):
        step(number)
steps()
"""


def call(access: PrefectAccess, method: str, path: str, **options) -> httpx.Response:
    options.setdefault("auth", tuple(access.auth.split(":")))
    url = access.ui_url + path
    return httpx.request(method, url, timeout=PATIENCE, trust_env=False, **options)


def rows(database: Path, statement: str) -> list[tuple]:
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(statement).fetchall()


def installed_files() -> set[Path]:
    return set(Path(find_spec("prefect").origin).with_name("server").glob("*"))


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    return tmp_path_factory.mktemp("prefect")


@pytest.fixture(scope="module")
def access(place):
    """A server started from a folder and an environment that are full of traps."""
    (place / "user").mkdir()
    for module in ("prefect", "uvicorn", "psutil", "pagemill"):
        (place / f"{module}.py").write_text("raise SystemExit('imported from the wrong folder')")
    (place / ".env").write_text("PREFECT_SERVER_UI_ENABLED=false")
    before = installed_files()
    with LocalServices(place / "a home?%") as services:
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(place)
            patch.setenv("HOME", str(place / "user"))
            patch.setenv("PREFECT_SERVER_API_BASE_PATH", "/elsewhere")
            access = services.start_prefect()
        yield access
    assert installed_files() == before
    assert list((place / "user").iterdir()) == []


def test_a_request_made_at_once_waits_for_the_server(access):
    assert call(access, "GET", "/api/ready").status_code == 200


def test_it_needs_the_password(access, place):
    assert call(access, "POST", "/api/flows/filter").status_code == 200
    assert call(access, "POST", "/api/flows/filter", auth=None).status_code == 401
    password = access.auth.partition(":")[2]
    folder = place / "a home?%/services/prefect"
    holders = [p for p in folder.iterdir() if p.is_file() and password.encode() in p.read_bytes()]
    assert [(p.name, stat.S_IMODE(p.stat().st_mode)) for p in holders] == [("password", 0o600)]
    assert password not in repr(access)


def test_other_origins_are_refused_even_with_the_password(access):
    for origin, code in {access.ui_url: 200, "http://127.0.0.1:1": 403, "null": 403}.items():
        reply = call(access, "POST", "/api/flows/filter", headers={"Origin": origin})
        assert reply.status_code == code
    events = access.api_url.replace("http", "ws", 1) + "/events/out"
    with pytest.raises(InvalidStatus, match="403"):
        connect(events, origin="http://127.0.0.1:1", subprotocols=["prefect"], proxy=None)


def test_it_listens_on_loopback_only_and_sends_no_telemetry(access, place):
    settings = call(access, "GET", "/api/admin/settings").json()
    assert settings["server"]["analytics_enabled"] is False
    server = psutil.Process(owner(place / "a home?%", "prefect")["pid"])
    assert {link.laddr.ip for link in server.net_connections("inet")} == {"127.0.0.1"}


def test_the_ui_is_served_and_finds_the_api_on_any_port(access):
    page = call(access, "GET", "/", headers={"Accept": "text/html"}, follow_redirects=True)
    assert "<title>Prefect" in page.text
    assert call(access, "GET", "/ui-settings").json()["api_url"] == "/api"
    assert call(access, "GET", "/api/block_types/slug/secret").status_code == 200


def test_every_task_run_is_recorded_though_the_server_stops_right_after(new_home):
    with socket.create_server(("127.0.0.1", 0)) as taken, LocalServices(new_home) as services:
        (new_home / "services/prefect").mkdir(parents=True)
        write_record(new_home / "services/prefect/address.json", {"port": taken.getsockname()[1]})
        access = services.prefect()
        assert urlsplit(access.ui_url).port != taken.getsockname()[1]
        assert services.prefect_address() == access
        environment = {
            **os.environ,
            "http_proxy": f"http://127.0.0.1:{taken.getsockname()[1]}",
            **prefect_client_environment(new_home),
            **access.environment(),
        }
        subprocess.run([sys.executable, "-c", FLOW], env=environment, check=True, timeout=PATIENCE)
    database = new_home / "services/prefect/prefect.db"
    assert rows(database, "SELECT state_type FROM task_run") == [("COMPLETED",)] * 40
    with LocalServices(new_home) as services:
        assert not any(entry.running for entry in services.status())
        assert services.prefect_address() == access == services.start_prefect()


def test_workers_are_given_both_servers(new_home):
    with LocalServices(new_home) as services:
        file = services.listen("127.0.0.1")
        services.postgres()
        access = services.start_prefect()
    script = '. "$0"; echo $PREFECT_API_URL $PREFECT_API_AUTH_STRING $PAGEMILL_DATABASE_URL'
    url, auth, database = subprocess.check_output(["sh", "-c", script, file], text=True).split()
    assert (url, auth) == (access.api_url, access.auth)
    assert urlsplit(database).hostname == "127.0.0.1"


@pytest.mark.slow
@pytest.mark.parametrize("roles", [["pid"], ["supervisor"], ["supervisor", "pid"]])
def test_a_killed_server_comes_back_at_the_same_address(new_home, roles):
    with LocalServices(new_home) as services:
        access = services.prefect()
        before = owner(new_home, "prefect")["pid"]
        kill(new_home, *roles, name="prefect")
        eventually(lambda: owner(new_home, "prefect").get("pid") not in (None, before))
        assert services.prefect() == access
    assert not status(new_home, "prefect").running


@pytest.mark.slow
def test_a_damaged_database_is_reported_and_the_remedy_works(new_home):
    database = new_home / "services/prefect/prefect.db"
    database.parent.mkdir(parents=True)
    database.write_text("damaged" * 1000)
    with LocalServices(new_home) as services, pytest.raises(OutageError) as caught:
        services.prefect()
    assert "not a database" in str(caught.value)
    database.unlink()
    with LocalServices(new_home) as services:
        assert call(services.prefect(), "POST", "/api/flows/filter").json() == []


def test_old_runs_are_vacuumed(tmp_path, monkeypatch):
    from prefect.settings.models.server.services import ServerServicesDBVacuumSettings

    for name, value in Prefect(tmp_path, tmp_path)._environment().items():
        monkeypatch.setenv(name, value)
    assert {"events", "flow_runs"} <= ServerServicesDBVacuumSettings().enabled_vacuum_types
