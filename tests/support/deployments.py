"""A job file, and its flow runs as Prefect's API shows them."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from tests.support.mill import wait_for
from tests.support.relay import Relay

FINAL = ("COMPLETED", "FAILED", "CANCELLED", "CRASHED")


class Api:
    def __init__(self, url, auth):
        self.url = url
        self._http = httpx.Client(
            base_url=url, auth=tuple(auth.split(":", 1)), timeout=90, trust_env=False
        )

    def get(self, path):
        return self._ask("GET", path)

    def post(self, path, **body):
        return self._ask("POST", path, body)

    def _ask(self, method, path, body=None):
        for _ in range(10):  # Like Prefect's own client, since a busy SQLite gives 503.
            response = self._http.request(method, path, json=body)
            if response.status_code != 503:
                break
            pause()
        assert response.is_success, response.text
        return response.json()

    def deployments(self, name):
        return self.post("/deployments/filter", deployments={"name": {"any_": [name]}})

    def deployment(self, name):
        (found,) = self.deployments(name)
        return found

    def start(self, deployment, **parameters):
        path = f"/deployments/{self.deployment(deployment)['id']}/create_flow_run"
        return self.post(path, parameters=parameters)["id"]

    def runs(self, **filters):
        return self.post("/flow_runs/filter", sort="EXPECTED_START_TIME_ASC", **filters)

    def runs_of(self, deployment):
        return self.runs(deployments={"name": {"any_": [deployment]}})

    def state(self, flow_run):
        return self.get(f"/flow_runs/{flow_run}")["state"]

    def ending(self, flow_run, seconds=180):
        wait_for(lambda: self.state(flow_run)["type"] in FINAL or pause(), seconds)
        return self.state(flow_run)

    def cancel(self, flow_run):
        self.post(f"/flow_runs/{flow_run}/set_state", state={"type": "CANCELLING"})

    def task_runs(self, flow_run):
        return self.post("/task_runs/filter", flow_runs={"id": {"any_": [flow_run]}})

    def logs(self, flow_run):
        found = self.post("/logs/filter", logs={"flow_run_id": {"any_": [flow_run]}})
        return [entry["message"] for entry in found]

    def save_block(self, block_type, /, **data):
        """Returns the name that it gives the block."""
        type_id = self.get(f"/block_types/slug/{block_type}")["id"]
        schemas = self.post(
            "/block_schemas/filter", block_schemas={"block_type_id": {"any_": [type_id]}}
        )
        ids = {"block_type_id": type_id, "block_schema_id": schemas[0]["id"]}
        return self.post("/block_documents/", name=unique("block"), data=data, **ids)["name"]

    def new_pool(self):
        from prefect.workers.process import ProcessWorker

        template = ProcessWorker.get_default_base_job_template()
        made = self.post(
            "/work_pools/", name=unique("pool"), type="process", base_job_template=template
        )
        return made["name"]


def pause():
    """For a `wait_for` that asks Prefect, which is slow to answer."""
    time.sleep(0.3)


def unique(stem):
    return f"{stem}-{uuid.uuid4().hex[:8]}"


class Job:
    """A job that corrects the files of `source`, with a name of its own on the shared server."""

    def __init__(self, folder, **settings):
        self.name = unique("job")
        self.source, self.out, self.file = folder / "source", folder / "out", folder / "job.toml"
        self.source.mkdir(parents=True, exist_ok=True)
        self._settings = {"kind": "correct", "source": "source", "destination": "out"}
        self.write(**{"name": self.name} | settings)

    def write(self, **changes):
        self._settings |= changes
        given = {name: value for name, value in self._settings.items() if value is not None}
        self.file.write_text("".join(f"{name} = {_toml(value)}\n" for name, value in given.items()))
        return self.file


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_toml(one)}" for name, one in value.items()) + "}"
    return json.dumps(value)


def process_of(flow_run):
    """The process that the runner started for a flow run."""
    for process in psutil.process_iter(["cmdline"]):
        if process.info["cmdline"] and process.info["cmdline"][-2:] == [
            "flows.runner.child",
            flow_run,
        ]:
            return process
    return None


def _info(process):
    try:
        return process.as_dict(["cmdline"])
    except psutil.NoSuchProcess:
        return {}


class PoolWorker:
    """`prefect worker start`, as a user would run it."""

    def __init__(self, pool, folder, variables, *, limit=1, prefix=()):
        folder.mkdir()
        homes = {"PAGEMILL_HOME": str(folder / "home"), "PREFECT_HOME": str(folder / "prefect")}
        command = [Path(sys.executable).with_name("prefect"), "worker", "start", "--pool", pool]
        self.log = folder / "log"
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                [*prefix, *command, "--limit", str(limit), "--install-policy", "never"],
                cwd=folder,
                env=os.environ | homes | {"PREFECT_WORKER_QUERY_SECONDS": "2"} | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def family(self):
        """It and all that it has started."""
        with suppress(psutil.NoSuchProcess):
            if self._process.poll() is None:
                return [me := psutil.Process(self._process.pid), *me.children(recursive=True)]
        return []

    def has_a_run(self):
        return any(
            "prefect.engine" in (info.get("cmdline") or ()) for info in map(_info, self.family())
        )

    def kill(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        self._process.wait()


@pytest.fixture
def api(prefect_server):
    return Api(prefect_server.api_url, prefect_server.auth)


@pytest.fixture
def job(tmp_path, engine):
    return Job(tmp_path / "job", server=engine.url)


@pytest.fixture
def up(pagemill):
    """Call it for `pagemill up`. Whatever happens, `down` follows."""
    yield lambda: pagemill("up", "--json").json
    pagemill("down")


@pytest.fixture
def relay(pagemill, prefect_server):
    """The command reaches Prefect through this."""
    relay = Relay(urlsplit(prefect_server.api_url).port)
    pagemill.variables["PREFECT_API_URL"] = f"http://127.0.0.1:{relay.port}/api"
    yield relay
    relay.cut()


@pytest.fixture
def pool_workers():
    """A list for `PoolWorker`s, which are killed when the test ends."""
    workers = []
    yield workers
    for worker in workers:
        worker.kill()
        print(worker.log.read_text()[-4000:])
