"""One cause that hits every unit is charged to none, and units' own faults never pass for it."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from db import history
from pagemill.kinds.base import Stage
from pagemill.kinds.ocr.stages import ReadStage, SecondModelStage
from pagemill.settings.choices import BackfillChoice, FailureChoice
from tests.support.documents import text_pdf
from tests.support.mill import (
    asked,
    failing,
    files_in,
    numbered_records,
    text_of,
    write_lines,
    write_texts,
)
from tests.support.scripted_engine import Loop, Say, ScriptedEngine, Status, echo, last_text

STUCK = "I am sorry, but I cannot help with that."
SCHEMA = {"type": "object", "required": ["label"]}


def full_size(act):
    """A script that leaves the tiny canary alone, and answers each other request so."""
    act = Say(act) if isinstance(act, str) else act
    return lambda body: act if body["max_tokens"] > 4 else None


@pytest.fixture(autouse=True)
def no_fallback_text(monkeypatch):
    """The built-in reader would take most of these tests' time."""
    monkeypatch.setattr(ReadStage, "fallback", Stage.fallback)
    monkeypatch.setattr(SecondModelStage, "fallback", Stage.fallback)


def names(count, stem="text"):
    return [f"{stem}{n}.txt" for n in range(count)]


def write_prompts(mill, count):
    write_lines(mill.source / "r.jsonl", [{"prompt": f"Is {n} a number?"} for n in range(count)])


@pytest.mark.parametrize(
    ("act", "cause", "settings"),
    [
        (Status(500), "server-error", {"concurrency": 4}),
        ("", "empty-reply", {"max_attempts": 1, "concurrency": 1}),
        ("", "empty-reply", {"max_attempts": 1, "concurrency": 32}),
        (STUCK, "identical reply", {"concurrency": 1}),
        (Loop(), "identical reply", {"concurrency": 8}),
    ],
    ids=["errors", "mute", "mute and concurrent", "stuck", "looping"],
)
def test_a_bad_night_costs_no_attempt_and_the_next_run_finishes(
    mill, engine, correct, act, cause, settings
):
    write_texts(mill.source, *names(100))
    engine.fault = full_size(act)
    outcome = correct(patience=1, **settings)
    assert (outcome.exit_code, cause in str(outcome.error)) == (1, True)
    assert (outcome.counts.chunks.done, outcome.counts.chunks.failed) == (0, 0)
    assert (outcome.stats.units_ended, files_in(mill.out)) == (0, {})
    assert len(set(asked(engine, "words of"))) <= 30 + 2 * settings["concurrency"]
    units = [unit for key in names(100) for unit in mill.query(history.find, key)["units"]]
    assert {unit["attempts_spent"] for unit in units} == {0}

    engine.fault = None
    assert correct(max_attempts=1).exit_code == 0
    assert sorted(asked(engine, "words of")) == sorted(map(text_of, names(100)))


@pytest.mark.parametrize("act", ["", STUCK], ids=["mute", "stuck"])
def test_generate_after_a_bad_night(mill, engine, act):
    write_prompts(mill, 30)
    engine.fault = full_size(act)
    assert mill.run("generate", server=engine.url, patience=1, max_attempts=1).exit_code == 1
    assert mill.records("r.jsonl") == []
    engine.fault = None
    assert mill.run("generate", server=engine.url, max_attempts=1).exit_code == 0
    assert all(record["output"] == record["prompt"] for record in mill.records("r.jsonl"))


@pytest.mark.parametrize("act", ["", STUCK], ids=["mute", "stuck"])
def test_ocr_after_a_bad_night(mill, engine, read, act):
    for n in range(12):
        text_pdf(mill.source / f"{n}.pdf", [f"Front of leaf {n}", f"Back of leaf {n}"])
    engine.fault = full_size(act)
    read(purpose="plan")
    outcome = read(patience=1, max_attempts=2)
    assert (outcome.exit_code, outcome.counts.pages.pending, files_in(mill.out)) == (1, 24, {})
    engine.fault = None
    assert read(max_attempts=2).counts.pages.done == 24
    assert not any(STUCK.encode() in data for data in files_in(mill.out).values())


def test_a_mute_second_model_is_an_outage_of_its_own_stage(mill, engine, read):
    text_pdf(mill.source / "a.pdf", [f"Page {n}" for n in range(22)])
    numbers = itertools.count()
    with ScriptedEngine(lambda body: "", model="other") as second:
        # Of what the first model is shown, only the built-in page is mostly ink.
        engine.reply = lambda body: f"Read {next(numbers)}" * (len(str(body)) > 9000)
        settings = {"max_attempts": 1, "patience": 1, "second_model": {"server": second.url}}
        outcome = read(**settings)
        assert (outcome.exit_code, outcome.counts.pages.failed) == (1, 0)
        assert "second_model" in str(outcome.error)
        second.reply = echo
        assert read(**settings).counts.pages.done == 22


