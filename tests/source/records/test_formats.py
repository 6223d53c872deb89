import bz2
import csv
import datetime
import decimal
import gzip
import io
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from pagemill.core import compression
from pagemill.core.errors import InputError, NotADocument
from pagemill.core.types import BadLine
from pagemill.source.records import fields, formats, json_files

RECORDS = [{"id": "1", "text": "Café “one”, two;\nthree"}, {"id": "1", "text": "plain"}]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
CSV = 'id,text\n1,"Café “one”, two;\nthree"\n1,plain\n'


def wanted(record):
    return fields.has(record, "text")


def simplified(items):
    """A record's fields, or a bad line's number."""
    return [item.number if isinstance(item, BadLine) else item[1].fields for item in items]


def read(key, data, encoding=None):
    data = data.encode() if isinstance(data, str) else data
    return simplified(formats.read_records(key, io.BytesIO(data), wanted, encoding))


def parquet(table):
    stream = io.BytesIO()
    pq.write_table(table, stream, row_group_size=1)
    return stream.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("a.jsonl", JSONL),
        ("a.JSONL", "\r\n" + JSONL.replace("\n", "\r\n \r\n").rstrip()),
        ("a.ndjson", JSONL.replace("\n", "\r")),
        ("a.json", JSONL),
        ("a.json", json.dumps(RECORDS, ensure_ascii=False)),
        ("a.jsonl", json.dumps(RECORDS, indent=2)),
        ("a.json", "[\n" + JSONL.replace("\n", ",\n") + "]"),
        ("a.json", "\n".join(json.dumps(record, indent=1) for record in RECORDS)),
        ("a.json", json.dumps({"count": 2, "data": RECORDS}, indent=2)),
        ("a.csv", CSV),
        ("a.csv", "Exported texts\nDate,today\n\n" + CSV + ",\n\n"),
        ("a.csv", 'sep=;\r\nid;text\r\n1;"Café “one”, two;\nthree"\r\n1;plain'),
        ("a.csv", 'Title,,\nid, text, \n1, "Café “one”, two;\nthree", \nid, text, \n1, plain,\n'),
        ("a.tsv", 'id\ttext\n1\t"Café “one”, two;\nthree"\n1\tplain\n'),
    ],
)
def test_ordinary_files_read_as_clean_ones(key, text, encoding):
    assert read(key, text.encode(encoding)) == RECORDS


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress, bz2.compress, lzma.compress])
def test_compressed_files_may_have_several_members(pack):
    assert read("a.jsonl.gz", pack(JSONL.encode()) * 2) == RECORDS * 2


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress, bz2.compress, lzma.compress])
def test_no_later_member_is_dropped_in_silence(pack):
    member = pack(JSONL.encode())
    assert read("a.jsonl.gz", (member + bytes(4)) * 2) == RECORDS * 2
    assert read("a.jsonl.gz", member + b"XX" + member[2:]) == [*RECORDS, 3]


