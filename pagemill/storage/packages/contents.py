"""Finding the members of a package and of those nested in it, and reading any one of them."""

import shutil
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from pagemill.core import compression
from pagemill.core.errors import ACCESS_CAUSES, InputError, PagemillError
from pagemill.storage.packages import limits, names, tars, zips
from pagemill.storage.packages.limits import Budget, OverLimit
from pagemill.storage.packages.members import Member, damaged
from pagemill.storage.packages.spans import BLOCK, Decompressed, Span
from pagemill.storage.store import Entry, Step, Store

Steps = tuple[Step, ...]

_DECOMPRESS = Step("decompress")
_MOST_KEPT_BYTES = 8 * 2**30
_FEWEST_KEPT, _MOST_KEPT = 2, 64
_HEAD = 1024


class Contents:
    """Reads packages where they lie. Only what cannot seek is decompressed, into `folder`."""

    def __init__(self, store: Store, encoding: str | None, folder: Path | None) -> None:
        self._store, self._encoding, self._folder = store, encoding, folder
        self._kept: OrderedDict[tuple[str, str, Steps], Decompressed] = OrderedDict()
        self._lock = threading.Lock()

    def members(self, package: Entry) -> list[Member]:
        """Raises `InputError` if the package is damaged or over a limit."""
        try:
            return list(self._members(package, (), Budget(package.size), depth=1))
        except PagemillError:
            with self._lock:
                for name in [name for name in self._kept if name[0] == package.key]:
                    del self._kept[name]
            raise

    def _members(
        self, package: Entry, steps: Steps, budget: Budget, depth: int
    ) -> Iterator[Member]:
        if depth > limits.NESTING:
            raise OverLimit(f"is nested deeper than the limit of {limits.NESTING} packages")
        taken: set[str] = set()
        for member in self._own_members(package, steps, budget):
            member = member._replace(path=names.unused(member.path, taken))
            # macOS adds a file of attributes under each file's name.
            is_attributes = member.path.rpartition("/")[2].startswith("._")
            if member.fault or is_attributes or not names.is_package(member.path):
                yield member
                continue
            try:
                nested = list(self._members(package, member.steps, budget, depth + 1))
            except InputError as fault:
                if isinstance(fault, OverLimit) or fault.cause in ACCESS_CAUSES:
                    raise
                yield member._replace(fault=(fault.cause, fault.message))
                continue
            for inner in nested:
                path = names.unused(f"{member.path}/{inner.path}", taken)
                container = f"{member.path}/{inner.container}".rstrip("/")
                yield inner._replace(path=path, container=container)

    def _own_members(self, package: Entry, steps: Steps, budget: Budget) -> list[Member]:
        """Tell the format by the content, since a browser may have decompressed a `.tar.gz`."""
        span = self.span(package, steps)
        head = span.read(0, min(_HEAD, span.size)) if span.size else b""
        if tars.is_tar(head):
            found = list(tars.members(span, budget, self._encoding))
        elif compression.is_compressed(head):
            steps += (_DECOMPRESS,)
            span = self.span(package, steps)
            found = list(tars.members(span, budget, self._encoding))
            # The checksum of the whole stream comes last.
            end = max((m.steps[0].offset + m.size for m in found if m.steps), default=0)
            for start in count(end, BLOCK):
                if not span.read(start, BLOCK):
                    break
                budget.count(BLOCK, members=0)
        else:
            found = list(zips.members(span, budget, self._encoding))
        return [member._replace(steps=steps + member.steps) for member in found]

    def span(self, package: Entry, steps: Steps) -> Span:
        """The bytes that these steps lead to."""
        if not steps:
            return Span(package.size, partial(self._store.read_range, package))
        outer, step = self.span(package, steps[:-1]), steps[-1]
        if step.kind == "tar":
            return outer.part(step.offset, step.size)
        if step.kind == "zip":
            stored = zips.stored_data(outer, step)
            return stored or self._decompressed(package, steps, outer).span(step.size)
        return self._decompressed(package, steps, outer).span()

    def blocks(self, package: Entry, steps: Steps) -> Iterator[bytes]:
        """A member's content, read once from start to end."""
        return _content(self.span(package, steps[:-1]), steps[-1])

    def _decompressed(self, package: Entry, steps: Steps, outer: Span) -> Decompressed:
        name = package.key, package.stamp, steps
        with self._lock:
            kept = self._kept.pop(name, None)
            if kept is None or (kept.error and not _is_damage(kept.error)):
                kept = Decompressed(_content(outer, steps[-1]), self._folder)
                self._make_room()
            self._kept[name] = kept
        return kept

    def _make_room(self) -> None:
        """Let go of the least recently used. One that is being read lasts until that ends."""
        folders = (self._folder, *self._folder.parents) if self._folder else ()
        disk = next((folder for folder in folders if folder.exists()), tempfile.gettempdir())
        room = min(_MOST_KEPT_BYTES, shutil.disk_usage(disk).free // 4)
        while len(self._kept) > _FEWEST_KEPT and (
            len(self._kept) >= _MOST_KEPT or sum(k.filled for k in self._kept.values()) > room
        ):
            self._kept.popitem(last=False)


def _is_damage(error: PagemillError) -> bool:
    return isinstance(error, InputError) and error.cause == "damaged"


def _content(outer: Span, step: Step) -> Iterator[bytes]:
    if step.kind == "zip":
        yield from zips.content(outer, step)
    elif step.kind == "decompress":
        yield from compression.read_blocks(outer.open())
    else:
        stream = outer.part(step.offset, step.size).open()
        yield from iter(partial(stream.read, BLOCK), b"")
        if stream.tell() < step.size:
            raise damaged("is cut short")
