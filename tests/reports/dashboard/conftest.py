import httpx
import pytest
from prefect.settings import temporary_settings


@pytest.fixture
def prefect_api(prefect_server, tmp_path, monkeypatch):
    """A plain client of the suite's server, at which this process's Prefect points too."""
    monkeypatch.setenv("PAGEMILL_HOME", str(tmp_path / "home"))
    variables = prefect_server.environment().items()
    auth = tuple(prefect_server.auth.split(":"))
    with (
        temporary_settings({name: value for name, value in variables if "PREFECT" in name}),
        httpx.Client(
            base_url=prefect_server.api_url, auth=auth, trust_env=False, timeout=60
        ) as api,
    ):
        yield api


@pytest.fixture
def prefect_home(prefect_server, tmp_path_factory, worker_id):
    """The home whose local server the suite's is."""
    folder = tmp_path_factory.getbasetemp()
    return (folder if worker_id == "master" else folder.parent) / "shared-prefect"
