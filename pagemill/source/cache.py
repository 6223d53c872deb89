"""Documents' bytes on this machine. Each is fetched once, and kept while there is room."""

import asyncio
import hashlib
import json
import re
import shutil
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath

import zstandard

from pagemill.core.errors import InputError, OutageError, SourceChanged
from pagemill.core.threads import QuickCalls
from pagemill.core.types import LocalFile
from pagemill.destination.layout import segment_path
from pagemill.source.books import NOT_THERE
from pagemill.source.catalogue import language_in
from pagemill.storage import Entry, Store
from pagemill.storage.item import Item

MOST_BYTES = 8 * 2**30
MOST_FILES = 20_000
_QUICKLY_READ = 2**16


@dataclass
class _Copy:
    file: asyncio.Future[LocalFile]
    scratch: Path | None = None
    """None for a file that is read where it lies."""
    size: int = 0
    users: int = 0


class SourceCache:
    """Fetches source files, and evicts the least recently used that nobody has open."""

    def __init__(
        self,
        source: Store,
        destination: Store,
        folder: Path,
        threads: Executor,
        waited_out: Callable[[Entry, InputError], Awaitable[bool]] | None = None,
        most_bytes: int | None = None,
    ) -> None:
        """`waited_out` is called for each fetch that fails, and says whether to try it again."""
        self.waited_out = waited_out
        self._source = source
        self._destination = destination
        self._folder = folder
        self._threads, self._quick = threads, QuickCalls(threads)
        self._in_place = not source.location.startswith("s3://")
        usual_room = min(MOST_BYTES, shutil.disk_usage(folder).free // 4)
        self._room = usual_room if most_bytes is None else most_bytes
        self._copies: OrderedDict[tuple[str, str], _Copy] = OrderedDict()
        self._bytes = 0
        self._numbers = count()

    @property
    def is_filling_up(self) -> bool:
        return self._bytes > self._room / 2

    @contextmanager
    def open(self, item: Item) -> Iterator["CachedSource"]:
        source = CachedSource(self, item)
        try:
            yield source
        finally:
            for copy in source.copies.values():
                copy.users -= 1
            self._make_room()

    def forget(self, item: Item) -> None:
        for entry in item.files:
            copy = self._copies.get((entry.key, entry.stamp))
            if copy and not copy.users and copy.file.done():
                self._drop((entry.key, entry.stamp))

    def use(self, entry: Entry, is_part: bool) -> _Copy:
        name = (entry.key, entry.stamp)
        copy = self._copies.get(name)
        if copy and copy.file.done() and copy.file.exception():
            self._drop(name)
            copy = None
        if copy is None:
            scratch = self._folder / f"{next(self._numbers)}{_extension(entry.key)}"
            fetch = self._fetch_segment if is_part else self._source.fetch
            in_place = self._in_place and not (is_part or entry.place)
            if in_place and entry.size <= _QUICKLY_READ:
                file = self._quick.call(fetch, entry, scratch)
            else:
                file = asyncio.wrap_future(self._threads.submit(fetch, entry, scratch))
            # Otherwise asyncio logs a traceback for each failed fetch that a stopped run left.
            file.add_done_callback(lambda done: done.cancelled() or done.exception())
            copy = _Copy(file) if in_place else _Copy(file, scratch, entry.size)
            self._copies[name] = copy
            self._bytes += copy.size
        self._copies.move_to_end(name)
        copy.users += 1
        return copy

    async def verify(self, entry: Entry) -> None:
        """Raise `SourceChanged` if a file that is read in place has changed meanwhile."""
        if self._in_place and not entry.place and entry.stamp != NOT_THERE:
            now = await self._quick.call(self._source.stat, entry.key)
            if now is None or now.stamp != entry.stamp:
                raise SourceChanged(f"{entry.key!r} changed while it was being read")

    def _fetch_segment(self, entry: Entry, scratch: Path) -> LocalFile:
        data = self._destination.read(segment_path(entry.key.rpartition("/")[0], entry.stamp))
        if data is None or not _is_intact(data):
            raise SourceChanged(f"the spooled records of {entry.key!r} are gone or damaged")
        try:
            scratch.write_bytes(data)
        except OSError as error:
            raise OutageError(
                f"cannot write to {self._folder} ({error.strerror}); free some space or set "
                "PAGEMILL_CACHE_DIR, then run again"
            ) from None
        return LocalFile(scratch, entry.stamp)

    def _make_room(self) -> None:
        while self._bytes > self._room or len(self._copies) > MOST_FILES:
            unused = (name for name, c in self._copies.items() if not c.users and c.file.done())
            if (oldest := next(unused, None)) is None:
                return
            self._drop(oldest)

    def _drop(self, name: tuple[str, str]) -> None:
        copy = self._copies.pop(name)
        self._bytes -= copy.size
        if copy.scratch:
            copy.scratch.unlink(missing_ok=True)


def _extension(key: str) -> str:
    """The suffix for a copy's name. It tells a damaged PDF from a file that never was one."""
    suffix = PurePosixPath(key).suffix
    return suffix if re.fullmatch(r"\.[A-Za-z0-9]{1,8}", suffix) else ""


def _is_intact(segment: bytes) -> bool:
    try:
        return bool(zstandard.decompress(segment))
    except zstandard.ZstdError:
        return False


class CachedSource:
    """A kind's view of one document."""

    def __init__(self, cache: SourceCache, item: Item) -> None:
        self._cache = cache
        self._item = item
        self.copies: dict[int, _Copy] = {}

    @property
    def key(self) -> str:
        return self._item.entry.key

    @property
    def members(self) -> Sequence[str]:
        return [entry.key for entry in self._item.files]

    @property
    def is_part(self) -> bool:
        return self._item.is_part

    @property
    def language(self) -> str | None:
        return language_in(self._item.metadata)

    async def fetch(self, member: int = 0) -> LocalFile:
        entry, waited_out = self._item.files[member], self._cache.waited_out
        while True:
            if member not in self.copies:
                self.copies[member] = self._cache.use(entry, self.is_part)
            file = self.copies[member].file
            try:
                return file.result() if file.done() else await asyncio.shield(file)
            except InputError as fault:
                if not (waited_out and await waited_out(entry, fault)):
                    raise
            if failed := self.copies.pop(member, None):
                failed.users -= 1

    async def content_hash(self) -> str:
        """The file's SHA-256, or for a grouped folder a hash of its members' hashes and labels."""
        if not self._item.members:
            return (await self.fetch()).sha256
        if problem := self._item.entry.problem:
            raise InputError("unreadable", problem)
        files = await asyncio.gather(
            *map(self.fetch, range(len(self._item.members))), return_exceptions=True
        )
        for file in files:
            if isinstance(file, BaseException) and not isinstance(file, InputError):
                raise file
        hashes = [file.sha256 if isinstance(file, LocalFile) else "unreadable" for file in files]
        hashes += map(json.dumps, self._item.labels)
        return hashlib.sha256("\n".join(hashes).encode()).hexdigest()

    async def verify(self) -> None:
        """Raise `SourceChanged` if what was read may not be the version that was listed."""
        for member in () if self.is_part else self.copies:
            await self._cache.verify(self._item.files[member])
