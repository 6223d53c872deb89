"""A job that fans out to real Prefect process workers."""

import uuid

import pytest
from prefect.states import Running, Scheduled

from db import fleet, liveness, runs, workers
from db.documents import ClaimScope
from db.workers import WorkerStats
from flows.fleet import roster
from flows.fleet.roster import FleetWorker, Roster
from pagemill.runs.machine import this_process
from pagemill.runs.stopping import StopReason
from tests.support import deployments
from tests.support.deployments import FINAL, PoolWorker, pause
from tests.support.mill import failing, files_in, wait_for, write_texts
from tests.support.scripted_engine import Hang

api, job, up = deployments.api, deployments.job, deployments.up
pool_workers = deployments.pool_workers


def test_a_worker_leaves_when_it_is_recalled_or_its_run_has_no_leader(mill):
    def check(tx, job_id):
        run_id = runs.begin(tx, job_id, "run", None)
        leader, one, other = (
            workers.join(tx, job_id, run_id, this_process(), discovering=False) for _ in range(3)
        )
        assert [found.leads for found in liveness.of_run(tx, run_id)] == [True, False, False]
        fleet.recall(tx, one, StopReason.NO_WORK)
        fleet.recall(tx, one, StopReason.CANCELLATION)
        assert [fleet.reason_to_leave(tx, w) for w in (one, other)] == ["lack of work", None]
        workers.leave(tx, ClaimScope(job_id, leader, ""), WorkerStats({}, [], False, False, 0))
        assert fleet.reason_to_leave(tx, other) == StopReason.RUN_ENDED

    mill.run("ocr")
    mill.query(check)


def test_replacements_are_bounded_and_old_losses_are_forgiven(monkeypatch):
    workers = Roster(2)
    for _ in range(2 * roster.LOSSES_PER_WORKER):
        assert workers.may_replace
        member = FleetWorker(uuid.uuid4(), "worker")
        workers.members[member.flow_run] = member
        workers.lose(member, "It crashed.")
    assert not workers.may_replace
    monkeypatch.setattr(roster, "LOSS_WINDOW_SECONDS", 0)
    assert workers.may_replace


def test_waiting_in_the_pools_queue_is_not_idleness():
    queued, stuck = (
        FleetWorker(uuid.uuid4(), "w", s, active_at=0) for s in (Scheduled(), Running())
    )
    workers = Roster(2)
    workers.members = {member.flow_run: member for member in (queued, stuck)}
    workers.update([], set(), work_waits=True)
    assert queued.active_at > stuck.active_at == 0


@pytest.fixture
def start_pool(tmp_path, pagemill, api, job, pool_workers):
    """Gives the job a pool with one Prefect worker, which has these variables besides."""

    def start(**variables):
        job.write(work_pool=(pool := api.new_pool()), workers=2)
        shared = {k: v for k, v in pagemill.variables.items() if k != "PAGEMILL_HOME"}
        pool_workers.append(PoolWorker(pool, tmp_path / "node", shared | variables, limit=4))

    return start


def worker_endings(api, job):
    def runs():
        return api.runs_of(f"{job.name} (worker)")

    wait_for(lambda: all(run["state_type"] in FINAL for run in runs()) or pause())
    assert all(run["infrastructure_pid"] or not run["run_count"] for run in runs()), (
        "not the pool's"
    )
    return [run["state_name"] for run in runs()]


@pytest.mark.slow
def test_workers_take_secrets_from_blocks_and_leave_when_idle_or_cancelled(
    pagemill, api, job, engine, start_pool, up, database_url
):
    write_texts(job.source, "done already.txt")
    pagemill("run", job.file)
    start_pool(PAGEMILL_DATABASE_URL="")
    engine.api_key = "from-a-block"
    secrets = {"PAGEMILL_API_KEY": engine.api_key, "PAGEMILL_DATABASE_URL": database_url}
    blocks = {name: api.save_block("secret", value=value) for name, value in secrets.items()}
    pagemill("deploy", job.write(secrets=blocks))
    up()
    assert api.ending(api.start(job.name))["name"] == "Done"
    assert worker_endings(api, job) == []

    names = {f"{number}.txt" for number in range(12)}
    write_texts(job.source, "hangs.txt", *names)
    engine.fault = failing("hangs", Hang())
    flow_run = api.start(job.name)

    def messages():
        return str([run["state"]["message"] for run in api.runs_of(f"{job.name} (worker)")])

    wait_for(lambda: "lack of work" in messages() or pause(), 300)
    api.cancel(flow_run)
    assert api.ending(flow_run)["type"] == "CANCELLED"
    assert sorted(worker_endings(api, job)) == ["Cancelled", "Stopped"]
    assert names <= files_in(job.out).keys()
    in_prefect = api.runs(flow_runs={"name": {"like_": job.name}})
    in_prefect += [api.logs(run["id"]) for run in in_prefect]
    assert not any(secret in str(in_prefect) for secret in secrets.values())


@pytest.mark.slow
def test_workers_keep_to_the_runs_budgets_and_choice(pagemill, api, job, engine, start_pool):
    start_pool()
    write_texts(job.source, *(f"{n}.txt" for n in range(40)))
    job.write(concurrency=1)
    engine.delay = 1
    said = pagemill("run", job.file, "--token-budget", 200, "--json", expect=4).json
    assert said["run"]["stopped_by"] == "token budget"
    assert 0 < said["run"]["chunks_done"] == said["chunks"]["done"] < 40
    before = len(worker_endings(api, job))

    engine.fault = failing(".txt", Hang())
    said = pagemill("run", job.file, "--time-budget", 90, "--json", expect=4).json
    assert said["run"]["stopped_by"] == "time budget"
    assert worker_endings(api, job)[before:] == ["OutOfTime", "OutOfTime"]

    engine.fault = None
    engine.reset_stats()
    done = next(name for name in files_in(job.out) if name.endswith(".txt"))
    pagemill("backfill", job.out, "--include", done, "--time-budget", "10m", expect=4)
    assert (engine.count, len(worker_endings(api, job))) == (1, before + 3)


@pytest.mark.slow
def test_a_worker_with_wrong_settings_ends_the_run(pagemill, api, job, start_pool, cluster):
    start_pool(PAGEMILL_DATABASE_URL=cluster.new_database())
    write_texts(job.source, "a.txt")
    assert "another ledger than its run" in pagemill("run", job.file, expect=2).err
    assert worker_endings(api, job) == ["Refused"]


@pytest.mark.slow
def test_a_pool_without_workers_ends_the_run_and_keeps_no_queue(pagemill, api, job):
    write_texts(job.source, "a.txt")
    job.write(work_pool=api.new_pool(), workers=3, start_timeout=20)
    assert "No worker of the work pool" in pagemill("run", job.file, expect=1).err
    assert worker_endings(api, job) == ["Cancelled"]
