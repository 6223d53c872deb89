"""A corpus, a recipe or a ledger that changes."""

import logging
import os
import shutil
import time

import pytest

from pagemill.core.environment import Environment
from pagemill.core.errors import SettingsError
from pagemill.storage.job_stores import open_stores
from tasks import prune
from tasks.runtime.workspace import Workspace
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
from tests.support.scripted_engine import last_text


@pytest.fixture
def lose_ledger(mill, cluster, tmp_path):
    environment = Environment(home=tmp_path / "other", database_url=cluster.new_ledger())
    with Workspace(environment) as other:
        yield lambda: setattr(mill, "workspace", other)


def test_a_rerun_does_only_what_is_new_or_changed(mill, engine, correct):
    write_texts(mill.source, "same.txt", "touched.txt", "edited.txt")
    correct()
    before, _ = files_in(mill.out), asked(engine)
    (mill.source / "touched.txt").touch()
    (mill.source / "edited.txt").write_text("Other words now.")
    write_texts(mill.source, "new.txt")

    assert correct().counts.documents.done == 4
    assert sorted(asked(engine)) == ["Other words now.", text_of("new.txt")]
    rewritten = {name for name, data in files_in(mill.out).items() if data != before.get(name)}
    assert rewritten == {"edited.txt", "edited.txt.json", "new.txt", "new.txt.json"}
    assert sorted(line["key"] for line in mill.changes()[3:]) == ["edited.txt", "new.txt"]


def test_an_edit_that_keeps_size_and_time_is_noticed(mill, correct):
    (path := mill.source / "a.txt").write_text("first version")
    correct()
    times = path.stat()
    path.write_text("other version")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    correct()
    assert (mill.out / "a.txt").read_text() == "other version"


def test_the_same_content_is_inferred_once_whatever_its_name(mill, engine, read):
    text_pdf(mill.source / "a.pdf", ["One", "Two"])
    shutil.copy(mill.source / "a.pdf", mill.source / "twin.pdf")
    read()
    shutil.copy(mill.source / "a.pdf", mill.source / "later.pdf")
    assert read().counts.pages.done == 6
    assert engine.count == 2
    assert len({data for name, data in files_in(mill.out).items() if name.endswith("md")}) == 1


def test_a_failure_is_not_reused(mill, engine, correct):
    write_texts(mill.source, "a.txt")
    engine.fault = failing("a.txt")
    correct(max_attempts=1)
    engine.fault = None
    shutil.copy(mill.source / "a.txt", mill.source / "copy.txt")
    correct(max_attempts=1)
    assert [mill.sidecar(key)["status"] for key in ("a.txt", "copy.txt")] == ["failed", "done"]


def test_a_deleted_file_is_missing_and_its_results_go_only_on_prune(mill, engine, correct):
    write_texts(mill.source, "kept.txt", "gone/a.txt")
    write_lines(mill.source / "gone/r.jsonl", numbered_records(2))
    correct()
    before = files_in(mill.out)
    shutil.rmtree(mill.source / "gone")
    outcome = correct()
    assert (outcome.exit_code, outcome.counts.documents.done) == (0, 1)
    assert outcome.counts.documents.missing == 3
    assert files_in(mill.out) == before

    database, places = mill.workspace.database, open_stores(mill.job.settings, Environment())
    prune.remove(database, mill.job, places, list(prune.orphans(database, mill.job, places)))
    assert set(files_in(mill.out)) == {"kept.txt", "kept.txt.json"}
    assert not list((mill.out / "_pagemill").rglob("*.zst"))
    assert mill.counts().documents.missing == 0
    removed = {line["key"] for line in mill.changes() if line["action"] == "removed"}
    assert removed == {"gone/a.txt", "gone/r.jsonl"}


