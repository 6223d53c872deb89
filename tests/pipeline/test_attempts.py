"""What spends an attempt, and what becomes of a unit that runs out of them."""

import itertools

import pytest

from db import failures, history
from pagemill.kinds.correct.stage import CorrectStage
from pagemill.settings.choices import FailureChoice
from tests.support.documents import text_pdf
from tests.support.mill import asked, failing, numbered_records, write_lines, write_texts
from tests.support.scripted_engine import ScriptedEngine, last_text
from tests.support.scripted_engine_faults import Cut, Die, Hang, Loop, Status, StreamError
from tests.support.scripted_engine_process import FakeExecutable


def first_requests(count, fault):
    numbers = itertools.count()
    return lambda body: fault if next(numbers) < count else None


@pytest.mark.parametrize("fault", [Status(500), StreamError(), Cut(), Hang()], ids=repr)
def test_a_units_own_faults_stop_at_the_limit_across_runs(mill, engine, correct, fault):
    write_texts(mill.source, "bad.txt", "good.txt")
    engine.fault = failing("bad.txt", fault)
    assert correct(max_attempts=2, stream_timeout=1).exit_code == 3
    assert correct(max_attempts=2).exit_code == 3
    assert len(asked(engine, "bad.txt")) == 2
    assert mill.sidecar("good.txt")["status"] == "done"


def test_a_higher_limit_goes_on_from_the_attempts_spent(mill, engine, correct):
    write_texts(mill.source, "bad.txt")
    engine.fault = failing("bad.txt")
    correct(max_attempts=2)
    assert correct(max_attempts=3).exit_code == 3
    assert len(asked(engine, "bad.txt")) == 3


@pytest.mark.parametrize("fault", [Status(429, retry_after=0.1), Status(503), StreamError(503)])
def test_outages_spend_no_attempt(mill, engine, correct, fault):
    write_texts(mill.source, "a.txt")
    engine.fault = first_requests(3, fault)
    assert correct(max_attempts=1).exit_code == 0


def test_an_engine_that_stays_down_ends_the_run_with_nothing_failed(mill, engine, correct):
    write_texts(mill.source, "a.txt")
    engine.fault = lambda body: Status(503)
    outcome = correct(max_attempts=1, patience=1)
    assert (outcome.exit_code, outcome.counts.chunks.pending) == (1, 1)
    engine.fault = None
    assert correct(max_attempts=1).exit_code == 0


def test_wrong_settings_end_the_run_with_no_attempt_spent(mill, engine, correct):
    write_texts(mill.source, "a.txt")
    engine.api_key = "secret"
    outcome = correct(model=engine.model)
    assert (outcome.exit_code, "PAGEMILL_API_KEY" in str(outcome.error)) == (2, True)
    assert mill.query(history.find, "a.txt")["units"][0]["attempts_spent"] == 0


def test_a_looping_page_gets_fallback_text_and_leaves_its_document_partial(mill, engine, read):
    text_pdf(mill.source / "a.pdf", ["The first page.", "The second page."])
    engine.reply = lambda body: "Fine." if engine.count == 1 else Loop()
    outcome = read(max_attempts=3, concurrency=1)

    sidecar, documents = mill.sidecar("a.pdf"), outcome.counts.documents
    assert (outcome.exit_code, documents.done, documents.partial) == (3, 1, 1)
    [failed] = [page for page in sidecar["pages"] if page["status"] == "failed"]
    assert (sidecar["status"], failed["error"]["cause"]) == ("partial", "loop")
    assert outcome.stats.wasted_tokens > 0
    unit = mill.query(history.find, "a.pdf")["units"][failed["number"] - 1]
    assert [attempt["cause"] for attempt in unit["attempts"]] == ["loop"] * 3


