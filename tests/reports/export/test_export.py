import gzip
import json

import duckdb
import pyarrow.parquet as pq
import pytest

from pagemill.core.doubts import Doubt
from pagemill.core.errors import ReplyError, SettingsError
from pagemill.documents.types import Geometry
from pagemill.reports.export.exporting import export
from pagemill.storage import Access
from tests.support.destinations import FAILED, Destination, page
from tests.support.s3 import S3Server


def query(sql, pattern):
    offline = {"autoinstall_known_extensions": False}
    return duckdb.connect(config=offline).execute(sql, [str(pattern)]).fetchall()


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.fixture
def scans(tmp_path):
    destination = Destination(tmp_path, "ocr")
    first = page(1, "ünï 😀", geometry=Geometry(612, 792, "pt"))
    destination.add_pages(
        "a.pdf", first, page(2), page(3, "rough", error=FAILED, fallback="builtin")
    )
    destination.add_pages("sub/blank.png", page(1))
    destination.add_unopened("broken.pdf")
    return destination


@pytest.fixture
async def books(tmp_path):
    def answer(text):
        if "bad" in text:
            raise ReplyError("empty", "The reply was empty.")
        return text.replace("tbe", "the")

    destination = Destination(tmp_path, "correct", chunk_words=20)
    records = [
        {"url": "http://example.org/1", "text": "tbe cat sat. " * 20, "year": 1750},
        {"id": 7, "text": "bad"},
        {"text": "lone \ud800", "year": "unknown"},
        {"id": "textless"},
    ]
    await destination.add_file("books.jsonl", records, answer)
    await destination.add_file("note.txt", "tbe note", answer)
    return destination


def test_parquet_has_a_row_for_each_page(scans, tmp_path):
    results = scans.results()
    done = export(results, str(tmp_path / "x"), "parquet")
    sql = (
        "select key, page, status, text, error_cause, width, blocks[1].box[3] from read_parquet(?)"
    )
    assert query(sql, tmp_path / "x/*.parquet") == [
        ("a.pdf", 1, "done", "ünï 😀", None, 612, 0.9),
        ("a.pdf", 2, "done", "", None, None, None),
        ("a.pdf", 3, "failed", "rough", "damaged", None, 0.9),
        ("sub/blank.png", 1, "done", "", None, None, None),
    ]
    assert names(tmp_path / "x") == ["pagemill-00000.parquet"]
    assert done.to_json()["rows"] == 4
    assert results.left_out.to_json()["failed"]["examples"] == ["broken.pdf"]


def test_parquet_has_a_row_for_each_record(books, tmp_path):
    export(books.results(), str(tmp_path / "x"), "parquet")
    rows = pq.read_table(tmp_path / "x").to_pylist()
    assert [(row["position"], row["id"], row["status"], row["text"][:8]) for row in rows] == [
        (1, "http://example.org/1", "done", "the cat "),
        (2, "7", "failed", "bad"),
        (3, None, "done", "lone \ufffd"),
        (4, "textless", "failed", ""),
        (1, None, "done", "the note"),
    ]
    assert json.loads(rows[2]["record"]) == {"text": "lone \ud800", "year": "unknown"}
    assert (rows[1]["error_cause"], rows[4]["original"]) == ("empty", "tbe note")


async def test_parquet_of_replies(tmp_path):
    destination = Destination(tmp_path, "generate")
    await destination.add_file("q.jsonl", [{"prompt": "hello"}], str.upper)
    export(destination.results(), str(tmp_path / "x"), "parquet")
    sql = "select text, record->>'prompt', finish_reason, completion_tokens from read_parquet(?)"
    assert query(sql, tmp_path / "x/*") == [("HELLO", "hello", "stop", 3)]


