import os
import threading
from datetime import datetime

import pymupdf
import pytest

from db import history
from flows.states import final_state
from pagemill.settings.choices import BackfillChoice, FailureChoice
from tasks import backfill, compact
from tasks.runtime.request import RunControl
from tests.support.documents import text_pdf
from tests.support.mill import (
    asked,
    failing,
    files_in,
    numbered_records,
    text_of,
    wait_for,
    write_lines,
    write_texts,
)
from tests.support.scripted_engine import ScriptedEngine


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"include": "a*"}, ["a1.txt", "a2.txt"]),
        ({"include": "a*", "exclude": "*2*"}, ["a1.txt"]),
        ({"since": "2021-01-01", "until": "2021-06-01"}, ["a2.txt"]),
        ({"key_list": ["b.txt"]}, ["b.txt"]),
    ],
)
def test_selection(mill, engine, correct, choice, expected):
    for year, name in enumerate(["a1.txt", "a2.txt", "b.txt"], 2020):
        write_texts(mill.source, name)
        os.utime(mill.source / name, (0, datetime(year, 6, 1, 23).timestamp()))
    correct()
    asked(engine)
    assert mill.resume("backfill", BackfillChoice(**choice)).exit_code == 0
    assert sorted(asked(engine)) == [text_of(name) for name in expected]


def test_outdated_results_are_redone_in_steps_and_a_dry_run_prices_them(mill, engine, correct):
    write_texts(mill.source, "a.txt", "b.txt")
    write_lines(mill.source / "r.jsonl", numbered_records(3))
    correct()
    assert correct(temperature=0.9).counts.documents.outdated == 5
    asked(engine)

    outdated = BackfillChoice(outdated=True)
    estimate = backfill.estimate(mill.workspace.database, mill.job, outdated, price=3600)
    assert (estimate.files, estimate.documents, estimate.chunks) == (3, 5, 5)
    assert estimate.cost == pytest.approx(estimate.gpu_hours * 3600) != 0
    first = mill.resume("backfill", BackfillChoice(outdated=True, limit=1))
    assert 0 < first.counts.documents.outdated < 5
    assert mill.resume("backfill", outdated).counts.documents.outdated == 0
    assert {body["temperature"] for body in engine.requests} == {0.9}
    assert len(asked(engine)) == 5
    assert mill.sidecar("r.jsonl")["recipe"] == mill.job.recipe


def test_an_interrupted_backfill_resumes_and_keeps_old_results_meanwhile(mill, engine, correct):
    write_texts(mill.source, *(f"{n}.txt" for n in range(12)))
    correct()
    names, _ = set(files_in(mill.out)), asked(engine)
    everything, engine.delay = BackfillChoice(everything=True), 0.05
    assert mill.resume("backfill", everything, token_budget=300, concurrency=1).exit_code == 4
    assert set(files_in(mill.out)) == names
    assert mill.resume("backfill", everything).exit_code == 0
    assert len(asked(engine)) == 12


def test_a_backfill_leaves_the_backlog_alone_and_says_that_work_is_left(mill, engine, correct):
    write_texts(mill.source, "old.txt")
    correct()
    write_texts(mill.source, "backlog.txt")
    correct(purpose="plan")
    asked(engine)
    outcome = mill.resume("backfill", BackfillChoice(everything=True))
    assert asked(engine) == [text_of("old.txt")]
    assert (outcome.exit_code, outcome.counts.documents.pending) == (4, 1)


def test_a_whole_result_stays_until_its_replacement_is_whole(mill, engine, correct):
    write_texts(mill.source, "a.txt")
    correct(max_attempts=1)
    correct(max_attempts=1, temperature=0.9)
    before, engine.fault = files_in(mill.out), failing("a.txt")
    assert mill.resume("backfill", BackfillChoice(outdated=True)).exit_code == 3
    assert files_in(mill.out) == before
    engine.fault = None
    assert mill.resume("retry", FailureChoice()).counts.documents.outdated == 0
    assert mill.sidecar("a.txt")["recipe"] == mill.job.recipe


def test_a_new_corrector_does_not_read_the_pages_again(mill, engine, read):
    text_pdf(mill.source / "a.pdf", ["One"])
    with ScriptedEngine() as corrector:
        read(correction={"server": corrector.url})
        compact.compact(mill.workspace.database, mill.job.id, 0)
        read(correction={"server": corrector.url, "temperature": 0.9})
        assert mill.resume("backfill", BackfillChoice(outdated=True)).counts.documents.outdated == 0
    assert (engine.count, corrector.count) == (1, 2)


def test_a_backfill_waits_while_the_regular_run_works(mill, engine, correct):
    write_texts(mill.source, "old.txt")
    correct()
    write_texts(mill.source, "new.txt")
    engine.delay, activities = 3, set()
    nightly = threading.Thread(target=correct)
    nightly.start()
    wait_for(lambda: engine.running)
    control = RunControl(show=lambda progress: activities.add(progress.activity))
    outcome = mill.resume("backfill", BackfillChoice(include=["old.txt"]), control=control)
    nightly.join()
    assert "waiting for another run" in activities
    assert (outcome.exit_code, outcome.stats.chunks_done, engine.count) == (0, 0, 3)


def test_after_compact_duplicates_edits_and_retries_still_reuse_results(mill, engine, correct):
    write_texts(mill.source, "a.txt", "tampered.txt")
    write_lines(mill.source / "r.jsonl", records := numbered_records(500))
    engine.fault = failing("number 7.")
    whole = correct(max_attempts=1).counts
    results, engine.fault, _ = files_in(mill.out), None, asked(engine)

    dropped = compact.compact(mill.workspace.database, mill.job.id, 0)
    assert dropped.results == dropped.attempts > 2
    assert (mill.counts(), files_in(mill.out)) == (whole, results)
    assert mill.query(history.find, "a.txt")["units"][0]["attempts"] == []

    (mill.out / "tampered.txt").write_text("Not what was written.")
    for name in ("a.txt", "tampered.txt"):
        (mill.source / f"copy-{name}").write_text(text_of(name))
    records[450]["text"] = "An edited record."
    write_lines(mill.source / "r.jsonl", records)
    correct(max_attempts=1)
    assert sorted(asked(engine)) == ["An edited record.", text_of("tampered.txt")]
    assert mill.resume("retry", FailureChoice()).exit_code == 0
    assert asked(engine) == [records[7]["text"]]
    assert [r["corrected"] for r in mill.records("r.jsonl")] == [r["text"] for r in records]


def test_a_file_that_a_backfill_cannot_open_keeps_its_result_and_is_a_failure(mill, tmp_path):
    locked = {"encryption": pymupdf.PDF_ENCRYPT_AES_256, "user_pw": "sesame"}
    pymupdf.open(text_pdf(tmp_path / "a.pdf", [""])).save(mill.source / "a.pdf", **locked)
    (passwords := tmp_path / "passwords").write_text("sesame")
    assert mill.run("ocr").exit_code == 3
    assert mill.resume("retry", FailureChoice(), password_file=str(passwords)).exit_code == 0
    before = files_in(mill.out)
    assert mill.resume("backfill", BackfillChoice(everything=True)).exit_code == 3
    assert files_in(mill.out) == before


def test_a_backfill_that_matches_nothing_says_so(mill, correct):
    write_texts(mill.source, "a.txt")
    correct()
    endings = [mill.resume("backfill", BackfillChoice(include=glob)) for glob in ("z*", "a*")]
    assert [final_state(ending).name for ending in endings] == ["NothingToDo", "Done"]
    assert endings[0].exit_code == 0 and "nothing that matches" in final_state(endings[0]).message
