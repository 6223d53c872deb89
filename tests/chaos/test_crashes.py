"""One fault at a time, against real processes and servers."""

import errno
import os
import signal
import threading

import pytest

from db import workers
from pagemill.storage.folder import store as folder
from tests.support.mill import (
    files_in,
    numbered_records,
    text_of,
    wait_for,
    write_lines,
    write_texts,
)
from tests.support.s3 import FlakyProxy
from tests.support.scripted_engine import ScriptedEngine, last_text


def test_after_kill_9_a_rerun_resumes_at_once_and_repeats_only_what_was_in_flight(
    pagemill, mill, engine, monkeypatch
):
    write_lines(mill.source / "r.jsonl", numbered_records(200))
    mill.run("correct", server=engine.url, concurrency=4, purpose="plan")
    engine.delay = 0.1
    process = pagemill.start("worker", "out")
    wait_for(lambda: engine.count > 40)
    process.kill()
    engine.delay = 0
    monkeypatch.setattr(workers, "LEASE_SECONDS", 10**6)
    assert mill.run("correct", server=engine.url).counts.documents.done == 200
    assert engine.count <= 200 + 4


def test_two_runs_at_once_share_the_work(pagemill, mill, engine):
    write_texts(mill.source, *(f"{n}.txt" for n in range(40)))
    engine.delay = lambda body: 0.1 if engine.peak_in_flight > 1 else 3
    job = ("correct", "source", "out", "--server", engine.url, "--concurrency", 1, "--json")
    both = [pagemill.finish(process) for process in [pagemill.start(*job) for _ in "ab"]]
    assert [ended.code for ended in both] == [0, 0]
    shares = [ended.json["run"]["chunks_done"] for ended in both]
    assert (sum(shares), engine.count, all(shares)) == (40, 40, True)


def test_a_frozen_worker_that_wakes_cannot_overwrite_a_newer_result(
    pagemill, mill, engine, monkeypatch
):
    write_texts(mill.source, "a.txt")
    mill.run("correct", server=engine.url, guard="off", purpose="plan")
    engine.reply, engine.delay = lambda body: "The sleeper's reply.", 1
    sleeper = pagemill.start("worker", "out", "--json")
    wait_for(lambda: engine.running)
    sleeper.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(workers, "LEASE_SECONDS", 1)
    with ScriptedEngine(lambda body: "The rescuer's reply.") as other:
        assert mill.resume("worker", server=other.url).exit_code == 0
    rescued = files_in(mill.out)
    sleeper.send_signal(signal.SIGCONT)

    assert pagemill.finish(sleeper).json["run"]["chunks_done"] == 0
    assert files_in(mill.out) == rescued
    assert rescued["a.txt"] == b"The rescuer's reply."


@pytest.mark.parametrize("hard", [False, True])
def test_a_restart_of_postgres_only_delays_a_run(mill, engine, cluster, hard):
    write_lines(mill.source / "r.jsonl", numbered_records(300))
    engine.delay = 0.05
    restart = threading.Thread(
        target=lambda: wait_for(lambda: engine.count > 50) and cluster.restart(hard)
    )
    restart.start()
    outcome = mill.run("correct", server=engine.url, concurrency=4)
    restart.join()
    assert (outcome.exit_code, outcome.counts.documents.done, engine.count) == (0, 300, 300)


def test_a_full_disk_ends_the_run_and_loses_no_inference(mill, engine, monkeypatch):
    write_texts(mill.source, "a.txt", "b.txt")
    place = folder.place

    def full(temporary, path, move):
        if "_pagemill" not in path.parts:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        place(temporary, path, move)

    with monkeypatch.context() as patch:
        patch.setattr(folder, "place", full)
        outcome = mill.run("correct", server=engine.url)
    assert (outcome.exit_code, "free some space" in str(outcome.error)) == (1, True)
    assert mill.run("correct", server=engine.url).counts.documents.done == 2
    assert engine.completed == 2


def test_bucket_to_bucket_through_a_spell_of_errors(mill, engine, s3_server, monkeypatch):
    for variable, value in s3_server.environment.items():
        monkeypatch.setenv(variable, value)
    s3, bucket, proxy = s3_server.client, s3_server.new_bucket(), FlakyProxy(s3_server.endpoint)
    keys = ["a.txt", "x//y +%.txt", "ä/日本.txt"]
    for key in keys:
        s3.put_object(Bucket=bucket, Key=f"in/{key}", Body=text_of(key).encode())
    engine.fault = lambda body: proxy.fail_for(2) if "a.txt" in last_text(body) else None
    job = {"source": f"s3://{bucket}/in", "destination": f"s3://{bucket}/in/out"}
    job |= {"source_endpoint": proxy.endpoint, "destination_endpoint": proxy.endpoint}
    try:
        assert mill.run("correct", server=engine.url, **job).exit_code == 0
        proxy.requests.clear()
        assert mill.run("correct", server=engine.url, **job).counts.documents.done == 3
    finally:
        proxy.close()
    assert not [seen for seen in proxy.requests if ".txt" in seen.path]
    for key in keys:
        assert (
            s3.get_object(Bucket=bucket, Key=f"in/out/{key}")["Body"].read()
            == text_of(key).encode()
        )
