"""Deployed runs, and the runner that `up` keeps."""

import json
import threading
import uuid
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from prefect.client.schemas.objects import FlowRun

from db import liveness, runs, workers
from flows.runner.overlap import decide, occupancy
from pagemill.runs.machine import Process, this_process
from tests.support import deployments
from tests.support.deployments import pause, process_of
from tests.support.mill import asked, failing, files_in, text_of, wait_for, write_texts
from tests.support.scripted_engine import Hang

api, job, up = deployments.api, deployments.job, deployments.up


def due(hours_ago, *, by_hand=False, **settings):
    return FlowRun(
        flow_id=uuid.uuid4(),
        auto_scheduled=not by_hand,
        expected_start_time=datetime.now(UTC) - timedelta(hours=hours_ago),
        parameters={"job": settings},
    )


def skips(decision):
    return [flow_run for flow_run, _ in decision.skip]


def test_after_downtime_one_night_catches_up():
    nights, by_hand = [due(50), due(26), due(2)], due(30, by_hand=True)
    decision = decide([nights[0], by_hand, *nights[1:]], "free")
    assert (decision.start, decision.wait, skips(decision)) == (nights[2], [by_hand], nights[:2])


def test_while_the_job_runs_a_night_is_skipped_and_a_run_by_hand_waits():
    night, by_hand = due(0), due(0, by_hand=True)
    decision = decide([night, by_hand], "running")
    assert (decision.start, decision.wait, skips(decision)) == (None, [by_hand], [night])
    decision = decide([night, by_hand], "unsure")
    assert (decision.start, decision.wait, skips(decision)) == (None, [night, by_hand], [])


def test_a_night_does_not_catch_up_after_its_stop_at():
    stop = {"stop_at": f"{datetime.now(UTC) - timedelta(hours=1):%H:%M}", "timezone": "UTC"}
    assert decide([due(4, **stop)], "free").start is None
    assert decide([due(0.5, **stop)], "free").start


@pytest.mark.parametrize(
    ("purpose", "process", "silence", "expected"),
    [
        ("run", this_process(), 0, "running"),
        ("backfill", this_process(), 0, "free"),
        ("run", Process("here", this_process().machine, "999999999-1"), 0, "free"),
        ("run", Process("there", "there", "1-1"), 10, "unsure"),
        ("run", Process("there", "there", "1-1"), 40, "free"),
    ],
)
def test_the_ledger_says_whether_a_job_is_running(mill, purpose, process, silence, expected):
    mill.run("ocr")

    def begin(tx, job_id):
        workers.join(tx, job_id, runs.begin(tx, job_id, purpose, None), process, discovering=False)
        tx.run("UPDATE workers SET heartbeat_at = now() - %(s)s * interval '1s'", s=silence)
        return liveness.of_regular_runs(tx, str(mill.out))

    assert occupancy(mill.query(begin)) == expected


@pytest.mark.slow
def test_a_schedule_takes_new_files_stops_at_its_budget_and_finishes_next_time(
    pagemill, api, job, engine, up
):
    def ended(name):
        return [run for run in api.runs_of(job.name) if run["state_name"] == name] or pause()

    write_texts(job.source, "old.txt")
    pagemill("run", job.file)
    asked(engine)
    write_texts(job.source, "quick.txt", "slow.txt")
    engine.fault = failing("slow.txt", Hang())
    pagemill("deploy", job.write(schedule="* * * * *", time_budget="25s"))
    up()

    (first, *_) = wait_for(lambda: ended("OutOfTime"), 300)
    engine.fault = None
    assert first["auto_scheduled"]
    assert sorted(asked(engine, ".txt")) == [text_of("quick.txt"), text_of("slow.txt")]
    assert {"quick.txt", "slow.txt"} & files_in(job.out).keys() == {"quick.txt"}

    pagemill("down")
    up()
    wait_for(lambda: ended("Done"), 300)
    assert asked(engine, ".txt") == [text_of("slow.txt")]
    assert (job.out / "slow.txt").read_text() == text_of("slow.txt")
    pagemill("deploy", "--remove", job.file)


@pytest.mark.slow
def test_runs_that_fell_due_while_nothing_ran_do_not_pile_up(pagemill, api, job, engine, up):
    def states():
        now = datetime.now(UTC).isoformat()
        found = api.runs(
            deployments={"name": {"any_": [job.name]}},
            flow_runs={"expected_start_time": {"before_": now}},
        )
        pause()
        return [run["state_name"] for run in found]

    write_texts(job.source, "a.txt")
    engine.fault = failing("a.txt", Hang())
    pagemill("deploy", job.write(schedule="* * * * * */5"))
    missed = wait_for(lambda: len(found := states()) >= 3 and len(found))
    up()
    wait_for(lambda: engine.running)
    wait_for(lambda: "Running" in (found := states()) and found[-1] == "Skipped")
    assert states()[: missed - 1] == ["Skipped"] * (missed - 1)
    assert (states().count("Running"), engine.running) == (1, 1)
    pagemill("down")
    assert (states().count("Cancelled"), states().count("Running")) == (1, 0)
    pagemill("deploy", "--remove", job.file)


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_trouble_is_told_and_never_blocks_the_next_run(pagemill, api, job, engine, up, webhook):
    def told(state):
        subject = f"pagemill: {job.name}: {state}"
        return wait_for(lambda: [m["body"] for m in webhook.heard if m["subject"] == subject], 120)

    message = {"subject": "{{subject}}", "body": "{{body}}"}
    block = api.save_block("custom-webhook", name="hook", url=webhook.url, json_data=message)
    job.write(notify=f"custom-webhook/{block}", max_failure_rate=0.1, max_attempts=1)
    for _ in range(2):
        pagemill("deploy", job.file)
    write_texts(job.source, "a.txt")
    engine.fault = failing("a.txt", Hang())
    crashing = api.start(job.name)
    assert "pagemill up" in told("Late")[0]

    up()
    wait_for(lambda: engine.running)
    cancelled = api.start(job.name)
    wait_for(lambda: api.state(cancelled)["name"] == "Waiting" or pause())
    process_of(crashing).kill()
    assert crashing in told("Crashed")[0]

    wait_for(
        lambda: (len(engine.requests) > 1 and api.state(cancelled)["type"] == "RUNNING") or pause()
    )
    api.cancel(cancelled)
    assert "Stopped by its cancellation" in api.ending(cancelled)["message"]

    engine.fault = failing("a.txt")
    assert api.ending(api.start(job.name))["type"] == "FAILED"
    assert "1 of this run's 1 chunks failed" in told("TooManyFailures")[0]
    assert len(webhook.heard) == 3

    pagemill("deploy", job.write(notify=None))
    assert job.name not in str(api.post("/automations/filter"))
