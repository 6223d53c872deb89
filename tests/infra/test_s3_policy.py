"""The policy on a real MinIO, for a user who has no other. moto checks no rights."""

from functools import partial

import boto3
import pytest
from botocore.exceptions import ClientError

from pagemill.storage.s3.writer import PART
from tests.support.s3 import KEY, MINIO, SECRET

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not MINIO, reason="PAGEMILL_TEST_MINIO does not name MinIO's binary"),
]

USER = {"AWS_ACCESS_KEY_ID": "worker", "AWS_SECRET_ACCESS_KEY": "worker-secret"}
SOURCE, DESTINATION = "s3://corpus/scans", "s3://corpus/text"


@pytest.fixture(scope="module")
def client(s3_server, program, succeed, infra, tmp_path_factory):
    """The restricted user's."""
    admin = partial(
        succeed,
        *(program("mc"), "--config-dir", tmp_path_factory.mktemp("mc"), "admin"),
        MC_HOST_test=s3_server.endpoint.replace("//", f"//{KEY}:{SECRET}@"),
    )
    admin("policy", "create", "test", "pagemill", infra / "s3" / "policy.json")
    admin("user", "add", "test", *USER.values())
    admin("policy", "attach", "test", "pagemill", "--user", "worker")
    s3_server.client.create_bucket(Bucket="corpus")
    return boto3.Session(*USER.values()).client("s3", endpoint_url=s3_server.endpoint)


def test_it_is_enough_for_a_jobs_whole_life(client, s3_server, pagemill, engine):
    put = partial(s3_server.client.put_object, Bucket="corpus")
    put(Key="scans/records.jsonl", Body='{"text": "A record."}\n')
    put(Key="scans/changes.txt", Body="The first version.")
    put(Key="scans/deep/goes.txt", Body="This one is removed.")
    pagemill.variables |= USER | {"AWS_ENDPOINT_URL": s3_server.endpoint}
    run = partial(pagemill, "correct", SOURCE, DESTINATION, "--server", engine.url)
    run()

    put(Key="scans/changes.txt", Body="The second version.")
    s3_server.client.delete_object(Bucket="corpus", Key="scans/deep/goes.txt")
    run()
    pagemill("prune", DESTINATION, "--yes")
    pagemill("doctor", DESTINATION)
    pagemill("review", DESTINATION)
    pagemill("export", DESTINATION, "exported", "--format", "parquet")

    result = client.get_object(Bucket="corpus", Key="text/changes.txt")["Body"].read()
    assert result == b"The second version."
    assert not client.list_objects_v2(Bucket="corpus", Prefix="text/deep/")["KeyCount"]


def test_it_allows_an_upload_in_parts_and_giving_one_up(client, tmp_path):
    (large := tmp_path / "large").write_bytes(bytes(PART + 1))
    place = {"Bucket": "corpus", "Key": "text/large"}
    client.upload_file(str(large), **place)
    assert "-" in client.head_object(**place)["ETag"]
    client.delete_object(**place)
    upload = client.create_multipart_upload(**place)["UploadId"]
    client.abort_multipart_upload(UploadId=upload, **place)


@pytest.mark.parametrize(
    ("call", "arguments"),
    [
        ("put_object", {"Key": "scans/a.pdf"}),
        ("delete_object", {"Key": "scans/a.pdf"}),
        ("put_object", {"Key": "text-old/a.pdf.md"}),
        ("get_object", {"Key": "private/a.pdf"}),
        ("list_objects_v2", {"Prefix": "private/"}),
        ("list_objects_v2", {}),
    ],
)
def test_it_allows_no_change_to_the_source_and_nothing_elsewhere(client, call, arguments):
    with pytest.raises(ClientError, match="AccessDenied"):
        getattr(client, call)(Bucket="corpus", **arguments)