def test_zstd_with_a_long_window():
    parameters = zstandard.ZstdCompressionParameters(window_log=28)
    packer = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    assert read("a.jsonl.zst", packer.compress(JSONL.encode()) + packer.flush()) == RECORDS


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress])
def test_a_cut_off_file_gives_what_it_has_and_a_failure(pack):
    data = pack("".join(f'{{"text": "{n**3}"}}\n' for n in range(50_000)).encode())
    *records, failure = read("a.jsonl.zst", data[: len(data) // 2])
    assert records == [{"text": str(n**3)} for n in range(len(records))]
    assert failure == len(records) + 1 > 10_000


def test_bad_lines_are_numbered_and_the_rest_goes_on():
    data = b'{"text": "cut\n\n{"text": "\xc3\xa9\xc3\xa9"}\n[1]\n{"text": "\xff"}\n{"text": "b"}'
    assert read("a.jsonl", data) == [1, {"text": "éé"}, 4, 5, {"text": "b"}]


def test_a_broken_element_of_an_array():
    assert read("a.json", '[\n 7,\n {"text": oops},\n {"text":\n "b"}\n]') == [2, 3, {"text": "b"}]
    assert read("a.json", '[{"text": "a"}, {"text": oops}, {"text": "b"}]') == [{"text": "a"}, 2]
    assert read("a.json", '[{"text": "a"},') == [{"text": "a"}, 2]


def test_broken_rows_of_a_table():
    text = 'id,text\n1,"open\n2,b\n3,c,extra\n4,"d"\n'
    assert read("a.csv", text) == [2, {"id": "2", "text": "b"}, 4, {"id": "4", "text": "d"}]


def test_quotes_and_commas_are_text_where_they_cannot_be_syntax():
    assert read("a.tsv", 'n\ttext\n1\t"Go," he said\n') == [{"n": "1", "text": '"Go," he said'}]
    assert read("a.csv", "text\none, two\n") == [{"text": "one, two"}]


def test_a_cell_that_holds_the_fields_name_is_no_header():
    assert read("a.csv", "kind,body\ntext,a\n") == [{"kind": "text", "body": "a"}]


def test_no_column_is_lost():
    assert read("a.csv", "n,n,,text\n1,2,3,a\n") == [
        {"n": "1", "n_2": "2", "column_3": "3", "text": "a"}
    ]
    with pytest.raises(InputError, match="two columns"):
        read("a.csv", "text,text\na,b\n")


def test_the_encoding_is_chosen_where_ascii_ends():
    data = b'{"text": "%b"}\n{"text": "caf\xe9"}\n' % (b"a" * 3_000_000)
    assert read("a.jsonl", data)[1] == {"text": "café"}


def test_one_early_accent_does_not_decide_for_a_large_file():
    czech = "Večer se snesl na město a lidé šli domů."
    texts = ["café", "The words of a long page. " * 100_000, *[czech] * 10]
    data = "".join(f'{{"text": "{text}"}}\n' for text in texts).encode("cp1250")
    assert [record["text"] for record in read("a.jsonl", data)] == texts


@pytest.mark.parametrize(("text", "encoding"), [("była", "cp1250"), ("日本", "iso2022_jp")])
def test_a_named_encoding_is_for_files_that_are_not_unicode(text, encoding):
    for saved_as in (encoding, "utf-8", "utf-16"):
        assert read("a.csv", f"text\n{text}".encode(saved_as), encoding) == [{"text": text}]


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
def test_a_tiny_file_unpacks_in_bounded_blocks(pack):
    sizes = [len(block) for block in compression.read_blocks(io.BytesIO(pack(bytes(6 * 2**20))))]
    assert sum(sizes) == 6 * 2**20
    assert max(sizes) <= 2 * 2**20


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress, bz2.compress, lzma.compress])
def test_a_stream_that_lacks_its_last_byte_is_damaged(pack):
    with pytest.raises(InputError, match="ends too early"):
        list(compression.read_blocks(io.BytesIO(pack(JSONL.encode())[:-1])))


@pytest.mark.parametrize(
    ("key", "layout"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": "%s"}\r\n{"text": "b"}\n'),
        ("a.json", '[{"text": "a"},\n {"text": "%s"},\n {"text": "b"}]'),
        ("a.csv", "text\na\n%s\nb\n"),
    ],
)
def test_the_records_after_an_over_long_one_are_read(monkeypatch, key, layout):
    for module in (json_files, formats.encoding):
        monkeypatch.setattr(module, "LONGEST", 100)
    monkeypatch.setattr(compression, "_BLOCK", 32)
    data = io.BytesIO((layout % ("x" * 1000)).encode())
    first, long, last = formats.read_records(key, data, wanted, None)
    assert (first[1].fields, last[1].fields) == ({"text": "a"}, {"text": "b"})
    assert (long.error.cause, long.number, long.breaks_off) == ("too-large", last[0] - 1, False)


@given(st.lists(st.text("ab\r\n", max_size=4)))
def test_lines_are_the_same_wherever_blocks_end(blocks):
    assert list(formats.encoding.lines(blocks)) == list(io.StringIO("".join(blocks), newline=""))


def test_a_sidecar_is_no_input():
    with pytest.raises(NotADocument):
        read("a.pdf.json", json.dumps({"format_version": 1, "pages": [{"text": "a"}]}, indent=1))


