import hashlib
import json
import os

import pytest

from db import failures
from pagemill.core.errors import SettingsError
from pagemill.settings.choices import FailureChoice
from tests.support.documents import scan_image, text_pdf
from tests.support.mill import asked, files_in, read_lines, text_of, write_texts


def test_a_pdf_gets_markdown_and_a_sidecar_that_vouches_for_it(mill):
    source = text_pdf(mill.source / "a b.pdf", ["The first page has these words on it.", ""])
    outcome = mill.run("ocr")

    sidecar, markdown = mill.sidecar("a b.pdf"), (mill.out / "a b.pdf.md").read_bytes()
    assert outcome.exit_code == 0
    assert b"The first page has these words on it." in markdown
    assert (sidecar["format_version"], sidecar["status"]) == (1, "done")
    assert sidecar["source"]["sha256"] == hashlib.sha256(source.read_bytes()).hexdigest()
    assert sidecar["files"] == [
        {
            "name": "a b.pdf.md",
            "sha256": hashlib.sha256(markdown).hexdigest(),
            "size": len(markdown),
        }
    ]
    assert [page["method"] for page in sidecar["pages"]] == ["text-layer", "blank"]
    assert (mill.out / f"_pagemill/recipes/{sidecar['pages'][0]['recipe']}.json").is_file()
    assert outcome.counts.pages.by_method == {"text-layer": 1, "blank": 1}


def test_every_file_ends_as_a_result_a_named_failure_or_a_skip(mill):
    text_pdf(mill.source / "good.pdf", ["A sound page with enough words to be read."])
    (mill.source / "broken.pdf").write_bytes(b"%PDF-1.7 and then nothing")
    (mill.source / "notes.txt").write_text("no document")
    (mill.source / ".DS_Store").write_bytes(b"litter")
    outcome = mill.run("ocr")

    documents = outcome.counts.documents
    assert (outcome.exit_code, documents.done, documents.failed, documents.skipped) == (3, 1, 1, 1)
    assert set(files_in(mill.out)) == {"good.pdf.md", "good.pdf.json", "broken.pdf.json"}
    assert mill.sidecar("broken.pdf")["status"] == "failed"
    [failure] = read_lines(mill.out / "_pagemill/failures.jsonl")
    assert failure["key"] == "broken.pdf"
    assert failure["cause"] == mill.sidecar("broken.pdf")["error"]["cause"]
    [skipped] = mill.query(failures.groups, FailureChoice(), 5, skipped=True)
    assert skipped.examples[0]["key"] == "notes.txt"
    [report] = (mill.out / "_pagemill/runs").glob("*.json")
    assert json.loads(report.read_bytes())["run"]["exit_code"] == 3
    assert "broken" in report.with_suffix(".md").read_text()


def test_a_folder_of_images_is_one_document_in_natural_order(mill, read):
    (mill.source / "book").mkdir()
    for number in (10, 2, 1):
        scan_image(mill.source / f"book/p{number}.png", f"Page {number}")
    scan_image(mill.source / "loose.png", "Loose page")
    assert read(group="folder").counts.documents.done == 2
    assert mill.sidecar("book")["source"]["members"] == [f"book/p{n}.png" for n in (1, 2, 10)]
    assert mill.sidecar("source")["source"]["members"] == ["loose.png"]

    scan_image(mill.source / "book/p3.png", "Page 3")
    assert read(group="folder").stats.attempts["done"] == 1
    assert len(mill.sidecar("book")["pages"]) == 4


def test_include_and_exclude(mill, correct):
    write_texts(mill.source, "a.txt", "old/b.txt", "new/c.txt", "new/d.md")
    correct(include=["*.txt"], exclude=["old"])
    assert {name for name in files_in(mill.out) if name.endswith("txt")} == {"a.txt", "new/c.txt"}


def test_a_single_file_is_a_source(mill, correct):
    write_texts(mill.source, "a.txt", "b.txt")
    correct(source=str(mill.source / "a.txt"))
    assert set(files_in(mill.out)) == {"a.txt", "a.txt.json"}


def test_odd_names_stay_themselves(mill, correct):
    names = ["100% [x] +y?.txt", "line\nbreak.txt", "'; DROP TABLE units; --.txt", "日本語/ä.txt"]
    write_texts(mill.source, *names)
    (mill.source / os.fsdecode(b"caf\xe9.txt")).write_text("Latin name.")
    assert correct().counts.documents.done == 5
    assert all((mill.out / name).read_text() == text_of(name) for name in names)
    assert (mill.out / os.fsdecode(b"caf\xe9.txt")).read_text() == "Latin name."


def test_a_name_too_long_fails_before_any_inference(mill, engine, correct):
    write_texts(mill.source, "x" * 250 + ".txt", "fine.txt")
    outcome = correct()
    assert [(group.cause, group.count) for group in outcome.failures] == [("output-path", 1)]
    assert asked(engine) == [text_of("fine.txt")]


def test_two_keys_that_share_an_output_path_give_a_named_failure(mill, correct):
    write_texts(mill.source, "a.txt")
    (mill.source / "a.txt.json").write_text('[{"text": "A record."}]')
    outcome = correct()
    assert (outcome.exit_code, outcome.counts.documents.done) == (3, 1)
    assert [group.cause for group in outcome.failures] == ["output-path"]


@pytest.mark.parametrize("destination", ["source", ".", "link"])
def test_the_destination_may_not_be_or_contain_the_source(mill, correct, destination):
    write_texts(mill.source, "a.txt")
    (mill.source.parent / "link").symlink_to(mill.source)
    with pytest.raises(SettingsError, match="is the source or contains it"):
        correct(destination=str(mill.source.parent / destination))
    assert set(files_in(mill.source)) == {"a.txt"}


def test_a_destination_inside_the_source_is_never_input(mill, correct):
    write_texts(mill.source, "a.txt")
    mill.out = mill.source / "results"
    correct()
    (mill.source / "shortcut").symlink_to(mill.out)
    documents = correct().counts.documents
    assert (documents.done, documents.skipped) == (1, 0)


def test_an_input_that_links_into_the_destination_is_not_overwritten(mill, engine, correct):
    write_texts(mill.out, "a.txt")
    (mill.source / "a.txt").symlink_to(mill.out / "a.txt")
    engine.reply = lambda body: text_of("b.txt")
    assert [group.cause for group in correct().failures] == ["output-path"]
    assert (mill.out / "a.txt").read_text() == text_of("a.txt")


def test_the_results_of_one_job_are_the_source_of_another(mill, correct):
    text_pdf(mill.source / "a.pdf", ["A sound page with enough words to be read."])
    mill.run("ocr")
    documents = correct(source=str(mill.out), destination=f"{mill.out}2").counts.documents
    assert (documents.done, documents.skipped, documents.failed) == (1, 0, 0)


def test_a_sample_is_the_same_each_time_and_a_full_run_does_the_rest(mill, engine, correct):
    write_texts(mill.source, *(f"{n}.txt" for n in range(12)))
    correct(sample=3)
    correct(sample=3)
    assert len(asked(engine)) == 3
    assert correct().counts.documents.done == 12
    assert len(asked(engine)) == 9
