"""A run's steps as Prefect's API and UI show them, and while Prefect hangs."""

import os
import signal

import psutil
import pytest
from playwright.sync_api import expect

from pagemill.services import LocalServices
from tests.support import deployments
from tests.support.browser import chromium, prefect_tab
from tests.support.deployments import FINAL, pause
from tests.support.mill import (
    Command,
    failing,
    files_in,
    numbered_records,
    wait_for,
    write_lines,
    write_texts,
)

api, job = deployments.api, deployments.job

PATIENTLY = {"timeout": 90_000}


def finished_run(api, job):
    """The job's flow run and its task runs by name, once the server has heard of their ends."""
    (flow_run,) = api.runs(flow_runs={"name": {"like_": job.name}})

    def ended():
        found = {task["name"]: task for task in api.task_runs(flow_run["id"])}
        is_whole = "report" in found and all(t["state_type"] in FINAL for t in found.values())
        return found if is_whole else pause()

    return flow_run, wait_for(ended)


def test_each_step_is_a_task_run_with_its_counts_log_and_place_in_the_graph(
    pagemill, api, job, engine, prefect_server, tmp_path
):
    write_texts(job.source, "a.txt", "b.txt", "bad.txt")
    engine.fault = failing("bad")
    said = pagemill("run", job.write(max_attempts=1), "--json", expect=3).json
    flow_run, tasks = finished_run(api, job)

    [name] = [name for name in tasks if name.startswith("partition 1, from ")]
    partition = tasks[name]
    assert partition["state_name"] == "DoneWithFailures"
    assert partition["state"]["message"] == "2 chunks done, 1 chunk failed, in 3 documents."
    assert tasks["discover"]["state"]["message"] == "Listed 3 files: 3 new, 0 changed, 0 missing."
    logs = api.post("/logs/filter", logs={"task_run_id": {"any_": [partition["id"]]}})
    log = " ".join(entry["message"] for entry in logs)
    assert all(key in log for key in ("a.txt", "b.txt", "bad.txt"))
    assert "words of" not in log

    nodes = dict(api.get(f"/flow_runs/{flow_run['id']}/graph-v2")["nodes"])
    assert {
        node["label"]: {nodes[parent["id"]]["label"] for parent in node["parents"]}
        for node in nodes.values()
    } == {
        "discover": set(),
        "plan": {"discover"},
        name: {"plan"},
        "publish": {name},
        "report": {"publish"},
    }
    labels = flow_run["labels"]
    assert (labels["pagemill.chunks.done"], labels["pagemill.chunks.failed"]) == (2, 1)
    assert labels["pagemill.run.exit_code"] == 3

    with chromium() as browser:
        tab = prefect_tab(browser, prefect_server)
        with tab.expect_response("**/graph-v2*") as drawn:
            tab.goto(said["links"]["run"])
        assert len(drawn.value.json()["nodes"]) == len(tasks)
        expect(tab.locator("canvas").first).to_be_visible(**PATIENTLY)
        tab.get_by_role("tab", name="Task Runs").click()
        for step in tasks:
            expect(tab.get_by_role("link", name=step, exact=True)).to_be_visible(**PATIENTLY)
        tab.screenshot(path=tmp_path / "graph.png", full_page=True)
        tab.get_by_role("link", name=name, exact=True).click()
        expect(tab.get_by_text("Documents: ").first).to_contain_text("bad.txt", **PATIENTLY)
        tab.screenshot(path=tmp_path / "partition.png", full_page=True)


@pytest.mark.slow
def test_a_partition_that_is_cut_short_says_so(pagemill, api, job, engine):
    write_lines(job.source / "r.jsonl", numbered_records(50))
    engine.delay = 0.2
    pagemill("run", job.write(token_budget=200, concurrency=1), expect=4)
    [partition] = [t for name, t in finished_run(api, job)[1].items() if "partition" in name]
    assert partition["state_name"] == "Stopped"
    assert f"Handed back: {50 - int(partition['state']['message'].split()[0])} chunks" in str(
        partition["state"]["message"]
    )


@pytest.mark.slow
def test_new_partitions_start_and_the_run_ends_while_prefect_hangs(
    tmp_path, database_url, job, engine
):
    write_lines(job.source / "r.jsonl", numbered_records(6000))
    with LocalServices(tmp_path / "prefect") as services:
        access = services.prefect()
        port = int(access.api_url.split(":")[2].partition("/")[0])
        listening = (c for c in psutil.net_connections("tcp") if c.status == psutil.CONN_LISTEN)
        [server] = {c.pid for c in listening if c.laddr.port == port}
        engine.fault = lambda body: os.kill(server, signal.SIGSTOP) if engine.count == 1 else None
        variables = access.environment() | {"PAGEMILL_DATABASE_URL": database_url}
        try:
            command = Command(tmp_path, PAGEMILL_HOME=tmp_path / "home", **variables)
            assert command("run", job.file, "--json").json["chunks"]["done"] == 6000
        finally:
            os.kill(server, signal.SIGCONT)
    assert "r.jsonl.json" in files_in(job.out)
