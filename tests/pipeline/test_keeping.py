"""A result never gets worse by accident, and inference that was paid for stays reusable."""

import gzip
import io
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pymupdf
import pytest

from pagemill.core.environment import Environment
from pagemill.core.errors import InputError, SettingsError
from pagemill.kinds.correct.kind import CorrectKind
from pagemill.settings.choices import BackfillChoice, FailureChoice
from pagemill.storage.job_stores import open_stores
from tasks import compact, prune
from tasks.plan import Planner
from tests.support.documents import encoded, page_image, scan_image, text_pdf
from tests.support.mill import (
    asked,
    failing,
    files_in,
    numbered_records,
    text_of,
    write_lines,
    write_texts,
)
from tests.support.restores import copy_ledger
from tests.support.scripted_engine import ScriptedEngine, last_text
from tests.support.scripted_engine_faults import Status
from tests.support.text_jobs import jsonl

EVERYTHING, OUTDATED = BackfillChoice(everything=True), BackfillChoice(outdated=True)
RECORDS = numbered_records(12)
THREE_CHUNKS = "\n\n".join(f"Tbe {word} part " + "has more words. " * 6 for word in "ABC")


@pytest.fixture(autouse=True)
def no_fallback_text(monkeypatch):
    """The built-in reader is slow to start, and its text is not what these tests are about."""

    async def nothing(*args):
        return None

    monkeypatch.setattr("pagemill.kinds.ocr.stages._PageStage.fallback", nothing)


def compacted(mill):
    return compact.compact(mill.workspace.database, mill.job.id, 0)


def pruned(mill, allow_most=False):
    database, places = mill.workspace.database, open_stores(mill.job.settings, Environment())
    orphans = list(prune.orphans(database, mill.job, places))
    prune.check(database, mill.job, places, orphans, allow_most=allow_most)
    prune.remove(database, mill.job, places, orphans)


def texts_in(mill):
    """The results without their KEY.json, which says when it was written."""
    return {name: data for name, data in files_in(mill.out).items() if name[-5:] != ".json"}


def fail_all(body):
    """Fails each real request, and leaves the canary alone."""
    return Status(400) if body["max_tokens"] > 16 else None


def mend(body):
    return last_text(body).replace("Tbe", "The")


def parquet(records):
    pq.write_table(pa.Table.from_pylist(records), data := io.BytesIO())
    return data.getvalue()


@pytest.mark.parametrize(
    ("key", "data", "share"),
    [
        ("a.txt", b"Some words.", 0),
        ("r.jsonl", jsonl(RECORDS), 0),
        ("r.jsonl", jsonl(RECORDS), 0.55),
        ("r.jsonl.gz", gzip.compress(jsonl(RECORDS), mtime=0), 0.8),
        ("r.json", json.dumps(RECORDS, indent=1).encode(), 0.5),
        ("r.parquet", parquet(RECORDS), 0.5),
    ],
    ids=["no text", "no records", "jsonl", "gzip", "json", "parquet"],
)
def test_a_file_that_is_cut_for_a_night_keeps_its_results(mill, engine, correct, key, data, share):
    (path := mill.source / key).write_bytes(data)
    whole, before, texts = correct().counts, files_in(mill.out), texts_in(mill)
    compacted(mill)
    asked(engine)
    path.write_bytes(data[: int(len(data) * share)])
    for _ in range(2):
        outcome = correct(temperature=0.9)
        [failure] = outcome.failures
        assert (outcome.exit_code, failure.examples[0]["key"]) == (3, key)
        assert failure.cause == ("damaged" if share else "empty")
        assert files_in(mill.out) == before
        path.touch()

    path.write_bytes(data)
    outcome = correct(temperature=0.9)
    assert (outcome.exit_code, outcome.counts.chunks, asked(engine)) == (0, whole.chunks, [])
    assert texts_in(mill) == texts


