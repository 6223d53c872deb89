"""`pagemill.results`, on what real jobs and the real writer leave in DEST."""

import json
import shutil

import pytest
from pydantic import TypeAdapter

from pagemill import Block, Doubt, Failure, Page, Record, SettingsError, results
from pagemill.core import doubts
from pagemill.destination.sidecar_format import Sidecar
from pagemill.storage import Access
from tests.support.destinations import FAILED, Destination, block, page
from tests.support.documents import scan_pdf
from tests.support.mill import failing, numbered_records, text_of, write_lines, write_texts


def outline(destination):
    return [(d.key, d.status, d.error and d.error.cause) for d in results(destination)]


def edit(path, change):
    fields = json.loads(path.read_text())
    change(fields)
    path.write_text(json.dumps(fields))


def test_documents_have_their_pages_and_blocks(tmp_path):
    destination = Destination(tmp_path, "ocr")
    destination.add_pages("a/b.pdf", page(1, block("Head", "header"), "one"), page(2, error=FAILED))
    destination.add_unopened("c.pdf")
    read, unopened = results(destination.path)
    failure, box = Failure(cause=FAILED.cause, message=FAILED.message), (0.1, 0.1, 0.9, 0.3)
    blocks = Block(label="header", box=box, text="Head"), Block(label="text", box=box, text="one")
    assert (read.key, read.status, read.error, read.record) == ("a/b.pdf", "partial", failure, None)
    assert read.text == (destination.path / "a/b.pdf.md").read_text()
    assert read.pages == (
        Page(number=1, status="done", method="model", text="one", blocks=blocks),
        Page(number=2, status="failed", method="model", text="", blocks=(), error=failure),
    )
    assert (unopened.status, unopened.text, unopened.pages) == ("failed", "", ())
    assert unopened.error == failure


def test_a_page_has_its_confidence_doubts_and_language(tmp_path):
    destination, box = Destination(tmp_path, "ocr"), (0, 0.5, 1, 1)
    said = {"doubts": [doubts.Doubt("skipped-text", "Missing.", box)], "warnings": ["Turned."]}
    destination.add_pages("a.pdf", page(1, "one", confidence=0.7, language="de", **said))
    [[read]] = (document.pages for document in results(destination.path))
    assert (read.confidence, read.language) == (0.7, "de")
    assert read.doubts == (
        Doubt(cause="skipped-text", message="Missing.", box=box),
        Doubt(cause="warning", message="Turned."),
    )


def test_the_model_of_key_json_has_every_field_that_a_run_writes(mill, engine):
    scan_pdf(mill.source / "a.pdf", ["This is the first page."])
    (mill.source / "cut.pdf").write_bytes(b"%PDF-1.4\n")
    mill.run("ocr", server=engine.url, correction={"server": engine.url})
    for key in ("a.pdf", "cut.pdf"):
        TypeAdapter(Sidecar).validate_python(mill.sidecar(key), strict=True, extra="forbid")
    read, cut = results(mill.out)
    assert (read.status, len(read.pages), cut.status) == ("done", 1, "failed")


def test_each_record_is_a_document_as_in_the_counts(mill, engine):
    write_texts(mill.source, "a.txt")
    write_lines(mill.source / "b.jsonl", records := numbered_records(3))
    with (mill.source / "b.jsonl").open("a") as file:
        file.write("{cut\n")
    engine.fault = failing("number 1")
    counts = mill.run("correct", server=engine.url, max_attempts=1).counts.documents
    shutil.rmtree(mill.source)

    text, *found, bad_line = documents = list(results(str(mill.out)))
    assert (text.key, text.text, text.pages, text.record) == ("a.txt", text_of("a.txt"), (), None)
    assert [(d.key, d.text, d.record) for d in found] == [
        ("b.jsonl", record["text"], Record(number=n + 1, id=str(n), fields=record))
        for n, record in enumerate(records)
    ]
    assert [d.status for d in documents] == ["done", "done", "failed", "done", "failed"]
    assert (counts.done, counts.failed) == (3, 2)
    assert found[1].error
    assert bad_line.error.message.startswith("line 4: ")


async def test_a_generated_reply_is_the_text_and_parts_are_read_when_reached(tmp_path):
    destination = Destination(tmp_path, "generate")
    await destination.add_file("a.jsonl", [{"prompt": "first"}], str.upper)
    await destination.add_file("b.jsonl", [{"prompt": "second"}], str.upper)
    stream = results(destination.path)
    assert next(stream).text == "FIRST"
    shutil.rmtree(destination.path / "b.jsonl")
    assert [(d.key, d.error.cause) for d in stream] == [("b.jsonl", "result-missing")]


def test_a_changed_result_is_a_failure_and_other_files_are_ignored(tmp_path):
    destination = Destination(tmp_path, "ocr")
    for name in "abcde":
        destination.add_pages(f"{name}.pdf", "one")
    out = destination.path
    (out / "a.pdf.md").write_text("mine")
    edit(out / "b.pdf.json", lambda fields: fields["pages"][0].update(text="mine"))
    (out / "c.pdf.md").unlink()
    (out / "d.pdf.json").write_text('{"format_version": 1, "sta')
    (out / "notes.json").write_text("{}")
    assert outline(out) == [
        ("a.pdf", "failed", "result-altered"),
        ("b.pdf", "failed", "result-altered"),
        ("c.pdf", "failed", "result-missing"),
        ("d.pdf", "failed", "result-unreadable"),
        ("e.pdf", "done", None),
    ]


def test_results_of_the_first_release_and_with_later_fields_open(tmp_path):
    destination = Destination(tmp_path, "ocr")
    destination.add_pages("a.pdf", "one")
    expected = list(results(destination.path))

    def age(fields):
        del fields["text_sha256"]
        [first] = fields["pages"]
        for holder in (fields, fields["source"], *fields["files"], first, *first["blocks"]):
            holder["later"] = [1]

    edit(destination.path / "a.pdf.json", age)
    assert list(results(destination.path)) == expected


def test_a_bucket(tmp_path, s3_server):
    location = f"s3://{s3_server.new_bucket()}/text"
    Destination(tmp_path, "ocr", location, Access(endpoint=s3_server.endpoint)).add_pages("a", "hi")
    [document] = results(location, endpoint=s3_server.endpoint)
    assert (document.key, document.text) == ("a", "hi\n")


def test_what_is_no_destination_is_refused_at_the_call(tmp_path):
    with pytest.raises(SettingsError, match="not a pagemill destination"):
        results(tmp_path / "absent")
    assert not (tmp_path / "absent").exists()
    destination = Destination(tmp_path, "ocr")
    assert outline(destination.path) == []
    edit(destination.path / "_pagemill/job.json", lambda job: job.update(kind="translate"))
    with pytest.raises(SettingsError, match="newer pagemill"):
        results(destination.path)