def test_an_outage_that_passes_is_waited_out(mill, engine, correct):
    write_texts(mill.source, *names(30))
    engine.fault = lambda body: Say("") if len(asked_about("Notes from")) <= 2 else None

    def asked_about(words):
        return [body for body in engine.requests if words in last_text(body)]

    assert correct(max_attempts=1, concurrency=2).exit_code == 0


def test_identical_replies_are_dropped_if_the_model_recovers_just_before_the_check(mill, engine):
    write_prompts(mill, 40)
    engine.fault = lambda body: None if "Notes from" in str(engine.requests) else STUCK
    assert mill.run("generate", server=engine.url, concurrency=2).exit_code == 0
    assert all(record["output"] == record["prompt"] for record in mill.records("r.jsonl"))


def test_a_model_that_goes_bad_in_mid_run_keeps_what_it_did_before(mill, engine, correct):
    write_texts(mill.source, *names(50))
    engine.fault = lambda body: STUCK if len(engine.requests) > 10 else None
    outcome = correct(patience=1, concurrency=1)
    good = {text for text in asked(engine)[:10] if "words of" in text}
    assert (outcome.exit_code, outcome.counts.documents.done) == (1, len(good))
    engine.fault = None
    assert correct().exit_code == 0
    assert set(asked(engine, "words of")) == set(map(text_of, names(50))) - good


def test_a_backfill_with_a_mute_model_changes_no_result(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", numbered_records(200))
    correct()
    before = files_in(mill.out)
    correct(prompt="Mend it.", patience=1)
    engine.fault = full_size("")
    assert mill.resume("backfill", BackfillChoice(outdated=True)).exit_code == 1
    assert files_in(mill.out) == before
    engine.fault = None
    outcome = mill.resume("backfill", BackfillChoice(outdated=True))
    assert (outcome.exit_code, outcome.counts.documents.outdated) == (0, 0)


def test_two_workers_give_back_what_both_spent(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", numbered_records(150))
    correct(purpose="plan", patience=1, max_attempts=1, concurrency=4)
    engine.fault, engine.delay = full_size(""), 0.05
    with ThreadPoolExecutor() as threads:
        outcomes = list(threads.map(mill.resume, ["worker"] * 2))
    assert ([o.exit_code for o in outcomes], mill.counts().chunks.pending) == ([1, 1], 150)


def test_truly_bad_units_fail_and_a_retry_of_them_ends(mill, engine, correct):
    write_texts(mill.source, *names(30, "bad"), "good.txt")
    engine.fault = failing("bad")
    outcome = correct(max_attempts=2)
    assert (outcome.exit_code, outcome.counts.chunks.failed) == (3, 30)
    assert len(asked(engine, "words of bad")) == 60
    assert mill.resume("retry", FailureChoice()).exit_code == 3


def test_a_unit_of_the_job_vouches_for_a_model_that_fails_the_built_in_request(
    mill, engine, correct
):
    write_texts(mill.source, "good.txt")
    engine.fault = lambda body: None if "good" in last_text(body) else full_size("")(body)
    correct()
    write_texts(mill.source, *names(25))
    assert correct(max_attempts=1, patience=1).exit_code == 3


def test_a_classifier_may_give_one_label_to_everything(mill, engine):
    write_prompts(mill, 60)
    engine.reply = lambda body: "yes"
    assert mill.run("generate", server=engine.url, patience=1).exit_code == 0
    assert len(asked(engine, "a number")) == 60


def test_honest_identical_answers_are_checked_once(mill, engine):
    write_prompts(mill, 100)
    engine.fault = lambda body: '{"label": "yes"}' if "response_format" in body else None
    outcome = mill.run("generate", server=engine.url, json_schema=SCHEMA, concurrency=2)
    assert (outcome.exit_code, outcome.counts.chunks.done) == (0, 100)
    assert len(asked(engine, "Notes from")) == 1


@pytest.mark.parametrize(("count", "streak", "code"), [(5, 20, 3), (5, 5, 1), (25, 0, 3)])
def test_the_length_of_the_streak_is_a_setting(mill, engine, correct, count, streak, code):
    write_texts(mill.source, *names(count))
    engine.fault = full_size("")
    assert correct(outage_streak=streak, patience=1, max_attempts=1).exit_code == code
