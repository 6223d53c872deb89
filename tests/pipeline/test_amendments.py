"""`edit`, `withdraw`, and results that were changed by hand."""

import json
import os
import shutil

import psycopg
import pytest

from pagemill.core.environment import reveal
from pagemill.core.errors import SettingsError
from pagemill.reading import Results
from pagemill.reports.export.exporting import export
from pagemill.runs.machine import this_process
from pagemill.settings.choices import BackfillChoice
from tasks import compact, withdraw
from tasks.edit import edit
from tests.support.documents import scan_image, text_pdf
from tests.support.mill import asked, files_in, numbered_records, write_lines, write_texts
from tests.support.restores import copy_folder, copy_ledger

MINE = "# Mine\n\nThe *second* page, as a person <reads> it."
EVERYTHING = BackfillChoice(everything=True)


def texts(mill, key):
    return [page["text"] for page in mill.sidecar(key)["pages"]]


def test_an_edit_outlasts_compact_backfills_and_a_rename_until_it_is_undone(mill, read, engine):
    text_pdf(mill.source / "a.pdf", ["One", "Two"])
    read()
    before = mill.sidecar("a.pdf")["pages"]
    assert edit(mill.workspace, mill.job, "a.pdf", 2, "A first try").written == ["a.pdf"]
    edit(mill.workspace, mill.job, "a.pdf", 2, MINE)

    page = mill.sidecar("a.pdf")["pages"][1]
    assert (page["text"], page["unedited"]) == (MINE, before[1]["text"])
    assert (mill.out / "a.pdf.md").read_text() == f"{before[0]['text']}\n\n{MINE}\n"
    assert [change["action"] for change in mill.changes()] == ["written"] * 3
    for name in ("dolma", "pages", "chunks"):
        export(Results(str(mill.out)), str(mill.out.parent / name), name)
        written = b"".join(files_in(mill.out.parent / name).values())
        assert b"as a person" in written and before[1]["text"].encode() not in written

    compact.compact(mill.workspace.database, mill.job.id, 0)
    (mill.source / "a.pdf").rename(mill.source / "b.pdf")
    asked(engine)
    assert (read().exit_code, engine.requests) == (0, [])
    assert mill.sidecar("b.pdf")["pages"][1] == page

    engine.reply = lambda body: "A better model's words."
    mill.resume("backfill", BackfillChoice(include=["b.pdf"]))
    assert texts(mill, "b.pdf") == ["A better model's words.", MINE]
    edit(mill.workspace, mill.job, "b.pdf", 2, None)
    assert texts(mill, "b.pdf") == ["A better model's words."] * 2
    assert "unedited" not in mill.sidecar("b.pdf")["pages"][1]
    assert not (mill.out / "_pagemill/saved").exists()


def test_an_edit_follows_its_page_and_is_never_put_on_another(mill, read):
    text_pdf(mill.source / "a.pdf", ["One", "Two"])
    scan_image(mill.source / "book/p2.png", "Two")
    read(group="folder")
    edit(mill.workspace, mill.job, "a.pdf", 2, MINE)
    edit(mill.workspace, mill.job, "book", 1, MINE)

    text_pdf(mill.source / "a.pdf", ["A new cover", "One", "Two"])
    scan_image(mill.source / "book/p1.png", "One")
    read(group="folder")
    assert [text == MINE for text in texts(mill, "a.pdf")] == [False, False, True]
    assert [text == MINE for text in texts(mill, "book")] == [False, True]

    edit(mill.workspace, mill.job, "a.pdf", 3, None)
    text_pdf(mill.source / "a.pdf", ["Two", "One"])
    scan_image(mill.source / "book/p2.png", "Another page")
    read(group="folder")
    assert MINE not in texts(mill, "a.pdf") + texts(mill, "book")


@pytest.mark.slow
@pytest.mark.parametrize("restored", ["ledger", "destination", "emptied"])
def test_amendments_survive_a_restore_of_either_side(mill, read, restored):
    text_pdf(mill.source / "a.pdf", ["One"])
    text_pdf(mill.source / "secret.pdf", ["Secret"])
    read()
    restores = {"ledger": copy_ledger(mill.workspace), "destination": copy_folder(mill.out)}
    edit(mill.workspace, mill.job, "a.pdf", 1, MINE)
    withdraw.withdraw(mill.workspace, withdraw.find(mill.workspace, mill.job, ["secret.pdf"]))
    restores.get(restored, lambda: shutil.rmtree(mill.out))()

    assert read(adopt=restored != "emptied").exit_code == 0
    assert set(files_in(mill.out)) == {"a.pdf.md", "a.pdf.json"}
    assert texts(mill, "a.pdf") == [MINE]
    assert len(list((mill.out / "_pagemill/amendments").iterdir())) == 2
    mill.resume("backfill", EVERYTHING)
    assert texts(mill, "a.pdf") == [MINE]


def test_edit_names_what_is_wrong(mill, read):
    text_pdf(mill.source / "a.pdf", ["One"])
    read()
    for key, number, text, message in [
        ("A.PDF", 1, MINE, "Did you mean a.pdf"),
        ("a.pdf", 0, MINE, "has 1 page, counted from 1"),
        ("a.pdf", 1, None, "no edit to undo"),
    ]:
        with pytest.raises(SettingsError, match=message):
            edit(mill.workspace, mill.job, key, number, text)