def test_a_smaller_valid_file_is_a_change(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", RECORDS)
    correct()
    write_lines(mill.source / "r.jsonl", RECORDS[:2])
    assert (correct().exit_code, len(mill.records("r.jsonl")), engine.count) == (0, 2, 12)


@pytest.mark.parametrize("temperature", [None, 0.9], ids=["same recipe", "new recipe"])
@pytest.mark.parametrize("edit", ["joins", "splits"])
def test_records_that_an_edit_moves_to_another_part_keep_their_results(
    mill, engine, correct, monkeypatch, edit, temperature
):
    def ends_segment(self, content):
        return b"number 5." in content

    monkeypatch.setattr("pagemill.source.records.segments.Cutter._ends_segment", ends_segment)
    one_part = RECORDS[:5] + RECORDS[6:]
    first, second = (RECORDS, one_part) if edit == "joins" else (one_part, RECORDS)
    write_lines(mill.source / "r.jsonl", first)
    correct()
    compacted(mill)
    asked(engine)
    write_lines(mill.source / "r.jsonl", second)
    assert correct(temperature=temperature).exit_code == 0
    assert asked(engine, "number") == [r["text"] for r in second if r not in first]
    if temperature:
        mill.resume("backfill", OUTDATED)
        assert len(asked(engine, "number")) == len(one_part)


def test_moved_records_keep_their_results_when_dest_is_emptied_too(
    mill, engine, correct, monkeypatch
):
    def ends_segment(self, content):
        return b"number 5." in content

    monkeypatch.setattr("pagemill.source.records.segments.Cutter._ends_segment", ends_segment)
    write_lines(mill.source / "r.jsonl", RECORDS)
    correct()
    asked(engine)
    write_lines(mill.source / "r.jsonl", RECORDS[:5] + RECORDS[6:])
    shutil.rmtree(mill.out)
    assert correct(temperature=0.9, adopt=True).exit_code == 0
    assert (asked(engine, "number"), len(mill.records("r.jsonl"))) == ([], len(RECORDS) - 1)


def test_the_first_compact_may_come_during_a_run(mill, engine, correct, monkeypatch):
    write_texts(mill.source, "a.txt")
    correct()
    shutil.copy(mill.source / "a.txt", mill.source / "b.txt")
    plan = Planner.plan

    async def compact_and_plan(self):
        compacted(mill)
        await plan(self)

    monkeypatch.setattr(Planner, "plan", compact_and_plan)
    assert (correct().exit_code, asked(engine, "words of")) == (0, [text_of("a.txt")])


def test_a_compacted_text_of_two_recipes_has_only_its_outdated_chunks_redone(mill, engine, correct):
    (mill.source / "a.txt").write_text(THREE_CHUNKS)
    correct(chunk_words=25)
    (mill.source / "a.txt").write_text(THREE_CHUNKS.replace("A part", "Z part"))
    correct(chunk_words=25, temperature=0.9)
    assert len(asked(engine, "Z part")) == 1
    compacted(mill)
    assert mill.resume("backfill", OUTDATED).exit_code == 0
    assert sorted(text.split()[1] for text in asked(engine, " part ")) == ["B", "C"]


def test_a_file_that_always_broke_off_gives_what_it_has_each_time(mill, correct):
    (path := mill.source / "r.jsonl").write_bytes(jsonl(RECORDS)[:-9])
    first = correct().counts
    assert (first.documents.done, first.documents.failed) == (11, 1)
    path.touch()
    assert correct().counts == first
    shutil.rmtree(mill.out)
    assert (correct().counts, len(mill.records("r.jsonl"))) == (first, 11)


def test_cut_pdfs_and_images_keep_their_results(mill, engine, read):
    text_pdf(mill.source / "repairable.pdf", ["One", "Two"])
    text_pdf(mill.source / "hopeless.pdf", ["Three"])
    pages = [page_image(text, dpi=50) for text in ("Four", "Five")]
    (mill.source / "a.tif").write_bytes(
        encoded(pages[0], "TIFF", save_all=True, append_images=pages[1:])
    )
    scan_image(mill.source / "book/1.png", "Six")
    scan_image(mill.source / "book/2.jpg", "Seven")
    assert read(group="folder").exit_code == 0
    before, texts, count = files_in(mill.out), texts_in(mill), engine.count
    cuts = {"repairable.pdf": -60, "hopeless.pdf": 20, "a.tif": -5000, "book/2.jpg": -5000}
    whole = {name: (mill.source / name).read_bytes() for name in cuts}
    for name, size in cuts.items():
        (mill.source / name).write_bytes(whole[name][:size])
    assert pymupdf.open(mill.source / "repairable.pdf").page_count == 2
    outcome = read(group="folder")
    assert [(group.cause, group.count) for group in outcome.failures] == [("damaged", 4)]
    assert files_in(mill.out) == before

    for name, data in whole.items():
        (mill.source / name).write_bytes(data)
    assert (read(group="folder").exit_code, engine.count, texts_in(mill)) == (0, count, texts)


@pytest.mark.parametrize("chunk_words", [25, 45], ids=["same chunks", "other chunks"])
def test_a_partial_result_outlasts_a_failed_backfill_a_retry_and_an_emptied_destination(
    mill, engine, correct, chunk_words, caplog
):
    (mill.source / "a.txt").write_text(THREE_CHUNKS)
    write_lines(mill.source / "r.jsonl", [{"text": THREE_CHUNKS}, {"text": "Tbe short one."}])
    engine.reply, engine.fault = mend, failing("B part")
    correct(max_attempts=1, chunk_words=25)

    def texts():
        return [
            (mill.out / "a.txt").read_text(),
            *(r["corrected"] for r in mill.records("r.jsonl")),
        ]

    before, engine.fault = texts(), fail_all
    assert [text.count("The") for text in before] == [2, 2, 1]
    settings = {"max_attempts": 1, "chunk_words": chunk_words, "temperature": 0.9}
    correct(**settings)
    assert (mill.resume("backfill", OUTDATED).exit_code, texts()) == (3, before)
    assert "Not all of 2 files could be redone" in caplog.text
    assert (mill.resume("retry", FailureChoice()).exit_code, texts()) == (3, before)
    shutil.rmtree(mill.out)
    assert (correct(**settings).exit_code, texts()) == (3, before)
    assert mill.sidecar("a.txt")["status"] == "partial"

    engine.fault = None
    assert mill.resume("retry", FailureChoice()).counts.documents.outdated == 0
    assert [text.count("The") for text in texts()] == [3, 3, 1]


def test_an_adopted_partial_result_outlasts_failures_in_other_chunks(mill, engine, correct):
    write_texts(mill.source, "first.txt")
    correct()
    restore = copy_ledger(mill.workspace)
    (mill.source / "a.txt").write_text(THREE_CHUNKS)
    write_lines(mill.source / "r.jsonl", [{"text": THREE_CHUNKS}, {"text": "Tbe short one."}])
    engine.reply, engine.fault = mend, failing("C part")
    correct(max_attempts=1, chunk_words=25)
    before = texts_in(mill)
    restore()
    engine.fault = failing("B part")
    assert correct(max_attempts=1, chunk_words=45, adopt=True).exit_code == 3
    assert texts_in(mill) == before

    engine.fault = None
    assert mill.resume("retry", FailureChoice()).exit_code == 0
    texts = [(mill.out / "a.txt").read_text(), mill.records("r.jsonl")[0]["corrected"]]
    assert [text.count("The") for text in texts] == [3, 3]


def test_a_backfill_replaces_the_pages_that_it_could_redo_and_no_others(mill, engine, read):
    text_pdf(mill.source / "a.pdf", ["One", "Two"])
    engine.reply = lambda body: "Old text."
    read(max_attempts=1)
    compacted(mill)
    engine.reply = lambda body: "New text." if engine.count == 3 else ""
    assert mill.resume("backfill", EVERYTHING, concurrency=1).exit_code == 3
    for _ in range(2):
        pages = mill.sidecar("a.pdf")["pages"]
        assert sorted(page["text"] for page in pages) == ["New text.", "Old text."]
        assert mill.sidecar("a.pdf")["status"] == "done"
        assert mill.resume("backfill", EVERYTHING).exit_code == 3
    assert mill.resume("retry", FailureChoice()).exit_code == 3


def test_a_page_keeps_its_correction_when_the_new_reading_cannot_be_corrected(mill, engine, read):
    text_pdf(mill.source / "a.pdf", ["One"])
    engine.reply = lambda body: "Tbe first reading of this page."
    with ScriptedEngine() as corrector:
        corrector.reply = mend
        read(max_attempts=1, correction={"server": corrector.url})
        before = files_in(mill.out)
        assert before["a.pdf.md"].startswith(b"The first")
        compacted(mill)
        corrector.fault = fail_all
        for reading in ("Tbe second reading of this page.", ""):
            engine.reply = lambda body, reading=reading: reading
            assert (mill.resume("backfill", EVERYTHING).exit_code, files_in(mill.out)) == (
                3,
                before,
            )


@pytest.mark.parametrize(
    ("step", "error"), [("plan", InputError("unreadable", "403")), ("assemble", MemoryError())]
)
def test_a_document_that_fails_as_a_whole_keeps_its_result(
    mill, engine, correct, monkeypatch, step, error
):
    write_texts(mill.source, "a.txt")
    write_lines(mill.source / "r.jsonl", RECORDS[:2])
    correct()
    before, texts = files_in(mill.out), texts_in(mill)

    async def refuse(*args):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(CorrectKind, step, refuse)
        assert mill.resume("backfill", EVERYTHING).exit_code == 3
    assert texts_in(mill) == texts
    assert files_in(mill.out)["a.txt.json"] == before["a.txt.json"]
    assert mill.sidecar("r.jsonl")["status"] == "done"
    shutil.rmtree(mill.out)
    correct()
    assert texts_in(mill) == texts
    assert (mill.resume("retry", FailureChoice()).exit_code, engine.count) == (0, 6)


def test_a_backfill_of_an_absent_source_is_not_done(mill, correct):
    write_texts(mill.source, "a.txt")
    correct()
    before = files_in(mill.out)
    (mill.source / "a.txt").unlink()
    outcome = mill.resume("backfill", EVERYTHING)
    assert (outcome.exit_code, files_in(mill.out)) == (1, before)
    assert "could not redo 1 file" in str(outcome.error)


def test_a_backfill_that_a_regular_run_finished_starts_afresh(mill, engine, correct):
    write_texts(mill.source, *(f"{n}.txt" for n in range(6)))
    correct()
    engine.delay = 0.05
    assert mill.resume("backfill", EVERYTHING, token_budget=100, concurrency=1).exit_code == 4
    assert (correct().exit_code, len(asked(engine))) == (0, 12)
    assert (mill.resume("backfill", EVERYTHING).exit_code, len(asked(engine))) == (0, 6)


def test_prune_refuses_most_of_a_job_until_it_is_told_and_an_empty_source_always(mill, correct):
    write_texts(mill.source, *(f"{n}.txt" for n in range(5)))
    correct()
    before = files_in(mill.out)
    for n in range(3):
        (mill.source / f"{n}.txt").unlink()
    correct()
    with pytest.raises(SettingsError, match=r"3 of the job's 5 files.*--allow-most"):
        pruned(mill)
    assert files_in(mill.out) == before
    pruned(mill, allow_most=True)
    (mill.source / "3.txt").unlink()
    correct()
    pruned(mill)
    (mill.source / "4.txt").unlink()
    correct()
    with pytest.raises(SettingsError, match="has no files"):
        pruned(mill, allow_most=True)
    assert set(texts_in(mill)) == {"4.txt"}


def test_prune_counts_the_records_of_a_large_file(mill, correct):
    write_texts(mill.source, "a.txt", "b.txt")
    write_lines(mill.source / "r.jsonl", [{"text": ""}] * 100)
    correct()
    (mill.source / "r.jsonl").unlink()
    correct()
    with pytest.raises(SettingsError, match="100 of the job's 102 documents"):
        pruned(mill)


@pytest.mark.parametrize("planned", [True, False], ids=["planned", "only listed"])
@pytest.mark.parametrize("kind", ["correct", "generate"])
def test_a_renamed_folder_costs_nothing_despite_compact_and_prune(
    mill, engine, monkeypatch, kind, planned
):
    write_texts(mill.source, "old/a.txt")
    write_lines(mill.source / "old/r.jsonl", [r | {"prompt": "Again."} for r in RECORDS[:3]])
    mill.run(kind, server=engine.url)
    compacted(mill)
    asked(engine)
    (mill.source / "old").rename(mill.source / "new")
    with monkeypatch.context() as patch:
        if not planned:
            patch.setattr("tasks.plan.Planner.plan", do_nothing)
            patch.setattr("tasks.runtime.progress.ProgressMonitor._has_work", do_nothing)
        mill.run(kind, server=engine.url, purpose="plan")
    assert bool(mill.counts().chunks.pending) == planned
    compacted(mill)
    pruned(mill)
    compacted(mill)
    assert (mill.run(kind, server=engine.url).exit_code, asked(engine)) == (0, [])
    assert len(mill.records("new/r.jsonl")) == 3
    assert not (mill.out / "old").exists()
    assert compacted(mill).retired == mill.counts().chunks.done


async def do_nothing(self):
    return None


def test_a_renamed_prompt_file_keeps_its_samples_and_a_copy_gets_its_own(mill, engine):
    engine.reply = lambda body: f"Sample {engine.count}."
    write_lines(mill.source / "a.jsonl", [{"prompt": "Again."}] * 3)

    def samples(*keys):
        assert mill.run("generate", server=engine.url, concurrency=1).exit_code == 0
        return [record["output"] for key in keys for record in mill.records(key)]

    first = samples("a.jsonl")
    (mill.source / "a.jsonl").rename(mill.source / "b.jsonl")
    assert samples("b.jsonl") == first
    shutil.copy(mill.source / "b.jsonl", mill.source / "d.jsonl")
    (mill.source / "b.jsonl").rename(mill.source / "c.jsonl")
    both = samples("c.jsonl", "d.jsonl")
    assert len(set(both)) == engine.count == 6


def test_a_deleted_result_is_written_again_from_the_ledger(mill, engine, correct):
    write_texts(mill.source, "a.txt", "b.txt")
    write_lines(mill.source / "r.jsonl", RECORDS)
    correct()
    names, texts, _ = set(files_in(mill.out)), texts_in(mill), asked(engine)
    for path in ("a.txt", "b.txt.json", "r.jsonl/part-0000001.jsonl"):
        (mill.out / path).unlink()
    assert mill.resume("backfill", BackfillChoice(include=["*"])).exit_code == 0
    assert (set(files_in(mill.out)), texts_in(mill), asked(engine)) == (names, texts, [])
    mill.resume("backfill", BackfillChoice(include=["a.txt"]))
    assert asked(engine) == [text_of("a.txt")]


def test_an_inserted_image_is_the_only_one_read_under_a_new_recipe(mill, engine, read):
    engine.reply = lambda body: f"Tbe reading number {engine.count} of a page."
    for n in (1, 3):
        scan_image(mill.source / f"book/{n}.png", f"Page {n}")
    with ScriptedEngine() as corrector:
        corrector.reply = mend
        read(group="folder", concurrency=1, correction={"server": corrector.url})
        before = [page["text"] for page in mill.sidecar("book")["pages"]]
        scan_image(mill.source / "book/2.png", "Page 2")
        correction = {"server": corrector.url, "temperature": 0.9}
        read(group="folder", image_size=320, correction=correction)
    pages = mill.sidecar("book")["pages"]
    assert (engine.count, corrector.count) == (3, 3)
    assert [page["text"] for page in pages[::2]] == before
    assert [page["member"]["name"] for page in pages] == ["1.png", "2.png", "3.png"]