def test_dolma_spans_tile_the_text(scans, tmp_path):
    results = scans.results()
    export(results, str(tmp_path / "x"), "dolma")
    sql = """select text, attributes.pdf_page_numbers, metadata."total-fallback-pages",
        metadata."Source-File" from read_json(?)"""
    [(text, spans, fallbacks, source)] = query(sql, tmp_path / "x/*.jsonl")
    assert [(n, text[a:b]) for a, b, n in spans] == [(1, "ünï 😀\n"), (2, "\n"), (3, "rough")]
    assert (fallbacks, source) == (1, str(scans.source / "a.pdf"))
    assert results.left_out.to_json()["no-text"]["examples"] == ["sub/blank.png"]


def test_dolma_of_records(books, tmp_path):
    export(books.results(), str(tmp_path / "x"), "dolma")
    sql = "select count(distinct id), list(metadata.status) from read_json(?)"
    assert query(sql, tmp_path / "x/*") == [(4, ["done", "failed", "done", "done"])]


def test_ecco(books, tmp_path):
    results = books.results()
    export(results, str(tmp_path / "x"), "ecco")
    with gzip.open(tmp_path / "x/pagemill-00000.jsonl.gz") as lines:
        book, *others = map(json.loads, lines)
    assert list(book) == ["url", "len_orig", "corrections", "text-orig"]
    assert (book["len_orig"], book["text-orig"]) == (260, "tbe cat sat. " * 20)
    assert len(book["corrections"]) > 2
    assert " ".join(book["corrections"]).split() == ["the", "cat", "sat."] * 20
    assert [row["url"] for row in others] == ["7", "books.jsonl#3", "note.txt"]
    assert query("select count(*) from read_json(?)", tmp_path / "x/*") == [(4,)]
    assert results.left_out.to_json()["no-text"]["examples"] == ["books.jsonl, record textless"]


def test_pages_never_share_a_file(scans, tmp_path):
    figure = "b.pdf.figures/page-0001-1.png"
    scans.add_pages("b.pdf", "pdf", files={figure: b"png"})
    scans.add_pages("B.png", "png")
    scans.add_pages("vol.1", "folder", members=["vol.1/1.png"])
    scans.add_pages("n" * 245 + ".pdf", "too long a name")
    results = scans.results()
    assert export(results, str(tmp_path / "x"), "pages").written.rows == 7
    assert [name for name in names(tmp_path / "x") if (tmp_path / "x" / name).is_file()] == [
        "B.png_page_0001.md",
        "a_page_0001.md",
        "a_page_0002.md",
        "a_page_0003.md",
        figure,
        "b.pdf_page_0001.md",
        "sub/blank_page_0001.md",
        "vol.1_page_0001.md",
    ]
    assert (tmp_path / "x/a_page_0001.md").read_text() == "ünï 😀\n"
    assert "page 3 failed" in (tmp_path / "x/a_page_0003.md").read_text()
    assert results.left_out.counts["output-path"] == 1


@pytest.mark.parametrize(("name", "reader"), [("parquet", "read_parquet"), ("dolma", "read_json")])
def test_shards_are_bounded_and_old_ones_go(books, tmp_path, monkeypatch, name, reader):
    with monkeypatch.context() as patch:
        patch.setattr("pagemill.reports.export.shards.SHARD_BYTES", 5)
        patch.setattr("pagemill.reports.export.formats.parquet._GROUP_ROWS", 1)
        many = export(books.results(), str(tmp_path / "x"), name).written
    sql = f"select count(*) from {reader}(?)"
    assert many.files > 2
    assert query(sql, tmp_path / "x/pagemill-*") == [(many.rows,)]
    (tmp_path / "x/mine.parquet").write_text("")
    export(books.results(), str(tmp_path / "x"), name)
    assert query(sql, tmp_path / "x/pagemill-*") == [(many.rows,)]
    assert len(names(tmp_path / "x")) == 2


def test_no_results_give_an_empty_table(tmp_path):
    export(Destination(tmp_path, "ocr").results(), str(tmp_path / "x"), "parquet")
    assert query("select count(text) from read_parquet(?)", tmp_path / "x/*") == [(0,)]


@pytest.mark.parametrize("out", ["out", "out/x", "in/x", "."])
def test_no_export_among_results_or_inputs(scans, tmp_path, out):
    with pytest.raises(SettingsError, match="overlaps"):
        export(scans.results(), str(tmp_path / out), "pages")


