"""What every store can do. A key is a path below the store's location, with `/` between parts."""

from __future__ import annotations

import builtins
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple, NoReturn

from pagemill.core.checks import Check
from pagemill.core.errors import InputError, PagemillError, SourceChanged

if TYPE_CHECKING:
    from pagemill.core.types import LocalFile

Skip = Callable[[str], bool]
_Finding = tuple[bool | None, str, str | None]
ARCHIVED = "the object is archived; restore it, then retry"
UNFENCED = "it has no conditional writes, so a frozen worker could overwrite a newer result"
CHANGING = "changing"
"""The stamp of a file that failed because it kept changing. No listing gives this stamp."""


class IncompleteListing(PagemillError):
    """Part of the store could not be listed, so nothing may be concluded from a key's absence."""


class ClaimLost(PagemillError):
    """Another publisher has taken over, and this one wrote nothing."""


class Step(NamedTuple):
    """From a package's bytes to those of a member, or to the same bytes decompressed."""

    kind: Literal["zip", "tar", "decompress"]
    size: int = 0
    offset: int = 0
    # The rest is for ZIP. `length` includes the member's header.
    length: int = 0
    packed_size: int = 0
    method: int = 0
    checksum: int = 0


class Place(NamedTuple):
    """Where a member lies in its package, so that any worker can read it without a search."""

    package: Entry
    """The outermost one, which is a file of the store."""
    container: str
    """The key of the innermost one."""
    steps: tuple[Step, ...]
    cause: str | None = None
    """That of the entry's `problem`."""


@dataclass(frozen=True, slots=True)
class Entry:
    """One version of a file in a store, as a listing shows it."""

    key: str
    size: int
    stamp: str
    """Changes whenever the content may have."""
    modified: float
    etag: str | None = None
    problem: str | None = None
    """Why it could not be read when it was listed."""
    place: Place | None = None
    """Set for a member of a package."""


class Batch(list[Entry]):
    """Entries of a listing that knows which folders it has finished with."""

    def __init__(self, entries: Iterable[Entry], may_continue: Callable[[str], bool]) -> None:
        super().__init__(entries)
        self.may_continue = may_continue


def may_continue(batch: list[Entry]) -> Callable[[str], bool]:
    """Tells, until the next batch is taken, whether more may be listed below a folder."""
    return batch.may_continue if isinstance(batch, Batch) else lambda folder: True


def is_below(key: str, folder: str) -> bool:
    """Whether a key is the folder, or lies in it at any depth. The folder "" holds all."""
    return not folder or f"{key}/".startswith(f"{folder}/")


@dataclass(frozen=True)
class Access:
    """How to reach a bucket. What is left out is found as boto3 finds it."""

    profile: str | None = None
    role: str | None = None
    endpoint: str | None = None
    kms_key: str | None = None
    customer_key: bytes | str | None = field(default=None, repr=False)
    """An SSE-C key: 32 bytes, as they are or in base64."""
    anonymous: bool = False
    requester_pays: bool = False


@dataclass(frozen=True)
class Fence:
    """Keeps a publisher that has lost its claim from overwriting its successor's result."""

    number: int
    """Higher for each later publisher of the same key."""
    holds: Callable[[], bool]
    """Asks the ledger whether this publisher still has its lease."""

    def check(self, key: str) -> None:
        if not self.holds():
            raise lease_lost(key)


def lease_lost(key: str) -> ClaimLost:
    return ClaimLost(f"another worker has taken over publishing {key!r}")


def unwritable(key: str, problem: str) -> InputError:
    return InputError("output-path", f"{key!r} cannot be written: {problem}")


