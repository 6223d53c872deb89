import bisect
import hashlib
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagemill.storage import Entry, IncompleteListing
from pagemill.storage.s3.listing import BucketListing
from pagemill.storage.s3.listing_page import ListingPage, is_aws
from tests.support.s3 import MOTO


class SortedKeys:
    """Answers as S3 does, from a list."""

    def __init__(self, keys, page_size, seekable=True):
        self.keys, self.page_size, self.seekable = sorted(keys), page_size, seekable
        self.requests = self.served = self.chains = 0
        self.lock = threading.Lock()

    def get(self, prefix, after, token, size):
        size = min(size, self.page_size)
        start = bisect.bisect_right(self.keys, token or after)
        start = max(start, bisect.bisect_left(self.keys, prefix))
        found = [key for key in self.keys[start : start + size + 1] if key.startswith(prefix)]
        with self.lock:
            self.requests += 1
            self.served += len(found[:size])
            self.chains += size > 1 and not token
        more = len(found) > size
        entries = [Entry(key, 1, "", 0) for key in found[:size]]
        return ListingPage(entries, more, found[size - 1] if more else None, self.seekable)


def listed(pages, skip=None, prefix=""):
    batches = BucketListing(pages, skip).batches(prefix)
    return sorted(entry.key for batch in batches for entry in batch)


LETTERS = "ab/é\U0010ffff"


@given(
    st.sets(st.text(LETTERS, min_size=1, max_size=6), min_size=20, max_size=150),
    st.integers(1, 4),
    st.sets(st.text("ab/", max_size=3), max_size=2),
    st.text("ab", max_size=1),
)
def test_every_key_is_listed_exactly_once(keys, page_size, skipped, prefix):
    wanted = [
        key
        for key in sorted(keys)
        if key.startswith(prefix)
        and not key.endswith("/")
        and not key.startswith(tuple(f"{folder}/" for folder in skipped))
    ]
    assert listed(SortedKeys(keys, page_size), skipped.__contains__, prefix) == wanted


@given(
    st.sets(st.text("ab/-", min_size=1, max_size=6), min_size=20, max_size=80),
    st.integers(1, 4),
    st.booleans(),
)
def test_nothing_comes_below_a_folder_that_is_said_to_be_whole(keys, page_size, seekable):
    folders, whole = set(), set()
    for batch in BucketListing(SortedKeys(keys, page_size, seekable), None).batches(""):
        assert not any(entry.key.startswith(tuple(whole)) for entry in batch)
        folders |= {entry.key.rpartition("/")[0] for entry in batch} - {""}
        whole |= {f"{folder}/" for folder in folders if not batch.may_continue(folder)}


def test_folders_are_whole_before_the_listing_ends():
    keys = [f"{book}/{page}" for book in "abc" for page in "123"]
    batches = BucketListing(SortedKeys(keys, 2, seekable=False), None).batches("")
    assert [batch.may_continue("a") for batch in batches] == [True, False, False, False, False]


SHAPES = {
    "numbered": lambda n: f"a-long-shared-name/scan-{n:08}.tif",
    "hashed": lambda n: hashlib.md5(b"%d" % n).hexdigest(),
    "books": lambda n: f"{hashlib.md5(b'%d' % (n // 150)).hexdigest()}/page-{n % 150:04}.jp2",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_any_shape_is_split_without_fetching_much_twice(shape):
    pages = SortedKeys(map(SHAPES[shape], range(30_000)), 100)
    assert listed(pages) == pages.keys
    assert pages.chains >= 16
    assert pages.served < 1.03 * len(pages.keys)


def test_a_small_bucket_costs_no_extra_request():
    pages = SortedKeys(map(SHAPES["hashed"], range(2000)), 1000)
    assert (len(listed(pages)), pages.requests) == (2000, 2)


def test_a_skipped_folder_is_jumped_over():
    pages = SortedKeys(["a", *(f"out/{n}" for n in range(5000)), "z"], 100)
    assert (listed(pages, lambda folder: folder == "out"), pages.requests) == (["a", "z"], 2)


def test_a_server_that_cannot_seek_is_only_given_tokens():
    pages = SortedKeys([f"{folder}/{n}" for folder in "ab" for n in range(500)], 10, seekable=False)
    assert (len(listed(pages, lambda folder: folder == "a")), pages.chains) == (500, 1)


def put_all(server, bucket, keys):
    name = bucket.location.split("/")[2]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: server.client.put_object(Bucket=name, Key=f"out/{key}"), keys))


