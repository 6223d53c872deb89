import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from pagemill.source import cache as caching
from pagemill.storage import Access, open_source
from pagemill.storage.item import Item
from tests.support.s3 import FlakyProxy


@pytest.fixture
def bucket(s3_server, tmp_path, monkeypatch):
    """A cache with room for two of the bucket's three objects."""
    name, proxy = s3_server.new_bucket(), FlakyProxy(s3_server.endpoint)
    for key in "abc":
        s3_server.client.put_object(Bucket=name, Key=key, Body=key.encode() * 100)
    for variable, value in s3_server.environment.items():
        monkeypatch.setenv(variable, value)
    monkeypatch.setattr(caching, "MOST_BYTES", 250)
    store = open_source(f"s3://{name}", Access(endpoint=proxy.endpoint), 5)
    items = {key: Item(store.stat(key)) for key in "abc"}
    proxy.requests.clear()
    with ThreadPoolExecutor(4) as threads:
        yield caching.SourceCache(store, store, tmp_path, threads), items, proxy
    proxy.close()


async def read(cache, item):
    with cache.open(item) as source:
        return (await source.fetch()).path.read_bytes()


async def test_many_pages_of_one_file_fetch_it_once(bucket):
    cache, items, proxy = bucket
    assert set(await asyncio.gather(*(read(cache, items["a"]) for _ in range(20)))) == {b"a" * 100}
    assert len(proxy.requests) == 1


async def test_it_stays_within_its_room_but_never_drops_a_file_in_use(bucket, tmp_path):
    cache, items, _ = bucket
    with cache.open(items["a"]) as held:
        await held.fetch()
        await read(cache, items["b"])
        await read(cache, items["c"])
        assert sorted(path.read_bytes()[:1] for path in tmp_path.iterdir()) == [b"a", b"c"]
