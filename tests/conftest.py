import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

for name in list(os.environ):
    if name.startswith(("AWS_", "PREFECT_", "PAGEMILL_")) and not name.startswith("PAGEMILL_TEST"):
        del os.environ[name]
_prefect_home = tempfile.TemporaryDirectory(prefix="pagemill-tests-")
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    PREFECT_HOME=_prefect_home.name,
)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    from tests.support.postgres import Cluster

    cluster = Cluster(tmp_path_factory.mktemp("postgres"))
    yield cluster
    cluster.close()


@pytest.fixture(scope="session")
def s3_server():
    from tests.support.s3 import S3Server

    server = S3Server()
    yield server
    server.close()


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """A `PrefectAccess`."""
    from pagemill.services import LocalServices

    with LocalServices(tmp_path_factory.mktemp("prefect")) as services:
        yield services.prefect()


@pytest.fixture
def database_url(cluster):
    return cluster.new_database()


@pytest.fixture
def workspace(database_url, tmp_path):
    from pagemill.core.environment import Environment
    from tasks.runtime.workspace import Workspace

    with Workspace(Environment(home=tmp_path / "home", database_url=database_url)) as workspace:
        yield workspace


@pytest.fixture
def mill(workspace, tmp_path):
    from tests.support.mill import Mill

    return Mill(workspace, tmp_path)


@pytest.fixture
def pagemill(database_url, prefect_server, tmp_path):
    """The command, on the same ledger as `mill` and on the suite's Prefect server."""
    from tests.support.mill import Command

    command = Command(
        tmp_path,
        PAGEMILL_HOME=tmp_path / "home",
        PAGEMILL_DATABASE_URL=database_url,
        **prefect_server.environment(),
    )
    yield command
    command.close()


@pytest.fixture
def engine():
    from tests.support.scripted_engine import ScriptedEngine

    with ScriptedEngine() as engine:
        yield engine
