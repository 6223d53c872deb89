"""The local Prefect server: how it is launched and how it is reached."""

import base64
import os
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from pagemill.services.addresses import LOOPBACK, open_port, resolve, url_host
from pagemill.services.files import read_record, remembered_password, write_record
from pagemill.services.orders import Launch, Orders
from pagemill.services.processes import python_module
from pagemill.services.service import Service

USER = "pagemill"
DEFAULT_PORT = 4200
REMEDY = "Mend that and try again, or set PREFECT_API_URL to another Prefect server."


@dataclass(frozen=True)
class PrefectAccess:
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
        }


def prefect_client_environment(home: Path) -> dict[str, str]:
    """Keeps Prefect's files under pagemill's home and its telemetry off, with any server."""
    return {
        "PREFECT_HOME": str(home / "prefect"),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
    }


class Prefect:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._folder = home / "services" / "prefect"
        self.service = Service(self._folder, REMEDY)

    def access(self, host: str = LOOPBACK) -> PrefectAccess:
        ui_url = f"http://{url_host(host)}:{self.port}"
        password = remembered_password(self._folder / "password")
        return PrefectAccess(f"{ui_url}/api", ui_url, f"{USER}:{password}")

    @property
    def port(self) -> int | None:
        return read_record(self._folder / "address.json").get("port")

    def launch(self, host: str | None) -> Launch:
        raise NotImplementedError

    def is_ready(self) -> bool:
        raise NotImplementedError
