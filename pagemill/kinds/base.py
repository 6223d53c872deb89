"""The interface between the scheduler and a kind of job.

Every coroutine here runs on the loop that feeds the engine, so slow work belongs in a thread or a
child process. Any of them may be cancelled at an await.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, Literal, Protocol, Self

from pagemill.core import jsontext
from pagemill.core.errors import Fault
from pagemill.core.messages import Launch, Model, Request
from pagemill.core.types import BadLine, Json, LocalFile, Segment
from pagemill.destination.amendments import Amendment
from pagemill.destination.sidecar_format import PageEntry
from pagemill.settings import ModelSettings

UnitKind = Literal["page", "chunk"]


class Source(Protocol):
    """A document's bytes: one file, the images of a grouped folder, or one part's segment."""

    @property
    def key(self) -> str:
        """The path below SOURCE. For a part it is the path of the part below DEST."""

    @property
    def members(self) -> Sequence[str]:
        """The keys of a grouped folder's images in reading order, else just `key`."""

    @property
    def is_part(self) -> bool: ...

    @property
    def language(self) -> str | None:
        """Its language as its `--metadata` row has it. It is a hint, and no part of an identity."""

    async def fetch(self, member: int = 0) -> LocalFile:
        """The file on this machine. Cheap to repeat; valid until the calling method returns."""


@dataclass(frozen=True)
class UnitPlan:
    """A unit of work, a page or a chunk, as planning adds it to the ledger."""

    kind: UnitKind
    stage: str
    number: int
    """A page's number or a record's place in its part, from 1. A text file is record 1."""
    index: int
    """A chunk's place in its page or record, from 1. A page has 0."""
    identity: str
    """Equal for units whose results are interchangeable under one recipe, in any document."""
    spec: Json = field(default_factory=dict)
    """What the stage needs to find the unit in its source. Keep it small."""


@dataclass(frozen=True)
class Unit:
    """A unit that is due for an attempt."""

    number: int
    index: int
    spec: Json
    attempts: int = 0
    """How many it has spent in this stage."""
    last_cause: str | None = None
    candidates: Sequence["Candidate"] = ()
    """Its results so far, or those of an equal unit that has more. The first is the best."""

    @property
    def has_reply(self) -> bool:
        """Whether it has got a result already, so that any further request is optional."""
        return any(candidate.is_new for candidate in self.candidates)


@dataclass(frozen=True)
class Done:
    """The result of an attempt that succeeded."""

    method: str
    """For pages: `model`, `text-layer`, `builtin` or `blank`. For chunks: the decision."""
    result: Json
    """It may be reused for any unit of the same identity, so it holds no key or position."""


@dataclass(frozen=True)
class Candidate(Done):
    """A result that the ledger keeps while it is checked, or while a better one is sought.

    A unit that has one never fails: if it is given up, it is done with its best candidate.
    """

    recipe: str
    """The hash of the recipe that made it."""
    standing: Literal["unchecked", "checked", "published"]
    """`published` is the result that a backfill tries to better."""

    @property
    def is_new(self) -> bool:
        return self.standing != "published"

    def dumps(self) -> str:
        return jsontext.dumps(vars(self))

    @classmethod
    def loads(cls, text: str) -> Self:
        return cls(**jsontext.loads(text))


@dataclass(frozen=True)
class Handoff:
    """An attempt's answer that the unit belongs to another stage. No attempt is spent."""

    stage: str
    spec: Json
    candidates: Sequence[Candidate] = ()
    """If given, they replace the unit's. They must be at least as many."""


@dataclass(frozen=True)
class Finished:
    """A unit that is done or has failed for good, as assembly sees it."""

    kind: UnitKind
    number: int
    index: int
    spec: Json
    method: str | None
    recipe: str
    result: Json | None
    """`Done.result`, or for a failed unit what `Stage.fallback` gave."""
    error: Fault | None = None


@dataclass(frozen=True)
class Assembly:
    """A document's result files."""

    files: Mapping[str, bytes]
    """By path below DEST. `KEY.json` is not among them."""
    fields: Json = field(default_factory=dict)
    """What the kind adds to `KEY.json`, which parts do not have."""


