"""A record file that breaks off is told from one that only has a bad line."""

import gzip
import io

import pytest

from pagemill.core.types import BadLine
from tests.support.text_jobs import make_kind

ONE = b'{"text": "One."}'


@pytest.mark.parametrize("sample", [None, 1])
@pytest.mark.parametrize(
    ("key", "data", "breaks_off"),
    [
        ("r.jsonl", ONE + b'\n{"text": "Tw', True),
        ("r.jsonl", ONE + b'\n{"text": "Tw\n', False),
        ("r.jsonl", b"{oops\n" + ONE, False),
        ("r.jsonl.gz", gzip.compress((ONE + b"\n") * 50, mtime=0)[:-4], True),
        ("r.json", b"[" + ONE + b"," + ONE + b",", True),
        ("r.json", b"[\n " + ONE + b',\n {"te', True),
        ("r.csv", b'id,text\n1,One.\n2,"Two\nlines and', True),
        ("r.csv", b'id,text\n1,"One.\n2,Two.\n', False),
        ("r.csv", b"id,text\n1,One.\n2,Two.", False),
    ],
)
def test_only_a_cut_breaks_off(tmp_path, key, data, breaks_off, sample):
    items = make_kind("correct", tmp_path, sample=sample).spool(key, io.BytesIO(data))
    assert any(isinstance(item, BadLine) and item.breaks_off for item in items) == breaks_off
