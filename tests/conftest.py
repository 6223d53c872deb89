"""The suite's environment, how it runs in parallel, and the fixtures that most tests share."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from xdist.scheduler import LoadFileScheduling

from pagemill.core.capacity import usable_cpus

WORKERS_PER_CPU = 2
"""Many tests mostly wait for a server or a timer."""
MOST_WORKERS = 8

# Tests start hundreds of Python processes. Without bytecode, each would compile pagemill again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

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


def pytest_xdist_auto_num_workers(config):
    """Run folders in parallel. Run files, `-k`, `--lf` and real engines in this process."""
    option = config.option
    is_narrow = option.keyword or option.lf or not any(Path(arg).is_dir() for arg in config.args)
    has_engines = not option.markexpr or "engines" in option.markexpr.replace("not engines", "")
    return 0 if is_narrow or has_engines else min(WORKERS_PER_CPU * usable_cpus(), MOST_WORKERS)


class Scheduling(LoadFileScheduling):
    """Gives a worker whole files, so that a module's fixtures are made once.

    Tests of flows share no such fixture and can take minutes, so they are given out one by one.
    """

    def _split_scope(self, nodeid):
        return nodeid if nodeid.startswith("tests/flows/") else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return Scheduling(config, log)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """This worker's own Postgres."""
    from tests.support.postgres import Cluster

    cluster = Cluster(tmp_path_factory.mktemp("postgres"), fsync=False)
    yield cluster
    cluster.close()


@pytest.fixture(scope="session")
def s3_server():
    from tests.support.s3 import S3Server

    server = S3Server()
    yield server
    server.close()


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory, worker_id):
    """The `PrefectAccess` of one server that all workers share. The last to leave stops it."""
    from pagemill.services import LocalServices

    folder = tmp_path_factory.getbasetemp()
    shared = folder if worker_id == "master" else folder.parent
    with LocalServices(shared / "shared-prefect") as services:
        yield services.prefect()


@pytest.fixture
def database_url(cluster):
    """A new ledger with the current schema. `cluster.new_database()` gives an empty database."""
    url = cluster.new_ledger()
    yield url
    cluster.drop(url)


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