class Stage(ABC):
    """One pass over a job's units, by one model or by the CPU."""

    name: str
    unit_kind: UnitKind
    recipe: Json
    """All that decides the output. Never hosts, paths or concurrency.

    Empty for a stage that only chooses among other stages' candidates.
    """
    former_recipes: Sequence[Json] = ()
    """The recipes that earlier versions made of the same settings, so their jobs go on."""
    model: ModelSettings | None = None
    """With `model` and `model_revision` as the engine should load them."""
    launch: Launch = Launch()
    cpu_slots: int = 1
    """How many attempts can usefully be on the CPU at once."""
    on_failure: str | None = None
    """The stage that takes the units which reach their limit in this one."""
    judges_replies = False
    """If set, it goes on while a run drains, so that replies which were paid for are published."""

    @abstractmethod
    async def attempt(self, unit: Unit, source: Source, model: Model) -> Done | Handoff:
        """Try once. `ReplyError` spends an attempt; `InputError` fails the unit at once."""

    async def fallback(self, unit: Unit, source: Source) -> Json | None:
        """The best that can be had for a unit that has failed for good. Raises no `Fault`."""
        return None

    def canary(self, engine: str) -> Request:
        """A tiny request of the usual shape, which any healthy, well set up engine answers."""
        raise NotImplementedError(f"stage {self.name} asks no model")

    @abstractmethod
    async def try_known_good(self, unit: Unit, model: Model) -> None:
        """Work on a built-in, full-size input that any healthy stage can do. Raises as `attempt`.

        `unit.number` chooses the input. `unit.last_cause` is what the job's units fail with, or
        None if they get identical replies.
        """

    def may_always_answer(self, reply: str) -> bool:
        """Whether a healthy model might give this reply to every request."""
        return False


class Kind(ABC):
    """Built from `JobSettings`, with each stage's model name already known. Starts nothing."""

    stages: Sequence[Stage]
    """In the order that units pass through them."""
    suffixes: Sequence[str] = ()
    """What is added to a key to name its results, `.json` aside, such as `.md`."""
    keeps_files_apart = False
    """Whether equal records in two files are separate work, so that identities name the file."""

    def is_record_file(self, key: str) -> bool:
        """Whether to `spool` this file instead of planning it."""
        return False

    def spool(self, key: str, stream: BinaryIO) -> Iterator[Segment | BadLine]:
        """Cut a seekable record file of any size into segments. Runs in a thread.

        Each segment becomes a part, which is planned and assembled like any document.
        Raises `InputError` or `NotADocument` for the file as a whole.
        """
        raise NotImplementedError("this kind reads no record files")

    @abstractmethod
    async def plan(self, source: Source) -> Sequence[UnitPlan]:
        """Split a document into units, maybe none. Raises `InputError` or `NotADocument`."""

    async def plan_renamed(self, source: Source, first_key: str) -> Sequence[UnitPlan]:
        """Plan a part as if its record file still had the key that it was first read under."""
        return await self.plan(source)

    async def check_whole(  # noqa: B027
        self, source: Source, changed: Sequence[UnitPlan], done: Sequence[Finished]
    ) -> None:
        """Raise `InputError` if a file that `plan` could open is cut short.

        Asked of a document that has results, before its `changed` units replace the `done` ones.
        """

    def follow_up(self, units: Sequence[Finished]) -> Sequence[UnitPlan]:
        """Units still to add once all of a document's have ended, such as a page's chunks."""
        return ()

    @abstractmethod
    async def assemble(self, source: Source, units: Sequence[Finished]) -> Assembly:
        """Make a document's files from its units, which come sorted by number and index."""

    def recover(self, published: Mapping[str, bytes], sidecar: Json) -> Sequence[Finished]:
        """The successes that an earlier `assemble` wrote, for a ledger that adopts them.

        `published` is `Assembly.files`, and `sidecar` is `KEY.json` (for a part, its file's).
        Each is used only if `plan` gives a unit with the same number, index and spec.
        """
        return ()

    def with_edits(
        self, key: str, pages: Sequence[PageEntry], edits: Mapping[int, Amendment]
    ) -> Assembly:
        """The files and fields that change when assembled pages get these edits, and no others."""
        raise NotImplementedError("this kind has no pages")

    async def look_of(self, source: Source, number: int, spec: Json) -> str:
        """A hash of how a page looks, which stays the same when its file is saved anew."""
        raise NotImplementedError("this kind has no pages")

    async def close(self) -> None:  # noqa: B027
        """End the child processes, if any were started."""
