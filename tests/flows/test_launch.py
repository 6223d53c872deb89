"""Runs, while Prefect is away."""

import pytest

from tests.support import deployments
from tests.support.deployments import process_of
from tests.support.mill import files_in, wait_for, write_texts

api, job, up, relay = deployments.api, deployments.job, deployments.up, deployments.relay

pytestmark = pytest.mark.slow


def flow_runs(api, job):
    return api.runs(flow_runs={"name": {"like_": job.name}})


def reports(job):
    return list(job.out.glob("_pagemill/*/*Z-*.json"))


def test_a_command_does_without_prefect_unless_it_needs_a_fleet(pagemill, job, relay):
    write_texts(job.source, "a.txt")
    relay.cut()
    assert "goes on without Prefect" in pagemill("run", job.file).err
    assert "a.txt" in files_in(job.out)
    job.write(work_pool="gpus", time_budget="20s")
    assert "started through Prefect" in pagemill("run", job.file, expect=1).err


def test_a_command_tells_its_state_once_prefect_is_back(pagemill, api, job, engine, relay):
    write_texts(job.source, "a.txt")
    engine.fault = lambda body: relay.cut()
    process = pagemill.start("run", job.file)
    wait_for(lambda: reports(job))
    relay.mend()
    assert pagemill.finish(process).code == 0
    assert [run["state_name"] for run in flow_runs(api, job)] == ["Done"]


def test_the_next_run_tells_a_state_that_a_command_could_not(pagemill, api, job, engine, relay):
    write_texts(job.source, "a.txt")
    engine.fault = lambda body: relay.cut()
    pagemill("run", job.file)
    assert [run["state_name"] for run in flow_runs(api, job)] == ["Running"]
    engine.fault = None
    relay.mend()
    pagemill("run", job.file)
    assert [run["state_name"] for run in flow_runs(api, job)] == ["Done", "Done"]


def test_a_deployed_run_outlasts_outages_at_its_start_and_end(
    pagemill, api, job, engine, relay, up
):
    write_texts(job.source, "a.txt")
    pagemill("deploy", job.file)
    up()
    flow_run = api.start(job.name)
    first = wait_for(lambda: process_of(flow_run))
    relay.cut()
    wait_for(lambda: process_of(flow_run) != first)
    assert not files_in(job.out)

    engine.fault = lambda body: relay.cut()
    relay.mend()
    wait_for(lambda: reports(job))
    assert api.state(flow_run)["type"] == "RUNNING"
    relay.mend()
    assert api.ending(flow_run)["name"] == "Done"
    assert "Done after" in api.state(flow_run)["message"]
