"""A corpus in a bucket ends just as the same corpus does in a folder."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.documents import page_image, text_pdf
from tests.support.mill import files_in

SENTENCE = "The mill stands where the river narrows."
OF_THE_RUN = {"source", "written_at", "usage"}


def fill_for_ocr(folder):
    text_pdf(folder / "a b+c.pdf", [SENTENCE, f"{SENTENCE} Again."])
    text_pdf(folder / "no extension", [f"{SENTENCE} Once more."])
    (folder / "empty.pdf").touch()
    (folder / "login.PDF").write_text("<html>Please log in.</html>")
    (folder / "notes.txt").write_text(SENTENCE)
    (folder / "book").mkdir()
    page_image(SENTENCE).save(folder / "book/1.png")
    (folder / "book/2.png").write_text("Not found")


def fill_with_text(folder):
    record = {"id": 1, "text": SENTENCE, "prompt": "Go on."}
    (folder / "a.txt").write_text(SENTENCE, "utf-16")
    (folder / "r.jsonl.gz").write_bytes(gzip.compress(f"{json.dumps(record)}\n{{oops\n".encode()))
    (folder / "t.csv").write_text("id;text;prompt\r\n2;Rags;Begin.\r\n")
    pq.write_table(pa.Table.from_pylist([record | {"text": "Alum"}]), folder / "p.parquet")
    for name in ("empty.txt", "empty.jsonl", "empty.parquet"):
        (folder / name).touch()


def comparable(results):
    def parsed(name, data):
        if not name.endswith(".json"):
            return data
        return {key: value for key, value in json.loads(data).items() if key not in OF_THE_RUN}

    return {name: parsed(name, data) for name, data in results.items()}


@pytest.mark.parametrize(
    ("kind", "fill", "settings", "failed"),
    [
        ("ocr", fill_for_ocr, {"group": "folder"}, {"empty.pdf", "login.PDF"}),
        ("correct", fill_with_text, {}, {"empty.parquet"}),
        ("generate", fill_with_text, {}, {"empty.parquet"}),
    ],
)
def test_results_are_the_same(mill, engine, s3_server, monkeypatch, kind, fill, settings, failed):
    fill(mill.source)
    s3, bucket = s3_server.client, s3_server.new_bucket()
    for name, data in files_in(mill.source).items():
        s3.put_object(Bucket=bucket, Key=f"in/{name}", Body=data)
    for variable, value in s3_server.environment.items():
        monkeypatch.setenv(variable, value)
    settings = settings | {"server": engine.url}
    places = {"source": f"s3://{bucket}/in", "destination": f"s3://{bucket}/out"}

    assert mill.run(kind, **settings, **places).counts == mill.run(kind, **settings).counts
    keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket=bucket, Prefix="out/")["Contents"]]
    written = {
        key.removeprefix("out/"): s3.get_object(Bucket=bucket, Key=key)["Body"].read()
        for key in keys
        if "_pagemill/" not in key
    }
    assert comparable(written) == comparable(files_in(mill.out))
    assert {json.loads(written[f"{key}.json"])["status"] for key in failed} == {"failed"}
