"""Credentials that are absent on purpose, or that stop working."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from pagemill.core.errors import SettingsError
from pagemill.storage import open_source
from tests.support.s3 import KEY, SECRET


def every_read(source, entry, scratch):
    return [
        lambda: list(source.list()),
        lambda: source.stat("a"),
        lambda: source.read("a"),
        lambda: source.open(entry),
        lambda: source.fetch(entry, scratch),
    ]


@pytest.fixture
def entry(bucket):
    bucket.write("a", b"1")
    return bucket.stat("a")


@pytest.mark.parametrize("noticed_by", ["botocore", "the server"])
def test_expiry_is_no_fault_of_an_object(
    bucket, entry, proxy, access, monkeypatch, tmp_path, noticed_by
):
    def expire_in(minutes):
        when = datetime.now(UTC) + timedelta(minutes=minutes)
        monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", when.isoformat())

    expire_in(5)  # So near that botocore reads the variables again for each request.
    source = open_source(bucket.location, access, 60)
    expire_in(-1) if noticed_by == "botocore" else proxy.fail_for(600, "expired")
    for read in every_read(source, entry, tmp_path / "scratch"):
        with pytest.raises(SettingsError, match="renew the credentials"):
            read()


def test_a_credential_process_that_stops_working(bucket, entry, access, monkeypatch, tmp_path):
    soon = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
    (answer := tmp_path / "answer").write_text(
        f'{{"Version": 1, "AccessKeyId": "{KEY}", "SecretAccessKey": "{SECRET}", '
        f'"Expiration": "{soon}"}}'
    )
    (tmp_path / "config").write_text(f"[profile helper]\ncredential_process = cat {answer}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    source = open_source(bucket.location, replace(access, profile="helper"), 60)
    answer.write_text("Please log in again.")
    with pytest.raises(SettingsError, match="renew the credentials"):
        source.open(entry)


def test_a_requester_pays_bucket(bucket, entry, proxy, access, tmp_path):
    proxy.rule = lambda request: None if "x-amz-request-payer" in request.headers else "denied"
    with pytest.raises(SettingsError, match="--source-requester-pays"):
        open_source(bucket.location, access, 60)
    proxy.requests.clear()
    source = open_source(bucket.location, replace(access, requester_pays=True), 60)
    assert all(read() for read in every_read(source, entry, tmp_path / "scratch"))
    assert {request.headers["x-amz-request-payer"] for request in proxy.requests} == {"requester"}


def test_a_public_bucket_needs_no_credentials(
    server, bucket, entry, proxy, access, monkeypatch, tmp_path
):
    server.make_public(bucket.location.split("/")[2])
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(SettingsError, match="--source-anonymous"):
        open_source(bucket.location, access, 60)
    proxy.requests.clear()
    anonymous = replace(access, anonymous=True)
    source = open_source(bucket.location, anonymous, 60)
    assert all(read() for read in every_read(source, entry, tmp_path / "scratch"))
    assert not any("authorization" in request.headers for request in proxy.requests)
    proxy.fail_for(600, "denied")
    with pytest.raises(SettingsError, match="not public"):
        open_source(bucket.location, anonymous, 60)
