import gzip
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pagemill.core.environment import Environment
from pagemill.core.errors import SettingsError
from pagemill.core.languages import in_words
from pagemill.settings import JobSettings
from pagemill.source.catalogue import Catalogue

ROW = {"key": "Bücher/a.pdf", "title": "Größe, Maß", "shelf": "007"}


def parquet():
    pq.write_table(pa.Table.from_pylist([ROW]), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def catalogue(tmp_path):
    def read(data, name="table.csv"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        job = JobSettings(kind="ocr", source="/scans", destination="/text")
        return Catalogue(str(tmp_path / name), job, Environment())

    return read


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", 'key,title,shelf\nBücher/a.pdf,"Größe, Maß",007\n'),
        ("a.csv", "Export\r\n\r\nkey;title;shelf\r\nBücher/a.pdf;Größe, Maß;007".encode("cp1252")),
        ("a.txt", "key\ttitle\tshelf\r\nBücher/a.pdf\tGröße, Maß\t007\r\n".encode("utf-16")),
        ("a.jsonl.gz", gzip.compress(str(ROW).replace("'", '"').encode())),
        ("a.parquet", parquet()),
    ],
    ids=range(5),
)
def test_each_format_gives_the_same_row(catalogue, name, data):
    assert catalogue(data, name).row_for("Bücher/a.pdf") == ROW


def test_keys_as_people_write_them(catalogue):
    keys = ["x\\a.pdf", " ./b.pdf ", "/scans/c/", "Bu\u0308cher", "d", "d.png", "e", "gone.pdf", ""]
    table = catalogue("Key,n\n" + "".join(f"{key},{n}\n" for n, key in enumerate(keys)))
    asked = ["x/a.pdf", "b.pdf", "c", "Bücher", "d.pdf", "d.png", "e.tar.gz/1.png"]
    assert [table.row_for(key)["n"] for key in asked] == list("0123456")
    assert table.row_for("a.pdf") is None
    assert table.unmatched() == (2, "'gone.pdf' in line 9")


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.csv", "file,title\na.pdf,A\n", "no column 'key'.*'file', 'title'"),
        ("a.csv", "key,title\na.pdf,A\na.pdf,B\n", "lines 2 and 3 both have the key"),
        ("a.csv", "key,title\na.pdf,A\nb.pdf,B, or not\n", "line 3 has 3 cells"),
        ("a.csv", "key,title\n", "no row"),
        ("a.jsonl", '{"key": ["a"]}\n', "holds a list"),
        ("a.xlsx", "PK", "save it as"),
    ],
)
def test_a_table_that_cannot_be_used_names_the_cause(catalogue, name, data, words):
    with pytest.raises(SettingsError, match=words):
        catalogue(data, name)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("ger", "German"),
        ("de-Latf; lat", "German and Latin"),
        ("eng fre", "English and French"),
        ("FINNISH", "Finnish"),
        ("und", None),
        ("do not use", None),
    ],
)
def test_languages_in_words(given, words):
    assert in_words(given) == words
