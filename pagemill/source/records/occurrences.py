"""Counting how often each value has come, in flat memory however many there are."""

import hashlib
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

_KEY = 12
_SLOT = 16
_BUCKET = 64 * _SLOT
_IN_MEMORY = 8 * 2**20


class Occurrences:
    """A hash table of fixed-size buckets, which moves to a file in `folder` as it grows."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bits = 0
        self._table = self._new_table()
        self._table.write(bytes(_BUCKET))

    def count(self, value: str) -> int:
        """Count the value, and return how often it came before."""
        key = hashlib.sha256(value.encode(errors="surrogatepass")).digest()[:_KEY]
        while True:
            start = _bucket_of(key, self._bits) * _BUCKET
            self._table.seek(start)
            bucket = self._table.read(_BUCKET)
            if (place := bucket.find(key)) < 0:
                place = _used(bucket)
            if place < _BUCKET:
                break
            self._double()
        before = int.from_bytes(bucket[place + _KEY : place + _SLOT])
        self._table.seek(start + place)
        self._table.write(key + (before + 1).to_bytes(_SLOT - _KEY))
        return before

    def close(self) -> None:
        self._table.close()

    def _new_table(self) -> IO[bytes]:
        self._folder.mkdir(parents=True, exist_ok=True)
        return SpooledTemporaryFile(_IN_MEMORY, dir=str(self._folder))

    def _double(self) -> None:
        with self._table as old:
            self._table = self._new_table()
            self._bits += 1
            old.seek(0)
            while bucket := old.read(_BUCKET):
                halves = bytearray(), bytearray()
                for place in range(0, _used(bucket), _SLOT):
                    slot = bucket[place : place + _SLOT]
                    halves[_bucket_of(slot, self._bits) % 2].extend(slot)
                self._table.write(b"".join(half.ljust(_BUCKET, b"\0") for half in halves))


def _bucket_of(key: bytes, bits: int) -> int:
    return int.from_bytes(key[:8]) >> (64 - bits)


def _used(bucket: bytes) -> int:
    """The bytes of a bucket in use. Slots fill from the front, and a used one has a count."""
    return -(-len(bucket.rstrip(b"\0")) // _SLOT) * _SLOT
