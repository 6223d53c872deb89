import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagemill.core.errors import InputError, NotADocument, ReplyError, SettingsError
from tests.support.text_jobs import FunctionModel, jsonl, last_text, make_kind, run_file

TEXT = "".join(f"Tbe ship number {n} came in to port.\r\n\r\n" for n in range(12))


def fix(request):
    if "number 5" in last_text(request):
        raise ReplyError("refused", "the server said no")
    return last_text(request).replace("Tbe", "The")


async def run(folder, key, data, answer=fix, **settings):
    kind = make_kind("correct", folder, **{"chunk_words": 8, **settings})
    return await run_file(kind, folder, key, data, FunctionModel(answer))


EXPECTED = TEXT.replace("Tbe", "The").replace("The ship number 5", "Tbe ship number 5")


async def test_a_text_file_keeps_the_original_where_a_chunk_failed(tmp_path):
    outcome = await run(tmp_path, "a/b.txt", TEXT.encode("utf-16"))
    assert outcome.files == {"a/b.txt": EXPECTED.encode()}
    chunks = outcome.sidecar["chunks"]
    assert "".join(TEXT[chunk["start"] : chunk["end"]] for chunk in chunks) == TEXT
    assert [chunk["decision"] for chunk in chunks[4:7]] == ["corrected", "failed", "corrected"]


async def test_a_record_gains_its_result_and_an_account(tmp_path):
    data = jsonl([{"URL": "u", "Text": TEXT}, {"id": 7, "text": " "}])
    first, blank = (await run(tmp_path, "a.jsonl", data)).records
    assert (first["Text"], first["corrected"]) == (TEXT, EXPECTED)
    account = first["pagemill"]
    assert (account["id"], account["status"], account["prompt_tokens"]) == ("u", "partial", 77)
    assert account["chunks"][5]["error"]["cause"] == "refused"
    assert (blank["corrected"], blank["pagemill"]["status"]) == (" ", "done")


@given(text=st.text(st.characters() | st.sampled_from(" \n.\ud800")), words=st.integers(1, 9))
async def test_an_echo_gives_the_input_back(tmp_path_factory, text, words):
    folder = tmp_path_factory.getbasetemp()
    data = jsonl([{"text": text}])
    [record] = (await run(folder, "a.jsonl", data, last_text, chunk_words=words)).records
    assert record["corrected"] == record["text"]


async def test_own_fields_are_written_exactly(tmp_path):
    own = rb'"z": 1.10, "id": 123456789012345678901234567890, "n": NaN, "text": "a\u0000\ud800 Tbe"'
    outcome = await run(tmp_path, "a.jsonl", b"{%b}" % own)
    [data] = outcome.files.values()
    assert data.startswith(b"{%b," % own)
    assert outcome.records[0]["corrected"] == "a\0\ud800 The"
    assert outcome.records[0]["pagemill"]["id"] == 123456789012345678901234567890


async def test_records_without_text_fail_and_are_still_written(tmp_path):
    records = [{"body": "a"}, {"text": None}, {"Text": "a", "TEXT": "b"}, {"text": "Tbe"}]
    outcome = await run(tmp_path, "a.jsonl", b"oops\n" + jsonl(records))
    *failed, done = outcome.records
    causes = [record["pagemill"]["error"]["cause"] for record in failed]
    assert causes == ["missing-field", "bad-field", "ambiguous-field"]
    assert (failed[0]["body"], done["corrected"]) == ("a", "The")
    assert [line.number for line in outcome.bad_lines] == [1]


@pytest.mark.parametrize(
    ("key", "data", "settings", "words"),
    [
        ("a.jsonl", b'oops\n{"id": 1, "body": "a"}', {}, "'id', 'body'.*--text-field"),
        ("a.csv", b"Title\nid;body\n1;a\n", {}, "'id', 'body'.*--text-field"),
        ("a.jsonl", b'{"text": "a"}', {"id_field": "key"}, "--id-field"),
        ("a.jsonl", b'{"text": "a", "corrected": "b"}', {}, "--overwrite-fields"),
        ("a.jsonl", b"oops", {}, "line 1"),
    ],
)
async def test_a_file_without_a_usable_record_fails_whole(tmp_path, key, data, settings, words):
    with pytest.raises(InputError, match=words):
        await run(tmp_path, key, data, **settings)


async def test_result_fields_are_replaced_only_on_request(tmp_path):
    data = jsonl([{"corrected": "mine", "text": "Tbe"}, {"text": "a"}])
    kept = (await run(tmp_path, "a.jsonl", data)).records[0]
    assert (kept["corrected"], kept["pagemill"]["error"]["cause"]) == ("mine", "field-exists")
    [part] = (await run(tmp_path, "a.jsonl", data, overwrite_fields=True)).files.values()
    assert part.startswith(b'{"text": "Tbe","corrected":"The",')


async def test_a_nested_text_field_and_left_context(tmp_path):
    kind = make_kind("correct", tmp_path, text_field="page.body", chunk_words=8, left_context=2)
    model = FunctionModel()
    await run_file(kind, tmp_path, "a.jsonl", jsonl([{"page": {"body": TEXT}}]), model)
    assert model.requests[1].content[0].content.endswith("\nto port.")


async def test_a_changed_record_changes_only_its_own_identity(tmp_path):
    records = [{"text": f"record {n}"} for n in range(50)]
    before = await run(tmp_path, "a.jsonl", jsonl(records))
    after = await run(tmp_path, "b.jsonl", jsonl([{"text": "new"}, *records]))
    assert len({p.identity for p in after.plans} - {p.identity for p in before.plans}) == 1


@pytest.mark.parametrize(
    ("key", "data"), [("a.md", TEXT.encode()), ("a.jsonl", jsonl([{"id": 1, "text": TEXT}] * 2))]
)
async def test_successes_are_recovered_from_what_was_published(tmp_path, key, data):
    outcome = await run(tmp_path, key, data, lambda request: fix(request).replace("in to", "into"))
    recovered = make_kind("correct", tmp_path).recover(
        outcome.files, json.loads(json.dumps(outcome.sidecar))
    )
    assert recovered == [unit for unit in outcome.units if not unit.error]


async def test_empty_files_and_other_files(tmp_path):
    assert (await run(tmp_path, "a.txt", b"")).files == {"a.txt": b""}
    assert (await run(tmp_path, "a.jsonl", b"\n")).files == {}
    with pytest.raises(NotADocument):
        await run(tmp_path, "a.pdf", b"%PDF-1.7")


@pytest.mark.parametrize(
    "settings", [{"template": "{a}"}, {"encoding": "klingon"}, {"greedy": True, "temperature": 1}]
)
def test_bad_settings_are_refused(tmp_path, settings):
    with pytest.raises(SettingsError):
        make_kind("correct", tmp_path, **settings)


async def test_parquet_whose_first_row_has_no_text(tmp_path):
    pq.write_table(pa.table({"text": [None, "Tbe"]}), tmp_path / "rows")
    outcome = await run(tmp_path, "a.parquet", (tmp_path / "rows").read_bytes())
    assert [record["corrected"] for record in outcome.records] == ["", "The"]