def test_a_missing_file_that_comes_back_costs_no_inference(mill, engine, correct, tmp_path):
    write_texts(mill.source, "x/a.txt")
    write_lines(mill.source / "x/r.jsonl", numbered_records(2))
    whole = correct().counts
    (mill.source / "x").rename(tmp_path / "away")
    correct()
    (tmp_path / "away").rename(mill.source / "x")
    assert correct().counts == whole
    assert engine.count == 3


def test_a_file_that_a_filter_hides_is_not_missing_and_its_failure_stops_counting(mill, correct):
    write_texts(mill.source, "a.txt", "b.txt")
    (mill.source / "bad.jsonl").write_text("{not json\n")
    assert correct().exit_code == 3
    narrowed = correct(include=["a.txt"])
    assert (narrowed.exit_code, narrowed.counts.documents.missing) == (0, 0)
    assert correct().exit_code == 3


def test_a_file_that_changes_during_the_run_gets_the_result_of_its_new_content(
    mill, engine, correct
):
    (path := mill.source / "a.txt").write_text("The old words.")

    def edit_once(body):
        if "old" in last_text(body):
            path.write_text("The new and longer words.")

    engine.fault = edit_once
    assert correct().exit_code == 0
    assert (mill.out / "a.txt").read_text() == "The new and longer words."


def test_a_file_that_never_stops_changing_is_a_named_failure_until_it_does(mill, engine, correct):
    (path := mill.source / "a.txt").write_text("Words.")
    engine.fault = lambda body: path.write_text(path.read_text() + " More.") and None
    [failure] = correct().failures
    assert "keeps changing" in failure.examples[0]["message"]
    engine.fault = None
    assert correct().exit_code == 0


def test_a_file_deleted_during_the_run_is_missing(mill, engine, correct):
    write_texts(mill.source, "a.txt")
    engine.fault = lambda body: (mill.source / "a.txt").unlink()
    outcome = correct()
    assert (outcome.exit_code, outcome.counts.documents.missing, files_in(mill.out)) == (0, 1, {})


def test_settle_leaves_fresh_files_alone_without_calling_them_missing(mill, correct):
    write_texts(mill.source, "old.txt", "edited.txt")
    for path in mill.source.iterdir():
        os.utime(path, (0, time.time() - 7200))
    correct(settle="1h")
    write_texts(mill.source, "fresh.txt")
    (mill.source / "edited.txt").write_text("Still being written")
    outcome = correct(settle="1h")
    assert (outcome.stats.documents_unsettled, outcome.counts.documents.missing) == (2, 0)
    assert (mill.out / "edited.txt").read_text() == text_of("edited.txt")
    assert not (mill.out / "fresh.txt").exists()


def test_keys_skip_the_listing_and_a_wrong_one_is_a_named_failure(mill, correct, tmp_path):
    write_texts(mill.source, "a.txt", "b.txt")
    correct()
    write_texts(mill.source, "c.txt", "d.txt")
    (keys := tmp_path / "keys").write_bytes(b"\xef\xbb\xbfc.txt\r\n\r\ntypo.txt\r\n../keys\r\n")
    documents = correct(keys_file=str(keys)).counts.documents
    assert (documents.done, documents.failed, documents.missing) == (3, 2, 0)
    assert not (mill.out / "d.txt").exists()
    assert not (tmp_path / "keys.json").exists()
    assert correct().exit_code == 0


def test_a_new_recipe_applies_to_new_work_and_says_so(mill, engine, correct, caplog):
    write_texts(mill.source, "old.txt")
    correct()
    write_texts(mill.source, "new.txt")
    asked(engine)
    with caplog.at_level(logging.WARNING):
        outcome = correct(temperature=0.9, concurrency=3)
    assert "recipe has changed since the last run (temperature)" in caplog.text
    assert asked(engine) == [text_of("new.txt")]
    assert (outcome.exit_code, outcome.counts.documents.outdated) == (0, 1)


