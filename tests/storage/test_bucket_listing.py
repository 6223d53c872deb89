import bisect
import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagemill.storage import Entry
from pagemill.storage.bucket_listing import BucketListing
from pagemill.storage.bucket_page import Page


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
        return Page(entries, more, found[size - 1] if more else None, self.seekable)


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


def test_splitting_on_a_real_server(server, bucket, monkeypatch):
    keys = sorted(f"d{n // 5}{' +%' if n % 3 else ''}/é{n}" for n in range(110))
    name = bucket.location.split("/")[2]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: server.client.put_object(Bucket=name, Key=f"out/{key}"), keys))
    monkeypatch.setattr("pagemill.storage.bucket_listing.PAGE", 4)
    for prefix, skipped in [("", "none"), ("d1", "none"), ("", "d1")]:
        batches = bucket.list(prefix, lambda folder, skipped=skipped: folder.startswith(skipped))
        assert sorted(entry.key for batch in batches for entry in batch) == [
            key for key in keys if key.startswith(prefix) and not key.startswith(skipped)
        ]