@pytest.mark.parametrize("as_aws", [False, True] if MOTO else [False])
def test_paging_on_a_real_server(server, bucket, proxy, monkeypatch, as_aws):
    if as_aws:
        monkeypatch.setattr(
            "pagemill.storage.s3.listing_page.is_aws", lambda endpoint, server: True
        )
    keys = sorted(f"d{n // 5}{' +%' if n % 3 else ''}/é{n}" for n in range(110))
    put_all(server, bucket, keys)
    monkeypatch.setattr("pagemill.storage.s3.listing.PAGE", 4)
    for prefix, skipped in [("", "none"), ("d1", "none"), ("", "d1")]:
        batches = bucket.list(prefix, lambda folder, skipped=skipped: folder.startswith(skipped))
        assert sorted(entry.key for batch in batches for entry in batch) == [
            key for key in keys if key.startswith(prefix) and not key.startswith(skipped)
        ]
    assert any("start-after" in request.path for request in proxy.requests) == as_aws


@pytest.mark.parametrize(
    ("endpoint", "server", "trusted"),
    [
        ("https://s3.eu-north-1.amazonaws.com", "AmazonS3", True),
        ("https://s3.cn-north-1.amazonaws.com.cn", "AmazonS3", True),
        ("https://bucket.vpce-1a2b.s3.us-east-1.vpce.amazonaws.com:443", "AmazonS3", True),
        ("http://store.eu-north-1.elb.amazonaws.com", "SeaweedFS 30GB 4.18", False),
        ("http://127.0.0.1:8333", "AmazonS3", False),
        ("https://s3.amazonaws.com.example.org", "AmazonS3", False),
    ],
)
def test_only_aws_is_trusted_to_start_after_any_key(endpoint, server, trusted):
    assert is_aws(endpoint, server) == trusted


@pytest.mark.parametrize("stuck", [False, True])
def test_a_listing_that_cannot_go_on_is_incomplete(server, bucket, proxy, monkeypatch, stuck):
    put_all(server, bucket, "abcde")
    monkeypatch.setattr("pagemill.storage.s3.listing.PAGE", 2)
    replies = []

    def rewrite(request, reply):
        replies.append(reply)
        if stuck:
            return replies[0]
        body = re.sub(rb"<NextContinuationToken>.*</NextContinuationToken>", b"", reply.body)
        return replace(reply, headers={}, body=body)

    proxy.rewrite = rewrite
    with pytest.raises(IncompleteListing, match="--keys"):
        list(bucket.list())


NEIGHBOURS = {
    "unpadded numbers": {"1/": 33, "10/": 8, "2/": 1},
    "a supplement": {"1850/": 25, "1850-supplement/": 12, "1851/": 3},
    "a file beside its folder": {"book01/": 25, "book01.pdf": 1, "book02/": 9, "book02.pdf": 1},
}


@pytest.mark.parametrize("shape", NEIGHBOURS)
def test_folders_whose_names_begin_alike_are_all_listed(server, bucket, monkeypatch, shape):
    keys = sorted(
        f"{start}{n:04}" for start, count in NEIGHBOURS[shape].items() for n in range(count)
    )
    put_all(server, bucket, keys)
    for page in (3, 7, 10):
        monkeypatch.setattr("pagemill.storage.s3.listing.PAGE", page)
        assert sorted(entry.key for batch in bucket.list() for entry in batch) == keys


@pytest.mark.slow
def test_unpadded_folders_are_all_listed_at_the_real_page_size(server, bucket):
    sizes = {"1": 3300, "10": 761, "2": 1}
    keys = sorted(f"{folder}/{n:04}" for folder, count in sizes.items() for n in range(count))
    put_all(server, bucket, keys)
    found = sorted(entry.key for batch in bucket.list() for entry in batch)
    assert len(found) == len(keys)
    assert found == keys
