"""Other people's awkward files, from end to end."""

import json

import pytest

from tests.support.mill import files_in, read_lines
from tests.support.shared import DATA, needs_shared_data

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600), needs_shared_data]

FILES = DATA / "documents/files"


def check(results):
    for entry in read_lines(DATA / "documents/manifest.jsonl"):
        sidecar = json.loads(results[f"{entry['file']}.json"])
        if sidecar["status"] == "failed":
            assert entry["expect"] != "ok", entry["file"]
            assert sidecar["error"]["cause"] != "internal"
        else:
            assert f"{entry['file']}.md" in results
            assert entry["expect"] != "ok" or len(sidecar["pages"]) == entry["pages"]
            assert entry["expect"] != "ok" or sidecar["status"] == "done", entry["file"]


def test_folder_to_folder_with_the_built_in_reader(pagemill, mill):
    ended = pagemill("ocr", FILES, "out", "--json", expect=3, seconds=3000)
    assert ended.json["documents"]["pending"] == ended.json["documents"]["skipped"] == 0
    check(files_in(mill.out))


def test_bucket_to_bucket_with_a_model(pagemill, engine, s3_server):
    s3, source, out = s3_server.client, s3_server.new_bucket(), s3_server.new_bucket()
    for path in FILES.iterdir():
        s3.upload_file(str(path), source, f"in/{path.name}")
    pagemill.variables |= s3_server.environment
    places = (f"s3://{source}/in", f"s3://{out}")
    pagemill(
        "ocr", *places, "--server", engine.url, "--text-layer", "never", expect=3, seconds=3000
    )
    keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket=out)["Contents"]]
    check({key: s3.get_object(Bucket=out, Key=key)["Body"].read() for key in keys})
