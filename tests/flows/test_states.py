"""What Prefect shows of a run that a command started."""

import asyncio
import signal

import pytest

from flows.failure_rate import FailureRate
from flows.pipeline import execute_run
from flows.states import final_state
from pagemill.core.errors import OutageError
from pagemill.runs.stopping import StopReason
from pagemill.services import LocalServices
from tasks.runtime.request import RunControl, RunRequest
from tests.support import deployments
from tests.support.deployments import Api, pause
from tests.support.mill import (
    Command,
    failing,
    numbered_records,
    wait_for,
    write_lines,
    write_texts,
)
from tests.support.scripted_engine import Hang

api, job = deployments.api, deployments.job


def judged(mill, kind="correct", control=None, **settings):
    order, watch = RunRequest("run", mill.settings(kind, **settings)), FailureRate()
    outcome = asyncio.run(
        execute_run(mill.workspace, order, control or RunControl(), None, [watch])
    )
    state = watch.final_state(outcome)
    return state.type.value, state.name


def test_each_ending_has_its_state(mill, engine):
    write_texts(mill.source, "a.txt")
    assert judged(mill, server=engine.url) == ("COMPLETED", "Done")
    write_texts(mill.source, "b.txt")
    engine.fault = failing("b.txt", Hang())
    assert judged(mill, server=engine.url, time_budget=1) == ("COMPLETED", "OutOfTime")
    (control := RunControl()).stop.make(StopReason.SIGNAL)
    assert judged(mill, server=engine.url, control=control) == ("CANCELLED", "Cancelled")
    engine.fault = failing("b.txt")
    assert judged(mill, server=engine.url, max_attempts=1) == ("COMPLETED", "DoneWithFailures")


def test_the_failure_rate_is_of_this_run_alone(mill, engine):
    settings = {"server": engine.url, "max_attempts": 1, "max_failure_rate": 0.25}
    engine.fault = failing("bad")
    write_texts(mill.source, "bad-1.txt", *(f"{n}.txt" for n in range(9)))
    assert judged(mill, **settings) == ("COMPLETED", "DoneWithFailures")
    write_texts(mill.source, "bad-2.txt", "10.txt")
    assert judged(mill, **settings) == ("FAILED", "TooManyFailures")
    assert judged(mill, **settings) == ("COMPLETED", "DoneWithFailures")


def test_a_run_stops_once_its_failure_rate_is_clearly_passed(mill, engine):
    write_lines(mill.source / "r.jsonl", numbered_records(3000))
    engine.fault, engine.delay = failing("1."), 0.01
    settings = {"max_attempts": 1, "max_failure_rate": 0.01, "concurrency": 8}
    assert judged(mill, server=engine.url, **settings) == ("FAILED", "TooManyFailures")
    assert mill.counts().chunks.pending > 1000


def test_a_run_without_prefect_stops_at_the_failure_rate_too(mill, engine):
    write_lines(mill.source / "r.jsonl", numbered_records(3000))
    engine.fault, engine.delay = failing("1."), 0.01
    settings = {"max_attempts": 1, "max_failure_rate": 0.01, "concurrency": 8}
    outcome = mill.run("correct", server=engine.url, **settings)
    assert (outcome.exit_code, outcome.stopped_by) == (4, StopReason.FAILURE_RATE)


def test_files_that_cannot_be_opened_count_towards_the_failure_rate(mill):
    (mill.source / "damaged.pdf").write_bytes(b"%PDF-1.7 and no more")
    assert judged(mill, "ocr", max_failure_rate=0.5) == ("FAILED", "TooManyFailures")


def test_only_our_own_errors_are_quoted():
    assert final_state(OutageError("Storage stayed away.")).message == "Storage stayed away."
    state = final_state(KeyError("the document's words"))
    assert state.is_failed()
    assert "words" not in state.message


@pytest.mark.slow
def test_task_runs_and_logs_outlast_a_local_server_that_stops_at_once(tmp_path, job):
    write_texts(job.source, "a.txt")
    said = Command(tmp_path, PAGEMILL_HOME=tmp_path / "home")("run", job.file, "--json").json
    with LocalServices(tmp_path / "home") as services:
        access = services.prefect()
        api = Api(access.api_url, access.auth)
        (flow_run,) = api.runs()
        tasks = {task["name"]: task["state_name"] for task in api.task_runs(flow_run["id"])}
        logs = api.logs(flow_run["id"])
    assert flow_run["id"] in said["links"]["run"]
    assert (flow_run["name"].split()[0], flow_run["state_name"]) == (job.name, "Done")
    steps = ["discover", "plan", "partition 1, from a.txt", "publish", "report"]
    assert tasks == dict.fromkeys(steps, "Completed")
    assert len(steps) < len(logs) <= len(steps) + 6, logs


def running(pagemill, api, job, engine):
    """A command whose one request hangs, and its flow run."""
    write_texts(job.source, "a.txt")
    engine.fault = failing("a.txt", Hang())
    process = pagemill.start("run", job.file)
    wait_for(lambda: engine.running)
    (flow_run,) = api.runs(flow_runs={"name": {"like_": job.name}})
    return process, flow_run["id"]


@pytest.mark.slow
def test_cancelling_drains_a_command(pagemill, api, job, engine):
    process, flow_run = running(pagemill, api, job, engine)
    api.cancel(flow_run)
    assert pagemill.finish(process).code == 4
    assert api.state(flow_run)["type"] == "CANCELLED"
    assert "Stopped by its cancellation" in api.state(flow_run)["message"]


@pytest.mark.slow
def test_the_next_run_marks_a_killed_one_as_crashed(pagemill, api, job, engine):
    process, flow_run = running(pagemill, api, job, engine)
    wait_for(lambda: "partition" in str(api.task_runs(flow_run)) or pause())
    process.send_signal(signal.SIGKILL)
    pagemill.finish(process)
    engine.fault = None
    pagemill("run", job.file)
    wait_for(lambda: api.state(flow_run)["type"] == "CRASHED" or pause())

    def endings():
        return {task["name"]: task["state_type"] for task in api.task_runs(flow_run)}

    wait_for(lambda: endings()["partition 1, from a.txt"] == "CRASHED" or pause())


@pytest.mark.slow
def test_wrong_settings_fail_the_flow_run(pagemill, api, job, engine):
    write_texts(job.source, "a.txt")
    engine.api_key = "not-given"
    pagemill("run", job.file, expect=2)
    (flow_run,) = api.runs(flow_runs={"name": {"like_": job.name}})
    assert flow_run["state_name"] == "Failed"
    assert "PAGEMILL_API_KEY" in flow_run["state"]["message"]
