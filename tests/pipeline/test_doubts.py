"""What a run does about the check's verdicts. A rule on the reply's words stands for the check."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from db import doubts, history
from pagemill.core.doubts import Doubt
from pagemill.core.errors import InputError, OutageError
from pagemill.documents.check.types import Checked, Verdict
from pagemill.documents.pool import DocumentPool
from pagemill.kinds.ocr.check_stage import CheckStage
from pagemill.settings.choices import BackfillChoice
from tasks import withdraw
from tasks.compact import compact
from tasks.edit import edit
from tests.support.documents import scan_image, text_pdf
from tests.support.mill import files_in, wait_for
from tests.support.scripted_engine import Loop, ScriptedEngine, Status, echo, last_text

SKIPPED = Doubt("skipped-text", "Lines are missing.", (0.1, 0.5, 0.9, 0.6))
CONFIDENCE = {"good": 0.99, "poor": 0.8, "awful": 0.3}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def verdict(blocks):
    confidence = CONFIDENCE.get(blocks[0].text.split()[0] if blocks else "awful", 0.5)
    return Verdict(confidence, () if confidence > 0.9 else (SKIPPED,), confidence)


@pytest.fixture(autouse=True)
def checks(monkeypatch):
    """The number of replies in each check. A file with `plate` in its name has no writing."""
    made = []

    async def check(pool, path, page, rotation, replies, mode):
        made.append(len(replies))
        return Checked([verdict(blocks) for blocks in replies], no_writing="plate" in path.name)

    monkeypatch.setattr(DocumentPool, "check", check)
    return made


@pytest.fixture
def read(read):
    return lambda **settings: read(**{"verify": "sample", **settings})


@pytest.fixture
def second():
    with ScriptedEngine(lambda body: "good second") as engine:
        yield engine


def replies(engine, *words):
    """Has the engine begin its next replies with these words, and the rest with the last."""
    left = list(words)
    engine.reply = lambda body: f"{left.pop(0) if left[1:] else left[0]} {echo(body)}"


def first_page(mill, key="a.pdf"):
    page = mill.sidecar(key)["pages"][0]
    return page["text"].split()[0], page["confidence"], [d["cause"] for d in page["doubts"]]


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        slow(["good"], ("good", 0.99, [])),
        slow(["poor", "good"], ("good", 0.99, [])),
        (["poor", "awful"], ("poor", 0.8, ["skipped-text"])),
    ],
)
def test_a_doubtful_reply_is_asked_for_once_more_and_the_best_is_kept(
    mill, engine, read, said, kept
):
    text_pdf(mill.source / "a.pdf", ["One"])
    replies(engine, *said)
    outcome = read()
    assert first_page(mill) == kept
    assert (outcome.exit_code, outcome.counts.pages.doubtful) == (0, len(kept[2]))
    assert len({body["temperature"] for body in engine.requests}) == engine.count == len(said)
    stats = outcome.stats
    assert (stats.pages_done, stats.pages_asked_again) == (1, len(said) - 1)
    assert (stats.attempts, stats.wasted_tokens) == ({"done": len(said)}, 0)
    assert stats.asked_again_tokens == stats.tokens // 2 * (len(said) - 1)


def test_the_second_model_is_asked_with_the_first_reply_as_its_draft(mill, engine, read, second):
    text_pdf(mill.source / "a.pdf", ["One"])
    engine.reply = lambda body: "poor <|im_end|>words"
    read(second_model={"server": second.url, "prompt": "Mend: {draft}."})
    assert (engine.count, [*map(last_text, second.requests)]) == (1, ["Mend: poor words."])
    page = mill.sidecar("a.pdf")["pages"][0]
    assert (page["text"], page["reason"]) == ("good second", "an earlier reply was doubtful")
    assert mill.counts().documents.outdated == 0


@pytest.mark.slow
def test_a_first_draft_is_what_the_cpu_reads(mill, engine, read):
    scan_image(mill.source / "a.png", "The mill stands by the river")
    read(prompt="Draft: {draft}", verify="off")
    assert [*map(last_text, engine.requests)] == ["Draft: The mill stands by the river"]


@pytest.mark.parametrize("fault", [slow(Status(400)), Loop()])
def test_a_page_keeps_its_reply_when_asking_again_fails(mill, engine, read, fault):
    text_pdf(mill.source / "a.pdf", ["One"])
    replies(engine, "poor")
    engine.fault = lambda body: fault if body.get("temperature") else None
    outcome = read()
    assert (outcome.exit_code, outcome.stats.pages_asked_again) == (0, 1)
    assert first_page(mill) == ("poor", 0.8, ["skipped-text"])


@pytest.mark.parametrize(
    "error", [InputError("reader-crash", "It died."), slow(OutageError("No room."))]
)
def test_a_check_that_breaks_fails_no_page(mill, engine, read, monkeypatch, error):
    async def broken(*arguments):
        raise error

    monkeypatch.setattr(DocumentPool, "check", broken)
    text_pdf(mill.source / "a.pdf", ["One", "Two", "Three"])
    replies(engine, "good")
    outcome = read(outage_streak=2)
    assert (outcome.exit_code, engine.count, outcome.counts.pages.doubtful) == (0, 3, 3)
    assert first_page(mill) == ("good", None, ["unchecked"])


def stop_at_the_check(monkeypatch, run):
    """Ends a run at its first check, which leaves the reply waiting in the ledger."""

    async def outage(*arguments):
        raise OutageError("The machine went down.")

    with monkeypatch.context() as patch:
        patch.setattr(CheckStage, "attempt", outage)
        assert run().exit_code == 1


@pytest.mark.parametrize(
    "meanwhile", ["renamed", *map(slow, ["touched", "copied", "recipe", "unchecked"])]
)
def test_a_reply_that_waits_for_its_check_is_not_paid_for_again(
    mill, engine, read, monkeypatch, meanwhile
):
    path, key, settings = text_pdf(mill.source / "a.pdf", ["One"]), "a.pdf", {}
    replies(engine, "good")
    stop_at_the_check(monkeypatch, read)
    if meanwhile == "touched":
        path.write_bytes(path.read_bytes())
    elif meanwhile in ("renamed", "copied"):
        (shutil.move if meanwhile == "renamed" else shutil.copy)(path, mill.source / "b.pdf")
        key = "b.pdf"
    else:
        settings = {"prompt": "Read."} if meanwhile == "recipe" else {"verify": "off"}
    outcome = read(**settings)
    assert (outcome.exit_code, engine.count) == (0, 1)
    assert first_page(mill, key) == ("good", None if meanwhile == "unchecked" else 0.99, [])
    assert outcome.counts.documents.outdated == (meanwhile == "recipe")


@pytest.mark.slow
def test_a_waiting_reply_follows_its_page_in_a_folder(mill, engine, read, monkeypatch):
    scan_image(mill.source / "book" / "2.png", "Two")
    replies(engine, "good")
    stop_at_the_check(monkeypatch, lambda: read(group="folder"))
    scan_image(mill.source / "book" / "1.png", "One")
    assert (read(group="folder").counts.pages.done, engine.count) == (2, 2)


def test_equal_pages_share_both_requests(mill, engine, read):
    for name in "abcd":
        text_pdf(mill.source / f"{name}.pdf", ["One"])
    replies(engine, "poor")
    assert (read().counts.pages.doubtful, engine.count) == (4, 2)


def test_identical_replies_are_still_an_outage_and_none_is_kept(mill, engine, read):
    text_pdf(mill.source / "a.pdf", [f"Page {n}" for n in range(12)])
    engine.reply = lambda body: "good morning"
    assert read(outage_streak=4, patience=0.5, concurrency=1).exit_code == 1
    replies(engine, "good")
    outcome = read()
    assert (outcome.exit_code, outcome.counts.pages.done) == (0, 12)
    assert "morning" not in (mill.out / "a.pdf.md").read_text()


@pytest.mark.parametrize(
    ("reply", "causes"),
    [
        ("good captains study the wind", ["dropped-text"]),
        slow("This page is blank.", []),
        slow("", []),
    ],
)
def test_a_page_without_writing_gets_no_text(mill, engine, read, reply, causes):
    scan_image(mill.source / "plate.png", "o")
    engine.reply = lambda body: reply
    assert (read().exit_code, engine.count) == (0, 1)
    [page] = mill.sidecar("plate.png")["pages"]
    assert (page["text"], page["blocks"], page.get("dropped", "")) == ("", [], reply)
    assert [doubt["cause"] for doubt in page["doubts"]] == causes


@pytest.mark.slow
def test_an_empty_reply_to_a_page_with_writing_still_spends_an_attempt(mill, engine, read):
    scan_image(mill.source / "a.png", "o")
    engine.reply = lambda body: ""
    outcome = read(max_attempts=2)
    assert (outcome.exit_code, engine.count, outcome.failures[0].cause) == (3, 2, "empty-reply")


@pytest.mark.slow
def test_the_check_outdates_nothing_and_corrects_only_the_reply_that_is_kept(
    mill, engine, read, second
):
    second.reply = echo
    text_pdf(mill.source / "old.pdf", ["Old"])
    before = read(verify="off", correction={"server": second.url})
    text_pdf(mill.source / "a.pdf", ["One"])
    replies(engine, "poor", "good")
    after = read(verify="full", correction={"server": second.url})
    assert (after.recipe, after.counts.documents.outdated) == (before.recipe, 0)
    assert [last_text(body).split()[0] for body in second.requests] == ["The", "good"]
    assert first_page(mill, "old.pdf") == ("The", None, [])


@pytest.mark.parametrize("is_compacted", [False, slow(True)])
def test_a_backfill_redoes_only_doubtful_pages_and_keeps_the_better_reply(
    mill, engine, read, is_compacted
):
    text_pdf(mill.source / "a.pdf", ["One", "Two"])
    replies(engine, "good", "poor")
    read(concurrency=1)
    text_pdf(mill.source / "b.pdf", ["Three"])
    replies(engine, "good")
    read()
    if is_compacted:
        compact(mill.workspace.database, mill.job.id, 0)
    before, choice = mill.sidecar("a.pdf")["pages"], BackfillChoice(doubtful=True)
    [worst] = mill.query(doubts.worst, 1)
    assert (worst["key"], worst["confidence"]) == ("a.pdf", 0.8)
    [group] = mill.query(doubts.groups, 5)
    assert (group["cause"], group["count"]) == ("skipped-text", 1)
    units = mill.query(history.find, "a.pdf")["units"]
    assert sorted(len(unit["doubts"]) for unit in units) == [0, 1]

    engine.reset_stats()
    replies(engine, "awful")
    assert (mill.resume("backfill", choice).counts.pages.doubtful, engine.count) == (1, 2)
    assert mill.sidecar("a.pdf")["pages"] == before

    replies(engine, "good")
    outcome = mill.resume("backfill", choice, verify="off")
    assert (outcome.exit_code, outcome.counts.pages.doubtful, engine.count) == (0, 0, 3)
    assert [page["confidence"] for page in mill.sidecar("a.pdf")["pages"]] == [0.99, 0.99]
    (mill.source / "a.pdf").rename(mill.source / "c.pdf")
    assert (read().counts.pages.doubtful, engine.count) == (0, 3)


@pytest.mark.slow
def test_another_ledger_adopts_doubts_without_asking_again(mill, engine, read):
    text_pdf(mill.source / "a.pdf", ["One"])
    replies(engine, "poor")
    read()
    mill.workspace.database.run(
        lambda tx: tx.run("TRUNCATE jobs, documents, units, tallies CASCADE")
    )
    assert (read(adopt=True).counts.pages.doubtful, engine.count) == (1, 2)
    assert mill.query(doubts.worst, 1)[0]["confidence"] == 0.8


@pytest.mark.slow
def test_a_backfill_takes_doubtful_pages_straight_to_a_new_second_model(mill, engine, read, second):
    text_pdf(mill.source / "a.pdf", ["One"])
    replies(engine, "poor")
    read()
    read(second_model={"server": second.url})
    mill.resume("backfill", BackfillChoice(doubtful=True))
    assert (engine.count, second.count, first_page(mill)) == (2, 1, ("good", 0.99, []))


def test_an_edited_page_stays_free_of_doubts_when_its_reply_is_read_back(mill, engine, read):
    text_pdf(mill.source / "a.pdf", ["One"])
    replies(engine, "poor")
    assert read().counts.pages.doubtful == 1
    edit(mill.workspace, mill.job, "a.pdf", 1, "Right.")
    compact(mill.workspace.database, mill.job.id, 0)
    shutil.copy(mill.source / "a.pdf", mill.source / "copy.pdf")
    assert read().counts.pages.doubtful == 0
    edit(mill.workspace, mill.job, "a.pdf", 1, None)
    assert mill.counts().pages.doubtful == 2


def assert_ledger_at_rest(mill):
    """Its counters equal its rows, and no partition, candidate or recheck is left over."""

    def rows(sql):
        return mill.workspace.database.run(lambda tx: sorted(map(tuple, tx.run(sql))))

    total = (
        "SELECT subject, state, detail, sum(count) FROM {} GROUP BY 1,2,3 HAVING sum(count) <> 0"
    )
    recounted = """(
        SELECT t.* FROM units u, unit_tallies(u) t
        UNION ALL SELECT t.* FROM documents d, document_tallies(d) t) recounted"""
    assert rows(total.format("tallies")) == rows(total.format(recounted))
    assert not rows("SELECT id FROM partitions WHERE state = 'open'")
    assert not rows("SELECT id FROM units WHERE partition_id IS NOT NULL OR candidates IS NOT NULL")
    assert not rows("SELECT id FROM rechecks")


@pytest.mark.slow
def test_an_edit_and_a_withdrawal_hold_during_a_backfill_of_doubts(mill, engine, read, tmp_path):
    def read_with_shelf(shelf):
        table = tmp_path / "catalogue.csv"
        table.write_text(f"key,shelf\na.pdf,{shelf}\nb.pdf,{shelf}\nc.pdf,{shelf}\n")
        return read(metadata=str(table))

    def first_words(key):
        return [page["text"].split()[0] for page in mill.sidecar(key)["pages"]]

    for name in "abcd":
        text_pdf(mill.source / f"{name}.pdf", [f"{name} one", f"{name} two", f"{name} three"])
    shutil.copy(mill.source / "a.pdf", mill.source / "copy.pdf")
    replies(engine, "poor")
    assert (read_with_shelf("old").counts.pages.doubtful, engine.count) == (15, 24)
    edit(mill.workspace, mill.job, "a.pdf", 1, "Mine one.")
    compact(mill.workspace.database, mill.job.id, 0)
    assert read_with_shelf("new").counts.pages.doubtful == 13
    assert_ledger_at_rest(mill)

    replies(engine, "good")
    engine.delay, asked = 1, engine.count
    with ThreadPoolExecutor() as threads:
        doubtful = BackfillChoice(doubtful=True)
        backfill = threads.submit(mill.resume, "backfill", doubtful, concurrency=2)
        wait_for(lambda: engine.count > asked)
        withdraw.withdraw(mill.workspace, withdraw.find(mill.workspace, mill.job, ["b.pdf"]))
        edit(mill.workspace, mill.job, "c.pdf", 2, "Mine two.")
    outcome = backfill.result()
    counts = outcome.counts
    assert (outcome.exit_code, counts.pages.doubtful, counts.documents.done) == (0, 0, 4)
    assert_ledger_at_rest(mill)
    assert first_words("a.pdf") == first_words("copy.pdf") == ["Mine", "good", "good"]
    assert first_words("c.pdf") == ["good", "Mine", "good"]
    assert mill.sidecar("c.pdf")["metadata"]["shelf"] == "new"
    assert not [name for name in files_in(mill.out) if name.startswith("b.")]
    assert not (mill.out / "_pagemill/saved").exists()
