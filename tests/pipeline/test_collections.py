"""Packages, METS and metadata through whole runs."""

import json

import duckdb
import pymupdf
import pytest

import pagemill
from pagemill.core.errors import SettingsError
from pagemill.reading import Results
from pagemill.reports.export.exporting import export
from pagemill.settings.choices import BackfillChoice
from pagemill.storage.job_stores import open_stores
from pagemill.storage.packages.contents import Contents
from tasks import compact, prune
from tests.support.documents import encoded, page_image, text_pdf
from tests.support.mill import asked, files_in, read_lines, write_texts
from tests.support.packages import mets, tarred, write_files, zipped

PAGES = {"b": "iv", "a": "1"}
IMAGES = {
    f"{folder}/{stem}.png": encoded(page_image(f"Page {stem} in {folder}", dpi=50))
    for folder in ("master", "thumbs")
    for stem in PAGES
}
METS = {"mets.xml": mets(PAGES, THUMBS="thumbs/{}.png", MASTER="master/{}.png")}


def labels(mill, key):
    return [(page["member"]["name"], page.get("label")) for page in mill.sidecar(key)["pages"]]


def test_a_zipped_book_with_mets_and_a_catalogue_from_a_bucket(
    mill, read, engine, s3_server, monkeypatch, tmp_path
):
    s3, bucket = s3_server.client, s3_server.new_bucket()
    for variable, value in s3_server.environment.items():
        monkeypatch.setenv(variable, value)
    s3.put_object(Bucket=bucket, Key="in/book.zip", Body=zipped(IMAGES | METS))
    s3.put_object(Bucket=bucket, Key="in/rows.csv", Body=b"key,title\nbook.zip,A Book\nlost,B\n")
    job = {
        "source": f"s3://{bucket}/in",
        "group": "folder",
        "metadata": f"s3://{bucket}/in/rows.csv",
    }

    outcome = read(**job, unpack=True)
    assert (outcome.exit_code, outcome.counts.documents.done, len(asked(engine))) == (0, 1, 2)
    assert outcome.stats.metadata_rows_unmatched == 1
    assert labels(mill, "book.zip") == [("b.png", "iv"), ("a.png", "1")]
    assert mill.sidecar("book.zip")["skipped_members"] == [f"book.zip/thumbs/{n}.png" for n in "ab"]
    with Results(str(mill.out)).originals.fetch("book.zip/master/a.png", None) as path:
        assert path.read_bytes() == IMAGES["master/a.png"]

    row = {"key": "book.zip", "title": "A Book"}
    [document] = pagemill.results(mill.out)
    assert (document.metadata, document.pages[0].label) == (row, "iv")
    for name in ("parquet", "dolma", "chunks", "pages"):
        export(Results(str(mill.out)), str(tmp_path / name), name)
    query = f"SELECT label, metadata->>'title' FROM '{tmp_path}/parquet/*.parquet'"
    assert duckdb.sql(query).fetchall() == [("iv", "A Book"), ("1", "A Book")]
    for name in ("dolma", "chunks"):
        assert read_lines(*(tmp_path / name).iterdir())[0]["metadata"]["title"] == "A Book"
    assert json.loads((tmp_path / "pages/book.zip_metadata.json").read_bytes()) == row

    before = files_in(mill.out)
    monkeypatch.setattr(Contents, "members", None)  # An unchanged package is not opened again.
    assert read(**job, unpack=True).stats.documents_changed == 0
    assert read(**job).stats.packages_skipped == 1
    assert files_in(mill.out) == before


def test_members_are_documents_and_outlast_damage(mill, correct, engine, caplog):
    members = {"a.txt": b"First words.", "../b.jsonl": b'{"text": "A record."}\n'}
    write_files(mill.source, {"p.tgz": tarred(members, "gz")})
    write_texts(mill.source, "plain.txt")
    assert correct().counts.documents.skipped == 1
    assert "Skipped 1 package (ZIP or TAR), such as 'p.tgz'" in caplog.text

    documents = correct(unpack=True).counts.documents
    assert (documents.done, documents.skipped, documents.missing) == (3, 0, 0)
    assert (mill.out / "p.tgz/a.txt").read_text() == "First words."
    assert mill.sidecar("p.tgz/a.txt")["source"]["size"] == 12
    assert mill.records("p.tgz/b.jsonl")[0]["corrected"] == "A record."

    write_files(mill.source, {"p.tgz": tarred(members, "gz")[:-30]})
    documents = correct(unpack=True).counts.documents
    assert (documents.done, documents.failed, documents.missing) == (3, 1, 0)
    assert mill.sidecar("p.tgz")["error"]["cause"] == "damaged"

    asked(engine)
    write_files(mill.source, {"p.tgz": tarred({"c.txt": b"More words."} | members, "gz")})
    assert correct(unpack=True).exit_code == 0
    assert asked(engine, "words") == ["More words."]