def test_a_format_that_does_not_suit_the_job(scans, tmp_path):
    with pytest.raises(SettingsError, match="parquet or dolma or pages"):
        export(scans.results(), str(tmp_path / "x"), "ecco")


def test_bucket_to_bucket(tmp_path):
    server = S3Server()
    try:
        bucket, access = server.new_bucket(), Access(endpoint=server.endpoint)
        destination = Destination(tmp_path, "ocr", f"s3://{bucket}/text", access)
        destination.add_pages("a b+.pdf", "one", "two")
        for name in ("parquet", "pages"):
            export(destination.results(), f"s3://{bucket}/text-export", name, access)
        server.client.download_file(bucket, "text-export/pagemill-00000.parquet", tmp_path / "p")
        second = server.client.get_object(Bucket=bucket, Key="text-export/a b+_page_0002.md")
        assert pq.read_table(tmp_path / "p")["text"].to_pylist() == ["one", "two"]
        assert second["Body"].read() == b"two\n"
    finally:
        server.close()


@pytest.fixture
def judged(tmp_path):
    destination = Destination(tmp_path, "ocr")
    doubt = Doubt("skipped-text", "Lines are missing.", (0, 0.5, 1, 1))
    old = page(3, "old", warnings=["Turned."])
    del old["confidence"], old["doubts"], old["language"]
    sure, unsure = (
        page(1, "sure", confidence=0.9, language="en"),
        page(2, "unsure", confidence=0.5, doubts=[doubt]),
    )
    destination.add_pages("a.pdf", sure, unsure, old)
    destination.add_pages("b.pdf", page(1, "unsure", confidence=0))
    return destination


def test_pages_carry_their_confidence_doubts_and_language(judged, tmp_path):
    export(judged.results(), str(tmp_path / "x"), "parquet")
    export(judged.results(), str(tmp_path / "x"), "dolma")
    sql = "select confidence, doubts[1].cause, doubts[1].box[2], language from read_parquet(?)"
    assert query(sql, tmp_path / "x/*.parquet")[:3] == [
        (0.9, None, None, "en"),
        (0.5, "skipped-text", 0.5, None),
        (None, "warning", None, None),
    ]
    [(found,), _] = query("select attributes from read_json(?)", tmp_path / "x/*.jsonl")
    assert (found["page_confidence"], found["page_language"][0]) == ([0.9, 0.5, None], "en")
    assert [len(doubts) for doubts in found["page_doubts"]] == [0, 1, 1]


def test_page_files_have_their_doubts_beside_them_for_as_long_as_there_are_any(judged, tmp_path):
    export(judged.results(), str(tmp_path / "x"), "pages")
    [file] = (tmp_path / "x").glob("*.json")
    pages = [(p["page"], p["confidence"], len(p["doubts"])) for p in json.loads(file.read_text())]
    assert (file.name, pages) == ("a_doubts.json", [(1, 0.9, 0), (2, 0.5, 1), (3, None, 1)])
    judged.add_pages("a.pdf", "mended")
    export(judged.results(), str(tmp_path / "x"), "pages")
    assert not file.exists()


@pytest.mark.parametrize("format_name", ["dolma", "pages", "chunks"])
def test_pages_below_a_confidence_are_left_out_and_counted(judged, tmp_path, format_name):
    results = judged.results()
    export(results, str(tmp_path / "x"), format_name, min_confidence=0.9)
    written = "".join(path.read_text() for path in (tmp_path / "x").iterdir())
    assert ("sure" in written, "old" in written, "unsure" in written) == (True, True, False)
    assert {reason: note["examples"] for reason, note in results.left_out.to_json().items()} == {
        "low-confidence": ["a.pdf, page 2", "b.pdf, page 1"],
        "no-confidence": ["a.pdf, page 3"],
    }


def test_records_have_no_confidence_to_choose_by(books, tmp_path):
    with pytest.raises(SettingsError, match="drop --min-confidence"):
        export(books.results(), str(tmp_path / "x"), "parquet", min_confidence=0.5)
