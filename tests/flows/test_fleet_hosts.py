"""Three machines that share only Postgres, S3 and Prefect."""

import hashlib
import json
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from db import counts, fleet, liveness
from tests.support import deployments
from tests.support.deployments import FINAL, Job, PoolWorker, pause
from tests.support.hosts import Host, can_make_hosts
from tests.support.mill import text_of, wait_for
from tests.support.pgbouncer import PGBOUNCER, pgbouncer
from tests.support.scripted_engine_process import FakeExecutable

api, up, pool_workers = deployments.api, deployments.up, deployments.pool_workers

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1500),
    pytest.mark.skipif(not can_make_hosts(), reason="needs root and iproute2"),
    pytest.mark.skipif(not PGBOUNCER, reason="needs pgbouncer"),
]

KEYS = [f"{number}.txt" for number in range(60)]


@pytest.fixture
def hosts():
    with ExitStack() as stack:
        yield [stack.enter_context(Host(number)) for number in range(3)]


@pytest.fixture
def pooler(database_url, tmp_path):
    with pgbouncer(database_url, tmp_path) as port:
        yield port


def test_three_workers_finish_a_job_while_one_is_killed_and_one_is_cut_off(
    tmp_path, pagemill, api, s3_server, prefect_server, workspace, pooler, hosts, pool_workers, up
):
    bucket, pool, s3 = s3_server.new_bucket(), api.new_pool(), s3_server.client
    for key in KEYS:
        s3.put_object(Bucket=bucket, Key=f"in/{key}", Body=text_of(key).encode())
    pagemill.variables |= s3_server.environment
    pagemill.variables["PAGEMILL_DATABASE_URL"] = f"postgresql://any@127.0.0.1:{pooler}/ledger"
    for number, host in enumerate(hosts):
        variables = {
            "PAGEMILL_DATABASE_URL": f"postgresql://any@{host.reach(pooler)}/ledger",
            "AWS_ENDPOINT_URL": f"http://{host.reach(urlsplit(s3_server.endpoint).port)}",
            "PREFECT_API_URL": f"http://{host.reach(urlsplit(api.url).port)}/api",
            "PREFECT_API_AUTH_STRING": prefect_server.auth,
            "no_proxy": "*",
        }
        folder = tmp_path / f"host-{number}"
        pool_workers.append(PoolWorker(pool, folder, variables, prefix=host.prefix))

    # The engines are slow until the file is there, so that the faults meet work in flight.
    hurry, script = tmp_path / "hurry", tmp_path / "script.py"
    script.write_text(f"import os\ndelay = lambda body: 0.1 if os.path.exists('{hurry}') else 15\n")
    executable = FakeExecutable(tmp_path / "engine", script=script)
    places = {"source": f"s3://{bucket}/in", "destination": f"s3://{bucket}/out"}
    engine = {"engine": "vllm", "engine_path": str(executable.path), "model": "m", "concurrency": 2}
    job = Job(tmp_path / "job", **places, **engine, workers=3, work_pool=pool)
    pagemill("deploy", job.file)
    up()
    flow_run = api.start(job.name)

    def ledger(query, *args):
        return workspace.database.run(query, *args)

    wait_for(lambda: ledger(liveness.of_flow_run, flow_run) or pause(), 180)
    job_id = workspace.job(places["destination"]).id
    wait_for(lambda: len(executable.launches) == 3 or pause(), 400)
    wait_for(lambda: len(ledger(fleet.busy_workers, job_id)) >= 3 or pause())
    wait_for(lambda: ledger(counts.read, job_id).chunks.done or pause(), 180)
    pool_workers[0].kill()
    hosts[1].plug("down")
    wait_for(lambda: len(api.runs_of(f"{job.name} (worker)")) == 5 or pause(), 180)
    hurry.touch()

    assert api.ending(flow_run, 400)["name"] == "Done"
    assert sum("Lost " in line for line in api.logs(flow_run)) == 2

    def read(key):
        return s3.get_object(Bucket=bucket, Key=f"out/{key}")["Body"].read()

    def check_results():
        status = pagemill("status", places["destination"], "--json").json
        for counted in (status["documents"], status["chunks"]):
            assert (counted["done"], counted["failed"], counted["pending"]) == (len(KEYS), 0, 0)
        for key in KEYS:
            assert read(key).decode() == text_of(key)
            sidecar = json.loads(read(f"{key}.json"))
            assert sidecar["status"] == "done"
            assert hashlib.sha256(read(key)).hexdigest() in str(sidecar["files"])

    check_results()
    # Back again, it may publish anew what it held when it was cut off, and must spoil nothing.
    hosts[1].plug("up")
    wait_for(lambda: not pool_workers[1].has_a_run() or pause(), 300)
    check_results()
    assert all(run["state_type"] in FINAL for run in api.runs_of(f"{job.name} (worker)"))