def test_a_result_that_was_changed_by_hand_is_saved_before_it_is_replaced(mill, read):
    text_pdf(mill.source / "a.pdf", ["One"])
    read()
    sidecar = mill.sidecar("a.pdf")
    sidecar["pages"][0]["text"] = "By hand"
    by_hand = {"a.pdf.md": "By hand", "a.pdf.json": json.dumps(sidecar)}
    for name, text in by_hand.items():
        (mill.out / name).write_text(text)
    text_pdf(mill.source / "a.pdf", ["Changed"])
    read()
    assert "By hand" not in (mill.out / "a.pdf.md").read_text()
    assert {p.name: p.read_text() for p in (mill.out / "_pagemill/saved").glob("*/*")} == by_hand


def traces(mill, words):
    """The files in DEST and the tables of the ledger that hold these words."""
    found = [
        p.name for p in mill.out.rglob("*") if p.is_file() and words.encode() in p.read_bytes()
    ]
    with psycopg.connect(reveal(mill.workspace.environment.database_url)) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'pagemill'")
        for (table,) in tables.fetchall():
            sql = f"SELECT 1 FROM pagemill.{table} t WHERE strpos(t::text, %s) > 0"
            found += [table] if connection.execute(sql, [words]).fetchone() else []
    return found


def test_a_withdrawn_work_leaves_no_text_and_stays_out_until_undone(mill, read, engine, pagemill):
    text_pdf(mill.source / "kept.pdf", ["Kept"])
    read()
    engine.reply = lambda body: "Secret words of the model."
    text_pdf(mill.source / "box/a.pdf", ["An earlier version"])
    read()
    (mill.out / "box/a.pdf.md").write_text("Secret words by hand.")
    text_pdf(mill.source / "box/a.pdf", ["One"])
    read()
    (mill.out.parent / "mine.txt").write_text("Secret wo\u0308rds of mine.\r\n", encoding="utf-16")
    pagemill("edit", "out", "box/a.pdf", "--page", 1, "--text", "mine.txt")
    assert texts(mill, "box/a.pdf") == ["Secret wörds of mine."]
    (mill.out / "_pagemill/review.html").write_text("Secret words in a review.")
    assert {"units", "amendments", "a.pdf.md", "review.html"} <= set(traces(mill, "Secret w"))

    assert pagemill("withdraw", "out", "box", "--json").json["removed"] is False
    assert "box/a.pdf.md" in files_in(mill.out)
    assert "earlier exports" in pagemill("withdraw", "out", "box/a.pdf", "--yes").out
    assert traces(mill, "Secret w") == []
    assert (mill.changes()[-1]["action"], mill.changes()[-1]["key"]) == ("removed", "box/a.pdf")

    shutil.copy(mill.source / "box/a.pdf", mill.source / "copy.pdf")
    text_pdf(mill.source / "box/a.pdf", ["A later version"])
    outcome = read()
    assert (outcome.exit_code, outcome.counts.documents.skipped) == (0, 2)
    assert set(files_in(mill.out)) == {"kept.pdf.md", "kept.pdf.json"}

    assert withdraw.undo(mill.workspace, mill.job, ["box"]) == ["box/a.pdf"]
    assert read().counts.documents.done == 3
    assert texts(mill, "copy.pdf") == ["Secret words of the model."]


def test_withdraw_removes_a_record_files_parts_and_segments_and_names_copies(mill, correct):
    write_lines(mill.source / "a.jsonl", numbered_records(3))
    write_texts(mill.source, "b.txt")
    shutil.copy(mill.source / "b.txt", mill.source / "c.txt")
    correct()
    found = withdraw.find(mill.workspace, mill.job, ["a.jsonl", "b.txt"])
    assert found.out_of_reach[0].startswith("c.txt, a copy: pagemill withdraw")
    left = mill.workspace.environment.home / f"cache/{this_process().machine}/{os.getpid()}-1.1"
    left.mkdir(parents=True)  # As a killed run leaves it: no live process began at that time.
    withdraw.withdraw(mill.workspace, found)
    assert not left.exists()
    write_lines(mill.source / "a.jsonl", numbered_records(4))

    assert correct().exit_code == 0
    assert set(files_in(mill.out)) == {"c.txt", "c.txt.json"}
    assert traces(mill, "is record number") == list(mill.out.rglob("*.zst")) == []
    withdraw.withdraw(mill.workspace, withdraw.find(mill.workspace, mill.job, ["c.txt"]))
    assert (correct().exit_code, files_in(mill.out)) == (0, {})


def test_withdraw_names_a_copy_that_is_still_being_worked_on(mill, correct):
    write_texts(mill.source, "a.txt")
    shutil.copy(mill.source / "a.txt", mill.source / "b.txt")
    correct(purpose="plan")
    found = withdraw.find(mill.workspace, mill.job, ["a.txt"])
    assert found.out_of_reach[0].startswith("b.txt, a copy: pagemill withdraw")
