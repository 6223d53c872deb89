"""A ledger and a DEST of different ages."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from db import checkpoints as ledger_checkpoints
from db import failures, jobs
from pagemill.core.environment import Environment
from pagemill.core.errors import OutageError, SettingsError
from pagemill.destination import checkpoint, ownership
from pagemill.reading import Results
from pagemill.settings.choices import BackfillChoice, FailureChoice
from pagemill.storage.job_stores import open_stores
from tasks import prune, reconcile, report
from tasks.compact import compact
from tasks.doctor import _destination as check_destination
from tasks.runtime import checkpoints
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
from tests.support.restores import copy_folder, copy_ledger
from tests.support.scripted_engine import last_text


def places(mill):
    return open_stores(mill.job.settings, Environment())


def texts(mill):
    """The results, less the KEY.json files, which all must vouch for what is there."""
    results = Results(str(mill.out))
    for document in results.documents():
        list(document.items())
    assert not {"altered", "missing", "unvouched"} & results.left_out.counts.keys()
    return {name: data for name, data in files_in(mill.out).items() if not name.endswith(".json")}


def crash(*args, **kwargs):
    raise OutageError("crashed")


def first_night(mill, correct):
    write_texts(mill.source, "same.txt", "edited.txt")
    write_lines(mill.source / "r.jsonl", numbered_records(3))
    correct()


def second_night(mill, correct):
    write_texts(mill.source, "new.txt")
    (mill.source / "edited.txt").write_text("Other words now.")
    write_lines(mill.source / "r.jsonl", numbered_records(5))
    return correct()


@pytest.mark.parametrize("older", ["DEST", "ledger"])
def test_an_older_copy_is_refused_and_then_reconciled_without_inference(
    mill, engine, correct, older
):
    first_night(mill, correct)
    restore = copy_folder(mill.out) if older == "DEST" else copy_ledger(mill.workspace)
    counts, before = second_night(mill, correct).counts, texts(mill)
    restore()
    asked(engine)

    refusal = f"is {'older' if older == 'DEST' else 'newer'} than its ledger.*--adopt"
    with pytest.raises(SettingsError, match=refusal):
        correct()
    with pytest.raises(SettingsError, match=refusal):
        mill.resume("worker")
    [check] = [c for c in check_destination(mill.workspace, mill.job.settings) if c.ok is False]
    assert "--adopt" in check.detail

    assert correct(adopt=True).counts == counts
    assert (texts(mill), correct().exit_code, asked(engine)) == (before, 0, [])


def test_a_ledger_restored_with_its_sources_removes_what_they_no_longer_have(mill, engine, correct):
    write_texts(mill.source, "pruned.txt", "edited.txt")
    write_lines(mill.source / "r.jsonl", numbered_records(3))
    correct()
    before, restores = texts(mill), [copy_ledger(mill.workspace), copy_folder(mill.source)]
    (mill.source / "pruned.txt").rename(mill.source / "later.txt")
    (mill.source / "edited.txt").write_text("Other words now.")
    write_lines(mill.source / "r.jsonl", numbered_records(600))
    correct()
    database = mill.workspace.database
    orphans = list(prune.orphans(database, mill.job, places(mill)))
    prune.remove(database, mill.job, places(mill), orphans)
    assert len(list((mill.out / "r.jsonl").iterdir())) > 1
    for restore in restores:
        restore()
    asked(engine)

    documents = correct(adopt=True).counts.documents
    assert (documents.done, documents.missing, asked(engine)) == (5, 1, [])
    assert texts(mill) == before | {"later.txt": text_of("pruned.txt").encode()}
    [orphan] = prune.orphans(database, mill.job, places(mill))
    assert orphan.files == ["later.txt.json", "later.txt"]


def test_a_result_whose_file_was_away_while_adopting_is_kept_when_it_returns(mill, engine, correct):
    first_night(mill, correct)
    restores = [copy_ledger(mill.workspace), copy_folder(mill.source)]
    write_texts(mill.source, "new.txt")
    write_lines(mill.source / "new.jsonl", [{"text": "One more."}, {"text": "And another."}])
    counts, bring_back = correct().counts, copy_folder(mill.source)
    for restore in restores:
        restore()
    asked(engine)
    assert correct(adopt=True).counts.documents.missing == 3
    bring_back()
    assert (correct().counts, asked(engine)) == (counts, [])


@pytest.mark.parametrize("older", ["DEST", "ledger"])
def test_of_two_results_for_one_source_the_newer_is_kept(mill, engine, read, older):
    text_pdf(mill.source / "a.pdf", ["One", "Two"])
    engine.reply = lambda body: "The first reading."
    read()
    restore = copy_folder(mill.out) if older == "DEST" else copy_ledger(mill.workspace)
    engine.reply = lambda body: "The second reading."
    mill.resume("backfill", BackfillChoice(include=["a.pdf"]))
    before = texts(mill)
    assert b"second" in before["a.pdf.md"]
    restore()
    assert read(adopt=True).exit_code == 0
    assert (texts(mill), engine.count) == (before, 4)


def test_a_failure_in_an_older_ledger_gives_way_to_the_success_in_dest(mill, engine, correct):
    write_texts(mill.source, "bad.txt", "good.txt")
    write_lines(mill.source / "r.jsonl", [{"text": "A bad record."}, {"text": "A fine record."}])
    engine.fault = failing("bad")
    assert correct(max_attempts=1).exit_code == 3
    restore, engine.fault = copy_ledger(mill.workspace), None
    counts = mill.resume("retry", FailureChoice()).counts
    restore()
    asked(engine)
    assert (correct(max_attempts=1, adopt=True).counts, asked(engine)) == (counts, [])


@pytest.mark.parametrize("older", ["DEST", "ledger"])
def test_a_copy_taken_in_mid_run_is_noticed(mill, engine, correct, older):
    write_texts(mill.source, "a.txt", "b.txt", "c.txt")
    restores = []

    def copy_at_the_last_request(body):
        if "words of" in last_text(body) and engine.count == 3:
            wait_for(lambda: mill.counts().documents.done == 2)
            restores.append(
                copy_folder(mill.out) if older == "DEST" else copy_ledger(mill.workspace)
            )

    engine.fault = copy_at_the_last_request
    correct(concurrency=1)
    before = texts(mill)
    restores[0]()
    with pytest.raises(SettingsError, match="--adopt"):
        correct()
    assert correct(adopt=True).exit_code == 0
    assert (texts(mill), engine.count) == (before, 3)


def test_a_copy_from_a_run_that_died_before_its_last_checkpoint_is_mended(
    mill, engine, correct, monkeypatch
):
    write_texts(mill.source, "a.txt")
    write_lines(mill.source / "r.jsonl", numbered_records(2))
    with monkeypatch.context() as patch:
        patch.setattr(report, "write_reports", crash)
        correct()
    before = texts(mill)
    for name in files_in(mill.out):  # As it was after the run's first checkpoint.
        (mill.out / name).unlink()
    assert correct().exit_code == 0
    assert (texts(mill), engine.count) == (before, 3)


@pytest.mark.parametrize("step", [(checkpoint, "write"), (ledger_checkpoints, "confirm")])
def test_a_crash_within_a_checkpoint_is_no_difference_and_hides_none(
    mill, correct, monkeypatch, step
):
    write_texts(mill.source, "a.txt")
    correct()
    write_texts(mill.source, "b.txt")
    with monkeypatch.context() as patch:
        patch.setattr(*step, crash)
        assert correct().exit_code == 1
    restore = copy_folder(mill.out)
    write_texts(mill.source, "c.txt")
    assert correct().exit_code == 0
    restore()
    with pytest.raises(SettingsError, match="is older than its ledger"):
        correct()


def test_workers_that_write_checkpoints_at_once_never_see_a_difference(mill, correct):
    write_texts(mill.source, "a.txt")
    correct()
    where = (mill.workspace.database, places(mill).destination, mill.job.id)
    with ThreadPoolExecutor(5) as threads:
        list(threads.map(lambda _: checkpoints.advance(*where), range(40)))
    frozen = mill.query(ledger_checkpoints.begin, "frozen", checkpoint.read(where[1]))
    checkpoints.advance(*where)
    checkpoint.write(where[1], frozen)
    checkpoints.advance(*where)
    assert len(mill.query(ledger_checkpoints.accepted)) == 1


def test_an_unchanged_night_reads_no_result_and_ages_nothing(mill, correct, monkeypatch):
    first_night(mill, correct)
    restore = copy_folder(mill.out)
    monkeypatch.setattr(reconcile, "_difference", crash)
    assert correct().exit_code == 0
    restore()
    assert correct().exit_code == 0


def test_dest_moved_away_and_back_loses_no_work_and_no_dismissal(mill, engine, correct, tmp_path):
    write_texts(mill.source, "bad.txt", "good.txt")
    write_lines(mill.source / "r.jsonl", [{"text": "A bad record."}, {"text": "A fine record."}])
    (mill.source / "broken.jsonl").write_text("{not json\n")
    engine.fault = failing("bad")
    correct(max_attempts=1)
    assert mill.query(failures.dismiss, FailureChoice()) == 3
    asked(engine)
    mill.out.rename(tmp_path / "away")
    write_texts(mill.source, "new.txt")
    night = correct(max_attempts=1, temperature=0.9)
    assert (night.exit_code, asked(engine)) == (0, [text_of("new.txt")])
    before = texts(mill)
    shutil.rmtree(mill.out)
    (tmp_path / "away").rename(mill.out)

    with pytest.raises(SettingsError, match="--adopt"):
        correct(max_attempts=1, temperature=0.9)
    assert correct(max_attempts=1, temperature=0.9, adopt=True).counts == night.counts
    assert (texts(mill), asked(engine)) == (before, [])


@pytest.mark.parametrize("step", [(ownership, "take"), (jobs, "declare")])
def test_a_crash_while_an_emptied_dest_is_set_up_costs_no_inference(
    mill, engine, correct, monkeypatch, step
):
    first_night(mill, correct)
    before, _ = texts(mill), asked(engine)
    shutil.rmtree(mill.out)
    with monkeypatch.context() as patch, pytest.raises(OutageError):
        patch.setattr(*step, crash)
        correct()
    assert (correct().exit_code, texts(mill), asked(engine)) == (0, before, [])


def test_an_emptied_dest_to_which_the_release_gave_a_new_id_is_filled_again(mill, engine, correct):
    first_night(mill, correct)
    before, _, job = texts(mill), asked(engine), mill.job
    shutil.rmtree(mill.out)
    ownership.take(places(mill).destination, job.settings, mill.workspace.ledger_id, adopt=False)
    assert (correct().exit_code, texts(mill), asked(engine)) == (0, before, [])


def test_a_compacted_job_does_not_infer_an_unmounted_dest_again(mill, engine, correct):
    first_night(mill, correct)
    compact(mill.workspace.database, mill.job.id, 0)
    mount, _ = copy_folder(mill.out), asked(engine)
    shutil.rmtree(mill.out)
    with pytest.raises(SettingsError, match=r"Mount it.*--adopt"):
        correct()
    mount()
    assert (correct().exit_code, asked(engine)) == (0, [])
    shutil.rmtree(mill.out)
    assert (correct(adopt=True).counts.documents.done, len(asked(engine))) == (5, 5)


def test_a_compacted_ledger_takes_no_text_from_an_older_result(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", [{"id": 1, "text": "The first words."}])
    correct()
    restore = copy_folder(mill.out)
    write_lines(mill.source / "r.jsonl", [{"id": 1, "text": "The later words."}])
    correct()
    compact(mill.workspace.database, mill.job.id, 0)
    restore()
    correct(adopt=True)
    assert [record["corrected"] for record in mill.records("r.jsonl")] == ["The later words."]


def test_an_interrupted_adoption_is_asked_for_again(mill, correct, monkeypatch):
    first_night(mill, correct)
    restore = copy_folder(mill.out)
    second_night(mill, correct)
    restore()
    with monkeypatch.context() as patch, pytest.raises(OutageError):
        patch.setattr(reconcile, "_difference", crash)
        correct(adopt=True)
    with pytest.raises(SettingsError, match="--adopt"):
        correct()


def test_changes_stay_in_order_when_the_clock_or_the_ledger_goes_back(mill, correct):
    write_texts(mill.source, "a.txt")
    correct()
    restore = copy_ledger(mill.workspace)
    ahead = "UPDATE jobs SET changes_at = now() + interval '1h'"
    mill.workspace.database.run(lambda tx: tx.run(ahead))
    for name in ("b.txt", "c.txt"):
        write_texts(mill.source, name)
        correct()
    restore()
    write_texts(mill.source, "d.txt")
    correct(adopt=True)
    assert [line["key"] for line in mill.changes()] == ["a.txt", "b.txt", "c.txt", "d.txt"]
    names = sorted(path.name for path in (mill.out / "_pagemill/changes").iterdir())
    assert len({name[:15] for name in names[1:]}) == 1


@pytest.mark.parametrize("has_hash", [True, False])
def test_an_edited_key_json_is_left_out_by_readers(mill, read, engine, has_hash):
    text_pdf(mill.source / "a.pdf", ["One", "Two"])
    engine.reply = lambda body: "It is not so."
    read()
    fields = mill.sidecar("a.pdf")
    if not has_hash:  # As the release wrote it.
        del fields["text_sha256"]

    def left_out():
        (mill.out / "a.pdf.json").write_text(json.dumps(fields, indent=4, sort_keys=True))
        results = Results(str(mill.out))
        return len(list(results.documents())), results.left_out.to_json().get("altered")

    assert left_out() == (1, None)
    fields["pages"][1]["text"] = "It is"
    count, altered = left_out()
    assert (count, altered["examples"]) == (0, ["a.pdf.json"])
    if has_hash:
        read(adopt=True)
        assert (mill.sidecar("a.pdf")["pages"][1]["text"], engine.count) == ("It is not so.", 2)
