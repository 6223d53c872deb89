"""Decoded files, kept so that each of a file's units does not decode it again."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from pagemill.core.types import LocalFile

T = TypeVar("T")

_MOST_CHARACTERS = 32 * 2**20
_FEWEST_FILES, _MOST_FILES = 2, 1024


class DecodedFiles(Generic[T]):
    """A cache of the most recently used files. `size` gives a value's size in characters."""

    def __init__(self, size: Callable[[T], int]) -> None:
        self._size = size
        self._held: OrderedDict[str, tuple[T, int]] = OrderedDict()
        self._total = 0
        self._decoding = asyncio.Lock()

    async def get(self, file: LocalFile, decode: Callable[[Path], T], variant: str = "") -> T:
        """Decode a file unless it is cached. `variant` tells apart ways to decode its bytes."""
        name = file.sha256 + variant
        if name not in self._held:
            async with self._decoding:
                if name not in self._held:
                    self._add(name, await asyncio.to_thread(decode, file.path))
        self._held.move_to_end(name)
        return self._held[name][0]

    def _add(self, name: str, value: T) -> None:
        size = self._size(value)
        self._held[name] = value, size
        self._total += size
        while len(self._held) > (_FEWEST_FILES if self._total > _MOST_CHARACTERS else _MOST_FILES):
            self._total -= self._held.popitem(last=False)[1][1]
