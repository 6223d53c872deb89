import threading
import time

import pytest

from db import history, runs
from pagemill.core.errors import StoppedEarly
from pagemill.runs.stopping import StopReason
from tasks.runtime.request import RunControl
from tests.support.mill import (
    asked,
    numbered_records,
    text_of,
    wait_for,
    write_lines,
    write_texts,
)
from tests.support.scripted_engine_faults import Hang
from tests.support.scripted_engine_process import FakeExecutable


def test_a_time_budget_leaves_the_rest_to_the_next_run_and_repeats_nothing(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", numbered_records(300))
    engine.delay = 0.2
    outcome = correct(time_budget=4, concurrency=2)
    assert (outcome.exit_code, outcome.stopped_by) == (4, "time budget")
    assert 0 < outcome.counts.chunks.done < 300
    engine.delay = 0
    assert correct().exit_code == 0
    assert engine.completed == 300


def test_work_that_is_cut_off_spends_no_attempt(mill, engine, correct):
    write_texts(mill.source, "a.txt")
    engine.fault = lambda body: Hang()
    assert correct(time_budget=3, max_attempts=1).exit_code == 4
    [unit] = mill.query(history.find, "a.txt")["units"]
    assert (unit["status"], unit["attempts_spent"], unit["crashes"]) == ("pending", 0, 0)


def test_the_budget_covers_an_engine_that_is_still_starting(mill, tmp_path):
    write_texts(mill.source, "a.txt")
    slow = FakeExecutable(tmp_path / "engine", start_delay=3600)
    outcome = mill.run(
        "correct", engine="vllm", engine_path=str(slow.path), model="m", time_budget=3
    )
    assert (outcome.exit_code, outcome.counts.chunks.pending) == (4, 1)


def test_a_token_budget_stops_the_run_near_its_limit(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", numbered_records(2000))
    outcome = correct(token_budget=3000, concurrency=2)
    assert (outcome.exit_code, outcome.stopped_by) == (4, "token budget")
    each = outcome.stats.tokens / outcome.counts.chunks.done
    assert 3000 <= outcome.stats.tokens <= 3000 + 4 * each


def test_a_stop_request_finishes_and_publishes_what_is_in_flight(mill, engine, correct):
    write_texts(mill.source, *(f"{n}.txt" for n in range(10)))
    engine.delay, control = 1.5, RunControl()
    stopper = threading.Thread(
        target=lambda: (
            wait_for(lambda: engine.running == 2) and control.stop.make(StopReason.SIGNAL)
        )
    )
    stopper.start()
    outcome = correct(concurrency=2, control=control)
    stopper.join()
    assert (outcome.exit_code, outcome.counts.documents.done, engine.count) == (4, 2, 2)


def test_fresh_documents_go_before_the_backlog(mill, engine, correct):
    write_texts(mill.source, *(f"backlog{n}.txt" for n in range(60)))
    correct(purpose="plan")
    write_texts(mill.source, "fresh.txt")
    engine.delay = 0.05
    correct(concurrency=1)
    assert asked(engine).index(text_of("fresh.txt")) < 30


def test_a_budget_that_is_spent_at_the_start_is_never_taken_for_done(mill, correct):
    write_texts(mill.source, "a.txt")
    outcome = correct(time_budget=1, control=RunControl(started=time.time() - 60))
    assert (outcome.exit_code, mill.query(runs.recent, 1)[0].outcome) == (4, "stopped")


def test_a_signal_ends_the_wait_for_a_server_that_is_to_name_its_model(mill, engine, correct):
    engine.die()
    (control := RunControl()).stop.make(StopReason.SIGNAL)
    with pytest.raises(StoppedEarly, match="Stopped by its signal"):
        correct(control=control, patience=15)
