"""A random sample of a file's records that is the same in every run."""

import hashlib
import heapq
from collections.abc import Iterable, Iterator

from pagemill.core.types import BadLine
from pagemill.source.records.record import Numbered


def sample(items: Iterable[Numbered | BadLine], size: int) -> Iterator[Numbered | BadLine]:
    """Choose `size` records, in input order. Keep a bad line only if the file breaks off there."""
    breaks = []

    def records() -> Iterator[Numbered]:
        for item in items:
            if not isinstance(item, BadLine):
                yield item
            elif item.breaks_off:
                breaks.append(item)

    chosen = heapq.nsmallest(size, enumerate(records()), key=lambda record: _sample_rank(record[0]))
    yield from (record for _, record in sorted(chosen, key=lambda record: record[0]))
    yield from breaks


def _sample_rank(position: int) -> bytes:
    return hashlib.blake2b(position.to_bytes(8), digest_size=8).digest()
