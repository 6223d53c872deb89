"""A source in which each ZIP or TAR file is a folder."""

import builtins
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from pagemill.core.errors import ACCESS_CAUSES, InputError, NotADocument
from pagemill.core.types import LocalFile
from pagemill.storage.download import download
from pagemill.storage.indexes import Indexes
from pagemill.storage.packages.contents import Contents
from pagemill.storage.packages.members import Member
from pagemill.storage.packages.names import is_package, possible_packages
from pagemill.storage.store import (
    Batch,
    Entry,
    Place,
    Skip,
    SourceView,
    Step,
    Store,
    is_below,
    may_continue,
)

PACKED = "packed:"
"""How the stamp of a member begins."""
_INDEX_VERSION = 1
_INDEXES_IN_MEMORY = 16


class Packages(SourceView):
    """Shows each package's members in its place, if `unpack` is set. Otherwise it skips them.

    A package that cannot be opened is shown as a file with a problem.
    """

    def __init__(
        self, store: Store, *, unpack: bool, encoding: str | None, folder: Path | None = None
    ) -> None:
        """`folder` is for temporary files."""
        super().__init__(store)
        self.only = None if unpack and is_package(store.only or "") else store.only
        self.unpacks = unpack
        self.indexes = Indexes()
        self._version = f"{_INDEX_VERSION}:{encoding or ''}"
        self._contents = Contents(store, encoding, folder)
        self._recent: OrderedDict[Entry, dict[str, Entry]] = OrderedDict()
        self._lock = threading.Lock()

    def _list(self, prefix: str, skip: Skip | None) -> Iterator[builtins.list[Entry]]:
        if not self.unpacks:
            yield from self._store.list(prefix, skip)
        elif package := self._package_of(prefix.rpartition("/")[0]):
            yield [e for e in self._members_of(package).values() if e.key.startswith(prefix)]
        else:
            for batch in self._store.list(prefix, skip):
                packages = [e for e in batch if is_package(e.key) and not (skip and skip(e.key))]
                for package, members in zip(packages, self._members(packages), strict=True):
                    yield Batch(members, lambda folder, p=package: not is_below(folder, p.key))  # type: ignore[misc]
                yield Batch([e for e in batch if not is_package(e.key)], may_continue(batch))

    def stat(self, key: str) -> Entry | None:
        if not self.unpacks or not (package := self._package_of(key)):
            return self._store.stat(key)
        members = self._members_of(package)
        if key == package.key:
            return members.get(key, package)
        return members.get(key)

    def read(self, key: str) -> bytes | None:
        if not (entry := self.stat(key)):
            return None
        with self.open(entry) as stream:
            return stream.read()

    def open(self, entry: Entry) -> BinaryIO:
        if not (place := self._readable_place(entry)):
            return self._store.open(entry)
        return self._contents.span(place.package, place.steps).open()

    def fetch(self, entry: Entry, scratch: Path) -> LocalFile:
        if not (self.unpacks or entry.place) and is_package(entry.key):
            raise NotADocument("package", "It is a package. To read the files in it, add --unpack.")
        if not (place := self._readable_place(entry)):
            return self._store.fetch(entry, scratch)
        return download(self._contents.blocks(place.package, place.steps), scratch)

    def _readable_place(self, entry: Entry) -> Place | None:
        if entry.place and entry.problem:
            raise InputError(entry.place.cause or "unreadable", entry.problem)
        return entry.place

    def _package_of(self, key: str) -> Entry | None:
        """The outermost package that the key names or lies in."""
        return next(filter(None, map(self._store.stat, possible_packages(key))), None)

    def _members_of(self, package: Entry) -> dict[str, Entry]:
        with self._lock:
            members = self._recent.pop(package, None)
        if members is None:
            members = {entry.key: entry for entry in chain(*self._members([package]))}
        with self._lock:
            self._recent[package] = members
            if len(self._recent) > _INDEXES_IN_MEMORY:
                self._recent.popitem(last=False)
        return members

    def _members(self, packages: Sequence[Entry]) -> Iterator[builtins.list[Entry]]:
        indexes = self.indexes.read(packages, self._version, self._index)
        for package, index in zip(packages, indexes, strict=True):
            if isinstance(index, Exception):
                # Under a stamp of its own, so that it counts as changed once it can be read.
                cause = index.cause if isinstance(index, InputError) else "unreadable"
                fault = Place(package, package.key, (), cause)
                yield [replace(package, stamp=f"{PACKED}error", problem=str(index), place=fault)]
            else:
                yield [_entry(package, Member(*member)) for member in index]

    def _index(self, package: Entry) -> builtins.list[Any]:
        """The members as JSON. A package that is at fault is its own only member."""
        try:
            members = self._contents.members(package)
        except InputError as fault:
            if fault.cause in ACCESS_CAUSES:
                raise
            members = [Member("", package.size, (), (fault.cause, fault.message))]
        return [[*m._replace(steps=tuple(map(tuple, m.steps)))] for m in members]  # type: ignore[arg-type]


def _entry(package: Entry, member: Member) -> Entry:
    cause, problem = member.fault or (None, None)
    container, key = (
        f"{package.key}/{path}".rstrip("/") for path in (member.container, member.path)
    )
    place = Place(package, container, tuple(Step(*step) for step in member.steps), cause)
    return Entry(key, member.size, PACKED + package.stamp, package.modified, None, problem, place)
