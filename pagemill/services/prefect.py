"""The local Prefect server: how it is launched and how it is reached."""

import os
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from pagemill.core.import_path import python_module
from pagemill.services.addresses import EVERY_IPV4_ADDRESS, LOOPBACK, open_port, resolve, url_host
from pagemill.services.files import (
    make_private_folder,
    read_record,
    remembered_password,
    write_record,
)
from pagemill.services.service import Service
from pagemill.services.spec import Launch, ProcessSpec

DATABASE_FILE = "prefect.db"
PAGES_VARIABLE = "PAGEMILL_SERVER_PAGES"
USER = "pagemill"
DEFAULT_PORT = 4200
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
REMEDY = (
    "Mend that and try again, or set PREFECT_API_URL to another Prefect server. "
    f"If {DATABASE_FILE} beside the log is damaged, move it away and deploy your jobs again: "
    "it holds run history and schedules, and no results."
)


@dataclass(frozen=True)
class PrefectAccess:
    """The address and password of the local Prefect server."""

    api_url: str
    ui_url: str
    auth: str = field(repr=False)
    """`user:password`"""

    def environment(self) -> dict[str, str]:
        """The variables that a Prefect client in this or a child process needs."""
        return {
            "PREFECT_API_URL": self.api_url,
            "PREFECT_UI_URL": self.ui_url,
            "PREFECT_API_AUTH_STRING": self.auth,
            **_proxy_exemption(urlsplit(self.api_url).hostname or LOOPBACK),
        }


def prefect_client_environment(home: Path) -> dict[str, str]:
    """Return variables that keep Prefect's files under our home and its telemetry off."""
    folder = home / "prefect"
    with suppress(OSError):  # A client can do without, and Prefect says so itself.
        make_private_folder(folder)
    return {"PREFECT_HOME": str(folder), **NO_TELEMETRY}


def _proxy_exemption(host: str) -> dict[str, str]:
    """Exempt the host from proxies, which cannot reach it and must not see the password."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if exempt != "*" and host not in exempt.split(","):
        exempt = f"{exempt},{host}".lstrip(",")
    return {"no_proxy": exempt, "NO_PROXY": exempt}


class Prefect:
    """The local Prefect server of one home."""

    def __init__(self, folder: Path, pages: Path) -> None:
        self._folder, self._pages = folder, pages
        self.service = Service(folder, REMEDY)

    @property
    def port(self) -> int | None:
        return read_record(self._folder / "address.json").get("port")

    def access(self, host: str = LOOPBACK) -> PrefectAccess:
        ui_url = f"http://{url_host(host)}:{self.port}"
        password = remembered_password(self._folder / "password")
        return PrefectAccess(f"{ui_url}/api", ui_url, f"{USER}:{password}")

    def launch(self, host: str | None) -> Launch:
        # The server inherits the bound sockets, so early requests wait instead of being refused.
        address = resolve(host) if host else LOOPBACK
        addresses = {address} if address == EVERY_IPV4_ADDRESS else {address, LOOPBACK}
        with ExitStack() as stack:
            listeners = open_port(sorted(addresses), self.port or DEFAULT_PORT)
            for listener in listeners:
                stack.enter_context(listener)
            write_record(self._folder / "address.json", {"port": listeners[0].getsockname()[1]})
            environment = self._environment()
            sockets = [listener.detach() for listener in listeners]
        argv = python_module("pagemill.services.prefect_server", *map(str, sockets))
        return ProcessSpec(argv, sockets=sockets, host=host), environment

    def is_ready(self) -> bool:
        with closing(HTTPConnection(LOOPBACK, self.port, timeout=1)) as connection:
            try:
                connection.request("GET", "/api/health")
                return connection.getresponse().status == HTTPStatus.OK
            except (OSError, HTTPException):
                return False

    def _environment(self) -> dict[str, str]:
        """Return the server's variables, without any that are meant for another Prefect."""
        access = self.access()
        ours = {key: value for key, value in os.environ.items() if not key.startswith("PREFECT_")}
        return ours | {
            **NO_TELEMETRY,
            PAGES_VARIABLE: str(self._pages),
            "PREFECT_HOME": str(self._folder),
            # Relative to the server's folder, whose name need not be valid in a URL.
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{DATABASE_FILE}",
            "PREFECT_SERVER_API_AUTH_STRING": access.auth,
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": access.ui_url,
            # By default each event is a transaction, and a backlog of them delays the stop.
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
            "PREFECT_UI_URL": access.ui_url,  # For the links in notifications.
            # By default runs, task runs and logs are kept for ever. This drops them after 90 days.
            "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
            "PREFECT_SERVER_UI_API_URL": "/api",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self._folder / "ui"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        }