def test_another_job_is_refused(mill, correct, tmp_path):
    write_texts(mill.source, "a.txt")
    write_texts(tmp_path / "elsewhere", "b.txt")
    correct()
    with pytest.raises(SettingsError, match="already holds another job"):
        correct(source=str(tmp_path / "elsewhere"))
    with pytest.raises(SettingsError, match="already holds another job"):
        mill.run("ocr", adopt=True)


def test_a_moved_corpus_is_adopted_without_inference(mill, engine, correct, tmp_path):
    write_texts(mill.source, "a.txt")
    correct()
    mill.source = mill.source.rename(tmp_path / "moved")
    assert correct(adopt=True).counts.documents.done == 1
    assert engine.count == 1


def test_another_ledger_is_refused_until_it_adopts(mill, engine, correct, lose_ledger):
    write_texts(mill.source, "same.txt", "edited.txt", "tampered.txt")
    records = numbered_records(600)
    write_lines(mill.source / "r.jsonl", records)
    correct()
    before, _, first = files_in(mill.out), asked(engine), mill.workspace
    lose_ledger()
    with pytest.raises(SettingsError, match="belongs to another ledger"):
        correct()

    (mill.source / "edited.txt").write_text("Other words now.")
    (mill.out / "tampered.txt").write_text("Not what was written.")
    outcome = correct(adopt=True)
    assert sorted(asked(engine)) == ["Other words now.", text_of("tampered.txt")]
    assert (outcome.counts.documents.done, outcome.counts.documents.outdated) == (603, 0)
    after = files_in(mill.out)
    assert all(after[name] == before[name] for name in before if "same" in name or "part" in name)

    records[300]["text"] = "An edited record."
    write_lines(mill.source / "r.jsonl", records)
    correct()
    assert asked(engine) == ["An edited record."]
    mill.workspace = first
    with pytest.raises(SettingsError, match="belongs to another ledger"):
        mill.resume("worker")


def test_adopting_keeps_the_good_pages_of_a_partial_document(mill, engine, read, lose_ledger):
    text_pdf(mill.source / "a.pdf", ["One", "Two", "Three"])
    engine.reply = lambda body: "" if engine.count == 1 else "Text."
    assert read(max_attempts=1).counts.pages.failed == 1
    lose_ledger()
    assert read(max_attempts=1, adopt=True).counts.pages.done == 3
    assert engine.count == 4


def test_an_emptied_destination_is_filled_again_from_the_ledger(mill, engine, correct):
    write_texts(mill.source, "a.txt")
    write_lines(mill.source / "r.jsonl", numbered_records(3))
    whole, names = correct().counts, set(files_in(mill.out))
    shutil.rmtree(mill.out)
    assert correct().counts == whole
    assert (set(files_in(mill.out)), engine.count) == (names, 4)


def test_settle_also_holds_for_a_file_that_changes_during_the_run(mill, engine, correct):
    write_texts(mill.source, "a.txt")
    os.utime(path := mill.source / "a.txt", (0, time.time() - 7200))
    engine.fault = lambda body: path.write_text("Half copi") and None
    assert (correct(settle="1h").stats.documents_unsettled, files_in(mill.out)) == (1, {})
    engine.fault = None
    assert correct().counts.documents.done == 1


def test_keys_may_come_from_a_pipe(mill, correct):
    write_texts(mill.source, "a.txt", "b.txt")
    reading, writing = os.pipe()
    os.write(writing, b"a.txt\n")
    os.close(writing)
    assert correct(keys_file=f"/dev/fd/{reading}").counts.documents.done == 1
    os.close(reading)


def test_a_mistyped_model_leaves_the_job_as_it_was(mill, correct):
    write_texts(mill.source, "a.txt")
    recipe = correct().recipe
    with pytest.raises(SettingsError, match="check --model"):
        correct(model="typo")
    assert mill.job.recipe == recipe


def test_a_job_on_the_default_model_can_move_to_a_server(mill, engine):
    text_pdf(mill.source / "a.pdf", [""])
    mill.run("ocr", engine="vllm", purpose="plan")
    assert mill.resume("worker", server=engine.url).exit_code == 0