def test_a_changed_row_costs_no_inference(mill, correct, engine, tmp_path, caplog):
    write_texts(mill.source, "a.txt", "b.txt", "c.txt")
    table = tmp_path / "rows.csv"
    table.write_text("key,language\na.txt,ger\nb.txt,\n")
    assert correct(metadata=str(table)).stats.documents_without_metadata == 1
    assert "no row for 1 document, such as 'c.txt'" in caplog.text
    hinted = [body["messages"] for body in engine.requests if "is in German" in str(body)]
    assert ["a.txt" in messages[-1]["content"] for messages in hinted] == [True]

    asked(engine)
    compact.compact(mill.workspace.database, mill.job.id, 0)
    (mill.source / "b.txt").touch()
    table.write_text("key,language\na.txt,fin\nb.txt,lat\nc.txt,eng\n")
    outcome, lines = correct(metadata=str(table)), mill.changes()
    assert (outcome.exit_code, outcome.stats.metadata_changed, asked(engine)) == (0, 3, [])
    assert [d.metadata["language"] for d in pagemill.results(mill.out)] == ["fin", "lat", "eng"]
    assert sorted(line["key"] for line in lines[-3:]) == ["a.txt", "b.txt", "c.txt"]

    assert correct(metadata=str(table)).stats.metadata_changed == 0
    table.write_text("name\na.txt\n")
    with pytest.raises(SettingsError, match="no column 'key'"):
        correct(metadata=str(table))
    assert correct().counts.documents.done == 3
    assert ("metadata" in mill.sidecar("a.txt"), asked(engine)) == (False, [])


@pytest.mark.slow
def test_a_job_from_before_mets_keeps_its_pages_until_a_backfill(mill, read, engine):
    write_files(mill.source / "book", IMAGES)
    flat = {name.replace("/", "-"): data for name, data in IMAGES.items()}
    write_files(mill.source / "flat", flat)
    read(group="folder")
    mill.workspace.database.run(lambda tx: tx.run("UPDATE documents SET before_mets = true"))
    write_files(mill.source / "book", METS)
    write_files(mill.source / "flat", {"mets.xml": mets(PAGES, MASTER="master-{}.png")})
    before, _ = files_in(mill.out), asked(engine)
    assert read(group="folder").counts.documents.outdated == 3
    assert files_in(mill.out) == before

    assert mill.resume("backfill", BackfillChoice(outdated=True)).exit_code == 0
    assert labels(mill, "book") == [("b.png", "iv"), ("a.png", "1")]
    assert labels(mill, "flat") == [("master-b.png", "iv"), ("master-a.png", "1")]
    documents = read(group="folder").counts.documents
    assert (documents.done, documents.outdated, documents.missing, asked(engine)) == (2, 0, 2, [])
    stores = open_stores(mill.job.settings, mill.workspace.environment)
    orphans = prune.orphans(mill.workspace.database, mill.job, stores)
    assert sorted(orphan.document.key for orphan in orphans) == ["book/master", "book/thumbs"]


def test_new_labels_and_a_page_that_is_not_there(mill, read, engine):
    write_files(mill.source / "book", IMAGES | METS)
    read(group="folder")
    asked(engine)
    pages = {"b": "v", "a": "1", "c": "2"}
    write_files(mill.source / "book", {"mets.xml": mets(pages, MASTER="master/{}.png")})
    assert (read(group="folder").exit_code, asked(engine)) == (3, [])
    assert labels(mill, "book") == [("b.png", "v"), ("a.png", "1"), ("c.png", "2")]
    assert "image is not there" in mill.sidecar("book")["pages"][2]["error"]["message"]


@pytest.mark.slow
def test_a_pdfs_own_labels(mill):
    rules = "<</Nums[0<</S/r/St 4>>1<</S/D/P<FEFF00C4002F>>>2<<>>]>>"
    for name, labelled in (("plain.pdf", "<</Nums[0<</S/D>>]>>"), ("labelled.pdf", rules)):
        with pymupdf.open(text_pdf(mill.source / name, ["Some words on a page."] * 3)) as document:
            document.xref_set_key(document.pdf_catalog(), "PageLabels", labelled)
            document.saveIncr()
    mill.run("ocr", text_layer="always")
    found = {d.key: [page.label for page in d.pages] for d in pagemill.results(mill.out)}
    assert found == {"plain.pdf": [None] * 3, "labelled.pdf": ["iv", "Ä/1", None]}
