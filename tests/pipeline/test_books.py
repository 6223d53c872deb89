"""Books with METS and a catalogue, through edits, exports, trials, chained jobs and withdrawal."""

import pymupdf
import pytest

from flows.launch import run_untracked
from pagemill.core.errors import SettingsError
from pagemill.reading import Results
from pagemill.reports.export.exporting import export
from pagemill.settings.choices import BackfillChoice
from tasks import compact, trial, withdraw
from tasks.edit import edit
from tasks.runtime.request import RunControl, RunRequest
from tests.support.documents import encoded, photograph, text_pdf
from tests.support.mill import Mill, asked, read_lines, write_lines
from tests.support.packages import mets, write_files, zipped

WORDS = "The mill stands where the river narrows."


def image(words):
    sheet = pymupdf.open().new_page(width=300, height=100)
    sheet.insert_text((30, 50), words)
    return encoded(photograph(sheet, 130))


def book(name, labels):
    """It has the images `a` and `b`, and a thumbnail."""
    files = {f"master/{stem}.png": image(f"{WORDS} {name} {stem}") for stem in "ab"}
    description = mets(labels, MASTER="master/{}.png", THUMBS="thumbs/{}.png")
    return files | {"thumbs/a.png": image(name), "mets.xml": description}


@pytest.fixture
def run(mill, read, engine, tmp_path):
    """Reads a zipped book, with a PDF in it, and one in a folder that lacks its second image."""
    engine.reply = lambda body: WORDS
    text_pdf(tmp_path / "whole.pdf", [WORDS])
    files = book("Z", {"b": "iv", "a": "1"}) | {"whole.pdf": (tmp_path / "whole.pdf").read_bytes()}
    write_files(mill.source, {"book.zip": zipped(files)})
    write_files(mill.source / "gap", book("G", {"b": "7", "c": "8", "a": "9"}))

    def run(title="Mills"):
        row = {"Title": [title, "A history"], "dc.creator": ["Ash", "Birch"]}
        write_lines(tmp_path / "c.jsonl", [{"key": key, **row} for key in ("book.zip", "gap")])
        return read(unpack=True, group="folder", metadata=str(tmp_path / "c.jsonl"))

    counts = run().counts.documents
    assert (counts.done, counts.partial) == (3, 1)
    return run


def tried(mill, tmp_path):
    """The pages of each document in a trial of the whole job."""
    choice, changes = BackfillChoice(sample=5), {"max_tokens": 500}
    database, keys = mill.workspace.database, tmp_path / "keys"
    settings = trial.settings_for(database, mill.job, choice, changes, None, keys)
    run_untracked(mill.workspace, RunRequest("run", settings), RunControl())
    return {
        document.key: [page.get("label") for page in document.pages]
        for document in Results(settings.destination).documents()
    }


def test_a_book_that_lacks_an_image_is_exported_with_its_edit_and_its_row(mill, run, tmp_path):
    def exported(name):
        export(results := Results(str(mill.out)), str(tmp_path / name), name)
        return results.left_out

    for key in ("book.zip", "book.zip/whole.pdf"):
        withdraw.withdraw(mill.workspace, withdraw.find(mill.workspace, mill.job, [key]))
    assert not exported("pdf").has_damage
    with pymupdf.open(tmp_path / "pdf/gap.pdf") as pdf:
        assert [page.get_text().strip() for page in pdf] == [WORDS, "", WORDS]
        assert [page.get_label() for page in pdf] == ["7", "8", "9"]
        assert (pdf.metadata["title"], pdf.metadata["author"]) == ("Mills; A history", "Ash; Birch")
    assert exported("alto").counts == {"no-text": 1}

    edit(mill.workspace, mill.job, "gap", 2, "Typed from *another* copy.")
    assert not exported("pdf").has_damage
    with pymupdf.open(tmp_path / "pdf/gap.pdf") as pdf:
        assert pdf[1].get_text().split() == ["Typed", "from", "another", "copy."]
    exported("chunks")
    [passage] = read_lines(*(tmp_path / "chunks").iterdir())
    assert (passage["citation"], passage["status"]) == ("Mills; A history, pp. 7–9", "done")


def test_a_books_edit_row_and_labels_outlast_each_others_changes(mill, run, engine, tmp_path):
    def pages():
        return [(page["label"], page["text"]) for page in mill.sidecar("book.zip")["pages"]]

    with pytest.raises(SettingsError, match=r"no page 9\. Page 3 has that number printed"):
        edit(mill.workspace, mill.job, "gap", 9, "Mine.")
    assert edit(mill.workspace, mill.job, "book.zip", 2, "Mine.").label == "1"
    compact.compact(mill.workspace.database, mill.job.id, 0)
    asked(engine)
    run("Weirs")
    assert (asked(engine), pages()) == ([], [("iv", WORDS), ("1", "Mine.")])
    edit(mill.workspace, mill.job, "book.zip", 2, None)
    assert pages() == [("iv", WORDS), ("1", WORDS)]

    (tmp_path / "second").mkdir()
    second = Mill(mill.workspace, tmp_path / "second")
    second.source = mill.out
    settings = {"template": "Date? {metadata.Title} {text}", "first_pages": 1}
    assert second.run("generate", server=engine.url, **settings).counts.documents.done == 3
    questions = asked(engine, "Date?")
    assert questions and all("Weirs" in text and text.count(WORDS) == 1 for text in questions)


def test_a_trial_reads_the_same_books_and_a_withdrawal_names_what_is_inside(mill, run, tmp_path):
    books = {"book.zip": ["iv", "1"], "book.zip/whole.pdf": [None], "gap": ["7", "8", "9"]}
    assert tried(mill, tmp_path) == books
    found = withdraw.find(mill.workspace, mill.job, ["book.zip"])
    assert found.out_of_reach[0].startswith("book.zip/whole.pdf, a document of its own")
    withdraw.withdraw(mill.workspace, found)
    assert not list(mill.out.rglob("book.zip.md"))


def test_a_trial_of_a_book_that_is_the_whole_source_has_the_jobs_pages(mill, read, tmp_path):
    write_files(mill.source, book("S", {"b": "iv", "a": "1"}))
    read(group="folder", exclude=["a.png"])
    assert tried(mill, tmp_path) == {"source": ["iv"]}
