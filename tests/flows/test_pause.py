"""Pause and Resume in Prefect's UI."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support import deployments
from tests.support.deployments import pause, process_of
from tests.support.mill import asked, files_in, wait_for, write_texts

api, job, up = deployments.api, deployments.job, deployments.up

NAMES = [f"{number}.txt" for number in range(200)]


@pytest.fixture
def slow_job(job, engine):
    write_texts(job.source, *NAMES)
    engine.delay = 1
    job.write(concurrency=1)
    return job


def press_pause(api, flow_run):
    """Send what the UI's button sends."""
    timeout = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
    details = {"pause_timeout": timeout, "pause_reschedule": True}
    state = {"type": "PAUSED", "name": "Suspended", "state_details": details}
    api.post(f"/flow_runs/{flow_run}/set_state", state=state, force=True)


def test_a_paused_command_drains_and_exits(pagemill, api, slow_job, engine):
    process = pagemill.start("run", slow_job.file, "--json")
    wait_for(lambda: engine.running)
    (flow_run,) = api.runs(flow_runs={"name": {"like_": slow_job.name}})
    press_pause(api, flow_run["id"])
    ended = pagemill.finish(process)
    assert (ended.code, ended.json["run"]["stopped_by"]) == (4, "pause")
    assert engine.abandoned == 0 and "Traceback" not in ended.err
    state = api.state(flow_run["id"])
    assert state["type"] == "CANCELLED" and "pause" in state["message"].lower()


@pytest.mark.slow
def test_a_deployed_run_ends_its_process_and_resumes(pagemill, api, slow_job, engine, up, tmp_path):
    pagemill("deploy", slow_job.file)
    up()
    flow_run = api.start(slow_job.name)
    wait_for(lambda: engine.running)
    press_pause(api, flow_run)
    wait_for(lambda: not process_of(flow_run) or pause())
    state = api.state(flow_run)
    assert (state["name"], state["state_details"]["pause_timeout"]) == ("Suspended", None)
    assert "Resume it" in state["message"] and engine.abandoned == 0
    assert 0 < len(files_in(slow_job.out)) < len(NAMES)

    def task_states():
        return {task["name"]: task["state_type"] for task in api.task_runs(flow_run)}

    wait_for(lambda: task_states().get("report") == "COMPLETED" or pause())
    assert not {"RUNNING", "PAUSED", "CRASHED"} & set(task_states().values())

    engine.delay = 0
    api.post(f"/flow_runs/{flow_run}/resume")
    assert api.ending(flow_run)["name"] == "Done"
    assert len(asked(engine, "words of")) == len(NAMES)
    assert "Traceback" not in (tmp_path / "home/services/runner/runner.log").read_text()