def test_parquet_values_lose_nothing():
    table = pa.table(
        {
            "text": [b"a", b"b"],
            "big": pa.array([2**64 - 1, None], pa.uint64()),
            "day": [datetime.date(1750, 1, 2), None],
            "price": [decimal.Decimal("1.10"), None],
            "blob": [b"\xff\x00", None],
            "times": pa.array([[1], None], pa.list_(pa.timestamp("ns"))),
            "map": pa.array([[("k", 0.1)], None], pa.map_(pa.string(), pa.float64())),
            "odd": [[float("nan"), float("-inf")], None],
        }
    )
    first, second = read("a.parquet", parquet(table))
    assert first.pop("times")[0].endswith("00:00:00.000000001")
    assert first == {
        "text": "a",
        "big": 2**64 - 1,
        "day": "1750-01-02",
        "price": "1.10",
        "blob": "/wA=",
        "map": {"k": 0.1},
        "odd": ["NaN", "-Infinity"],
    }
    assert second == dict.fromkeys(table.column_names) | {"text": "b"}


def test_damaged_parquet():
    with pytest.raises(InputError, match="Parquet"):
        read("a.parquet", parquet(pa.table({"text": ["a"]}))[:-9])


VALUES = st.recursive(st.none() | st.integers() | st.text(), st.lists, max_leaves=4)
OBJECTS = st.lists(st.fixed_dictionaries({"text": st.text(), "more": VALUES}), min_size=1)


@given(OBJECTS, st.sampled_from([None, 2]), st.integers(1, 50))
def test_arrays_read_alike_wherever_blocks_end(records, indent, size):
    text = json.dumps(records, indent=indent)
    blocks = (text[at : at + size] for at in range(0, len(text), size))
    assert simplified(json_files.read(blocks, wanted)) == records


@given(st.lists(st.text(st.sampled_from('ab ,;"\n\r\té')), min_size=1), st.sampled_from(",;\t"))
def test_tables_round_trip(texts, delimiter):
    rows = [[str(number), text] for number, text in enumerate(texts)]
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows([["id", "text"], *rows])
    assert read("a.csv", stream.getvalue()) == [{"id": n, "text": text} for n, text in rows]


@given(st.sampled_from(["a.json", "a.csv"]), st.lists(st.sampled_from([*'[]{}",:\n\0é', "text"])))
def test_nonsense_raises_only_input_errors(key, pieces):
    try:
        items = read(key, "".join(pieces))
    except InputError as error:
        assert error.cause
    else:
        assert all(isinstance(item, int | dict) for item in items)


ALTO = """<?xml version="1.0" encoding="ISO-8859-1"?>
<alto xmlns="http://www.loc.gov/standards/alto/ns-v3#"><Layout><Page><PrintSpace>
<TextBlock><TextLine><String CONTENT="Café"/><SP/>
<String CONTENT="di" SUBS_TYPE="HypPart1" SUBS_CONTENT="divided"/><HYP CONTENT="-"/></TextLine>
<TextLine><String CONTENT="vided" SUBS_TYPE="HypPart2" SUBS_CONTENT="divided"/></TextLine>
</TextBlock><ComposedBlock><TextBlock><TextLine><String CONTENT="a&amp;b"/></TextLine></TextBlock>
</ComposedBlock></PrintSpace></Page></Layout></alto>"""


def read_text(folder, key, data):
    (folder / "file").write_bytes(data)
    return formats.read_text(key, folder / "file", None)


def test_alto(tmp_path):
    assert read_text(tmp_path, "a.xml", ALTO.encode("latin-1")) == "Café di-\nvided\n\na&b\n"


@pytest.mark.parametrize(
    ("key", "data", "error", "words"),
    [
        ("a.xml", b"<mets/>", NotADocument, "not ALTO"),
        ("a.xml", b"<alto>\n<Layout>", InputError, "line 2"),
        ("a.xml", b'<!DOCTYPE a [<!ENTITY e "x">]><alto>&e;</alto>', InputError, "entities"),
        ("a.txt", "éé\n".encode() + b"\xff", InputError, "line 2"),
        ("a.txt", bytes(range(256)) * 4, InputError, "binary"),
    ],
)
def test_unreadable_text_files(tmp_path, key, data, error, words):
    with pytest.raises(error, match=words):
        read_text(tmp_path, key, data)