def test_only_the_unit_that_kills_the_engine_fails(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", numbered_records(40))
    engine.delay, engine.fault = 0.2, failing("number 7.", Die(back_after=1.5))
    outcome = correct(concurrency=16, max_attempts=1)
    assert [(group.cause, group.count) for group in outcome.failures] == [("crash", 1)]
    assert [r["id"] for r in mill.records("r.jsonl") if r["pagemill"]["status"] != "done"] == [7]
    assert engine.deaths <= 4


def test_a_bug_that_one_unit_brings_out_fails_only_that_unit(mill, correct, monkeypatch):
    write_texts(mill.source, "bad.txt", "good.txt")
    attempt = CorrectStage.attempt

    async def buggy(self, unit, source, model):
        return 1 / 0 if source.key == "bad.txt" else await attempt(self, unit, source, model)

    monkeypatch.setattr(CorrectStage, "attempt", buggy)
    outcome = correct()
    assert (outcome.counts.documents.done, outcome.failures[0].cause) == (1, "internal")


def test_retry_gives_fresh_attempts_to_the_chosen_failures_alone(mill, engine, correct):
    write_texts(mill.source, "bad1.txt", "bad2.txt", "good.txt")
    engine.fault = failing("bad")
    correct(max_attempts=1)
    engine.fault, _ = None, asked(engine)

    assert mill.resume("retry", FailureChoice(cause=["loop"])).counts.chunks.failed == 2
    assert mill.resume("retry", FailureChoice(key=["*1.txt"])).counts.chunks.failed == 1
    assert mill.resume("retry", FailureChoice()).exit_code == 0
    assert len(asked(engine)) == 2
    assert mill.sidecar("bad2.txt")["status"] == "done"


def test_retry_redoes_one_record_and_updates_its_file(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", numbered_records(400))
    engine.fault = failing("number 7.")
    correct(max_attempts=1)
    engine.fault, _ = None, asked(engine)
    assert mill.resume("retry", FailureChoice()).counts.documents.done == 400
    assert (len(asked(engine)), mill.sidecar("r.jsonl")["status"]) == (1, "done")


def test_dismissed_failures_stop_counting_until_their_file_changes(mill, engine, correct):
    write_texts(mill.source, "bad.txt")
    (mill.source / "r.jsonl").write_text('{"text": "Good."}\n{oops\n')
    engine.fault = failing("bad")
    correct(max_attempts=1)
    assert mill.query(failures.dismiss, FailureChoice(cause=["bad-line"])) == 1
    assert correct(max_attempts=1).exit_code == 3
    assert mill.query(failures.dismiss, FailureChoice()) == 1

    outcome = mill.resume("retry", FailureChoice())
    documents = outcome.counts.documents
    assert (outcome.exit_code, documents.failed, documents.dismissed) == (0, 0, 2)
    (mill.source / "bad.txt").write_text("Still bad.")
    assert correct(max_attempts=1).exit_code == 3


def test_a_second_model_takes_the_pages_that_the_first_failed(mill, engine, read):
    text_pdf(mill.source / "a.pdf", ["One", "Two"])
    engine.reply = lambda body: "First." if engine.count == 1 else ""
    with ScriptedEngine(lambda body: "Second.", model="other") as second:
        assert read(max_attempts=2, second_model={"server": second.url}).exit_code == 0
    assert sorted(page["text"] for page in mill.sidecar("a.pdf")["pages"]) == ["First.", "Second."]


def test_chained_correction_keeps_the_uncorrected_text(mill, engine, read):
    text_pdf(mill.source / "a.pdf", ["One"])
    engine.reply = lambda body: "It was tbe best of times, it was the worst of times."
    with ScriptedEngine(lambda body: last_text(body).replace("tbe", "the")) as corrector:
        counts = read(correction={"server": corrector.url}).counts
    [page] = mill.sidecar("a.pdf")["pages"]
    assert (counts.pages.done, counts.chunks.done) == (1, 1)
    assert ("tbe" in page["uncorrected"], "tbe" in page["text"]) == (True, False)


def test_two_models_take_turns_on_one_gpu(mill, tmp_path):
    text_pdf(mill.source / "a.pdf", ["One", "Two"])
    reader, corrector = FakeExecutable(tmp_path / "reader"), FakeExecutable(tmp_path / "corrector")
    # The second refuses to start while the first is alive, as it would for want of GPU memory.
    pid = f"$(sed 's/.*\"pid\": \\([0-9]*\\).*/\\1/' '{reader.path}.launches')"
    script = corrector.path.read_text().replace("exec ", f"kill -0 {pid} && exit 1\nexec ", 1)
    corrector.path.write_text(script)

    def model(executable):
        return {"engine": "vllm", "engine_path": str(executable.path), "model": "some/model"}

    outcome = mill.run("ocr", text_layer="never", correction=model(corrector), **model(reader))
    assert (outcome.exit_code, outcome.counts.chunks.done) == (0, 2)
    assert (len(reader.launches), len(corrector.launches)) == (1, 1)


def test_no_engine_starts_when_no_page_needs_it(mill, tmp_path):
    text_pdf(mill.source / "a.pdf", ["A sound page with enough words to be read.", ""])
    executable = FakeExecutable(tmp_path / "engine")
    outcome = mill.run("ocr", engine="vllm", engine_path=str(executable.path))
    assert (outcome.counts.pages.done, executable.launches) == (2, [])


def test_an_engine_that_keeps_dying_ends_the_run_and_shows_its_log_only_here(mill, tmp_path):
    write_texts(mill.source, "a.txt")
    (script := tmp_path / "script.py").write_text(
        f"from {Die.__module__} import *\nfault = lambda _: Die()"
    )
    dying = {"engine": "vllm", "engine_path": str(FakeExecutable(tmp_path, script=script).path)}
    error = mill.run("correct", model="m", max_restarts=0, **dying).error
    assert (error.exit_code, "told to die" in str(error)) == (1, False)
    assert "told to die" in error.__notes__[0]
