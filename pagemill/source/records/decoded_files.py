"""Decoded files, kept so that each of a file's units does not decode it again."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Generic, TypeVar

from pagemill.core.threads import QuickCalls
from pagemill.core.types import LocalFile

T = TypeVar("T")

_MOST_CHARACTERS = 32 * 2**20
_FEWEST_FILES, _MOST_FILES = 2, 20_000


class DecodedFiles(Generic[T]):
    """A cache of the most recently used files. `size` gives a value's size in characters."""

    def __init__(self, size: Callable[[T], int]) -> None:
        self._size = size
        self._held: OrderedDict[str, tuple[T, int]] = OrderedDict()
        self._total = 0
        # One thread, so that only one large file is being decoded at a time.
        self._calls = QuickCalls(ThreadPoolExecutor(1, "decoding"))
        self._decoding: dict[str, asyncio.Future[T]] = {}

    async def get(self, file: LocalFile, decode: Callable[[Path], T], variant: str = "") -> T:
        """Decode a file unless it is cached. `variant` tells apart ways to decode its bytes."""
        name = file.sha256 + variant
        while under_way := self._decoding.get(name):
            await asyncio.wait([under_way])
        if name in self._held:
            self._held.move_to_end(name)
            return self._held[name][0]
        self._decoding[name] = self._calls.call(decode, file.path)
        try:
            self._add(name, value := await self._decoding[name])
        finally:
            del self._decoding[name]
        return value

    def _add(self, name: str, value: T) -> None:
        size = self._size(value)
        self._held[name] = value, size
        self._total += size
        while len(self._held) > (_FEWEST_FILES if self._total > _MOST_CHARACTERS else _MOST_FILES):
            self._total -= self._held.popitem(last=False)[1][1]
