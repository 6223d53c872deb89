"""Record files, from spooling to parts."""

import gzip
import hashlib
import json
from pathlib import Path

import pytest

from db import failures
from pagemill.settings.choices import FailureChoice
from tests.support.mill import asked, failing, files_in, numbered_records, write_lines


def test_records_come_out_in_order_and_count_as_documents(mill, correct):
    records = numbered_records(900)
    data = gzip.compress("".join(json.dumps(record) + "\n" for record in records).encode())
    (mill.source / "r.jsonl.gz").write_bytes(data)
    counts = correct().counts

    assert (counts.documents.done, counts.chunks.done) == (900, 900)
    assert [r["corrected"] for r in mill.records("r.jsonl.gz")] == [r["text"] for r in records]
    sidecar, written = mill.sidecar("r.jsonl.gz"), files_in(mill.out)
    assert len(sidecar["files"]) == len(written) - 1 > 1
    assert all(
        hashlib.sha256(written[f["name"]]).hexdigest() == f["sha256"] for f in sidecar["files"]
    )
    assert sidecar["source"]["sha256"] == hashlib.sha256(data).hexdigest()


def test_an_inserted_record_is_the_only_one_inferred_and_rewrites_one_part(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", records := numbered_records(1200))
    correct()
    before, _ = files_in(mill.out), asked(engine)
    records.insert(500, {"id": "new", "text": "An inserted record."})
    write_lines(mill.source / "r.jsonl", records)

    assert correct().counts.documents.done == 1201
    assert asked(engine) == ["An inserted record."]
    assert [record["id"] for record in mill.records("r.jsonl")] == [r["id"] for r in records]
    changed = [name for name, data in files_in(mill.out).items() if data != before.get(name)]
    assert len(changed) == 2


def test_parts_that_the_file_no_longer_has_are_removed(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", records := numbered_records(1200))
    correct()
    write_lines(mill.source / "r.jsonl", kept := records[:900:-1])
    counts = correct().counts

    assert (counts.documents.done, counts.chunks.done, engine.count) == (299, 299, 1200)
    assert [record["id"] for record in mill.records("r.jsonl")] == [r["id"] for r in kept]
    parts = {file["name"] for file in mill.sidecar("r.jsonl")["files"]}
    assert set(files_in(mill.out)) == parts | {"r.jsonl.json"}
    assert len(list((mill.out / "_pagemill").rglob("*.zst"))) == len(parts)


def test_a_bad_line_and_a_failed_record_leave_the_rest_done(mill, engine, correct):
    (mill.source / "r.jsonl").write_text('{"text": "Good."}\n{oops\n{"id": 7, "text": "Doomed."}\n')
    engine.fault = failing("Doomed")
    outcome = correct(max_attempts=2)

    documents = outcome.counts.documents
    assert (outcome.exit_code, documents.done, documents.failed) == (3, 1, 2)
    assert [record["corrected"] for record in mill.records("r.jsonl")] == ["Good.", "Doomed."]
    sidecar = mill.sidecar("r.jsonl")
    assert (sidecar["status"], sidecar["bad_lines"][0]["line"]) == ("partial", 2)
    examples = {group.examples[0]["kind"]: group.examples[0] for group in outcome.failures}
    assert (examples["line"]["number"], str(examples["chunk"]["id"])) == (2, "7")


def test_a_file_refused_for_its_field_is_read_once_the_field_is_named(mill, correct):
    write_lines(mill.source / "r.jsonl", [{"body": "Some words."}])
    assert correct().failures[0].cause == "missing-field"
    assert mill.sidecar("r.jsonl")["status"] == "failed"
    assert correct(text_field="body").exit_code == 0
    assert mill.records("r.jsonl")[0]["corrected"] == "Some words."


def test_an_empty_record_file_is_done(mill, correct):
    (mill.source / "r.jsonl").write_text("")
    assert correct().exit_code == 2  # It is all that the source has.
    (mill.source / "a.txt").write_text("Some words.")
    assert correct().exit_code == 0
    assert (mill.sidecar("r.jsonl")["status"], mill.records("r.jsonl")) == ("done", [])


def test_repeated_texts_are_corrected_once_but_repeated_prompts_are_samples(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", [{"text": "Again.", "prompt": "Again."}] * 5)
    correct()
    assert len(asked(engine)) == 1
    mill.out = mill.out.with_name("generated")
    mill.run("generate", server=engine.url)
    assert len(asked(engine)) == 5
    assert [record["output"] for record in mill.records("r.jsonl")] == ["Again."] * 5


def test_text_that_postgres_cannot_hold_survives(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", [{"id": "\0\ud800", "text": "A \0 in the text."}])
    assert correct().exit_code == 0
    assert mill.records("r.jsonl")[0]["corrected"] == "A \0 in the text."


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"rot")])
def test_a_lost_or_damaged_segment_is_spooled_again(mill, correct, harm):
    write_lines(mill.source / "r.jsonl", numbered_records(500))
    correct(purpose="plan")
    harm(next(mill.out.rglob("*.zst")))
    assert mill.resume("worker").counts.documents.done == 500


def test_a_sample_of_records_is_reused_by_the_full_run(mill, engine, correct):
    write_lines(mill.source / "r.jsonl", numbered_records(300))
    correct(sample=10)
    ids = [record["id"] for record in mill.records("r.jsonl")]
    assert ids == sorted(ids) != list(range(10))
    assert len(asked(engine)) == 10
    assert correct().counts.documents.done == 300
    assert len(asked(engine)) == 290


def test_touching_a_record_file_keeps_its_dismissals_and_editing_it_does_not(mill, correct):
    (path := mill.source / "r.jsonl").write_text('{"text": "Good."}\n{oops\n')
    correct()
    mill.query(failures.dismiss, FailureChoice())
    path.touch()
    assert (correct().exit_code, mill.counts().documents.dismissed) == (0, 1)
    path.write_text('{"text": "Better."}\n{oops\n')
    assert correct().counts.documents.failed == 1


def test_a_file_that_cannot_be_read_for_one_run_keeps_its_results(mill, engine, correct, tmp_path):
    write_lines(target := tmp_path / "target", numbered_records(5))
    (mill.source / "r.jsonl").symlink_to(target)
    correct()
    before = files_in(mill.out)
    target.rename(tmp_path / "away")
    assert [group.cause for group in correct().failures] == ["unreadable"]
    assert files_in(mill.out) == before
    (tmp_path / "away").rename(target)
    assert (correct().exit_code, engine.count) == (0, 5)


@pytest.mark.timeout(120)
def test_identical_failures_do_not_wait_for_each_other(mill, correct):
    write_lines(mill.source / "r.jsonl", [{"text": "Good."}] + [{"text": None}] * 900)
    assert correct().counts.documents.failed == 900