class Store(ABC):
    location: str
    only: str | None = None
    """The one key there is, where the location names a single file."""

    @property
    def refuses_conditions(self) -> bool:
        """Whether the store has been seen to refuse the conditional writes that fences rest on."""
        return False

    def list(self, prefix: str = "", skip: Skip | None = None) -> Iterator[builtins.list[Entry]]:
        """Batches of the entries whose keys start with `prefix`, in any order.

        `skip` is given the key of a folder, without a final slash, and says whether to leave it
        out. A listing that ends without an exception was complete.
        """
        if self.only is None:
            yield from self._list(prefix, skip)
        elif self.only.startswith(prefix) and (entry := self.stat(self.only)):
            yield [entry]

    @abstractmethod
    def _list(self, prefix: str, skip: Skip | None) -> Iterator[builtins.list[Entry]]: ...

    @abstractmethod
    def stat(self, key: str) -> Entry | None: ...

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """The whole file, or None if there is none. `InputError` if it may not be read."""

    @abstractmethod
    def open(self, entry: Entry) -> BinaryIO:
        """Open that version as a seekable, buffered stream. Reads may raise `SourceChanged`."""

    def read_range(self, entry: Entry, start: int, size: int) -> bytes:
        """Some of that version's bytes. They are fewer than `size` only at its end."""
        with self.open(entry) as stream:
            stream.seek(start)
            return stream.read(size)

    @abstractmethod
    def fetch(self, entry: Entry, scratch: Path) -> LocalFile:
        """Give that version as a local file: the file itself, or a download at `scratch`."""

    @abstractmethod
    def write(self, key: str, data: bytes, fence: Fence | None = None) -> None:
        """Write atomically and durably. With a fence, never over a later publisher's file."""

    @abstractmethod
    def create(self, key: str, data: bytes) -> bool:
        """Write only if the key is absent, and say whether it was."""

    @abstractmethod
    def upload(self, key: str, path: Path) -> None:
        """Write a local file of any size, atomically."""

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def key_problem(self, key: str) -> str | None:
        """Why this key cannot be written here, judging by its name alone."""

    def _check_problem(self, entry: Entry) -> None:
        """Raise the problem that an entry was listed with, unless it has been mended since."""
        if not entry.problem:
            return
        current = None if entry.stamp == CHANGING else self.stat(entry.key)
        if problem := current.problem if current else entry.problem:
            raise InputError("archived" if problem == ARCHIVED else "unreadable", problem)
        if current and current.stamp != entry.stamp:
            raise SourceChanged(f"{entry.key!r} has changed since it was listed")

    def diagnose(self, writable: bool) -> builtins.list[Check]:
        """Try each right that a job needs, and leave nothing behind."""
        if not writable:
            return [_check(f"read {self.location}", lambda: _try_reading(self))]
        return [_check(f"write to {self.location}", lambda: _try_writing(self))]

    def tidy(self) -> None:  # noqa: B027
        """Remove the folder of temporary files. Only for a store that nobody else writes to."""

    def interrupt(self) -> None:  # noqa: B027
        """Stop waiting out outages, from now on. Calls that succeed promptly still do."""


class SourceView(Store):
    """Another store as a job sees it, which is never written to."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.location = store.location

    def interrupt(self) -> None:
        self._store.interrupt()

    def diagnose(self, writable: bool) -> builtins.list[Check]:
        return self._store.diagnose(writable)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError("a source is never written to")

    write = create = upload = delete = key_problem = _refuse


def _check(name: str, trial: Callable[[], _Finding]) -> Check:
    try:
        return Check(name, *trial())
    except PagemillError as error:
        return Check(name, False, error.problem or str(error), error.remedy)


def _try_reading(store: Store) -> _Finding:
    batch = next(store.list(), None)
    if not batch:
        return None, "it can be listed, and is empty", "check the location"
    entry = next((entry for entry in batch if not entry.problem), batch[0])
    with store.open(entry) as stream:
        stream.read(1)
    return True, "listed it and read a file", None


def _try_writing(store: Store) -> _Finding:
    key = f"_pagemill/doctor-{uuid.uuid4().hex}"
    store.create(key, b"first")
    try:
        exclusive = not store.create(key, b"second") and store.read(key) == b"first"
        store.write(key, b"third", Fence(1, lambda: True))
    finally:
        store.delete(key)
    if not exclusive or store.refuses_conditions:
        return None, UNFENCED, "upgrade the server, or run one worker"
    return True, "wrote, read and deleted a file", None
