"""Spool: one pass over a record file, which leaves its records in DEST as segments."""

import io
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from db import amendments, parts, renames
from db.connection import Database
from db.documents import DocumentRow
from db.parts import Part
from pagemill.core.errors import Fault, InputError, NotADocument, SourceChanged
from pagemill.core.types import BadLine, Segment
from pagemill.destination.amendments import withdrawn
from pagemill.destination.keeping import emptied_file
from pagemill.destination.layout import segment_path
from pagemill.destination.part_names import PartNamer
from pagemill.source.hashing import HashingReader
from pagemill.storage import Store
from tasks.runtime import recovery
from tasks.runtime.output_paths import check_paths
from tasks.runtime.run import Run
from tasks.runtime.wakeups import Loop

_BATCH_SECONDS = 0.25
_BUFFER = 2**20


@dataclass
class _Batch:
    """What was read since the ledger was last told."""

    named: list[tuple[str, Part]] = field(default_factory=list)
    bad_lines: list[BadLine] = field(default_factory=list)
    is_last: bool = False
    error: Fault | None = None


class Spooler:
    def __init__(self, run: Run, adoption: recovery.Adoption) -> None:
        self._run = run
        self._adoption = adoption

    async def spool(self, file: DocumentRow) -> None:
        """Cut a record file into parts. After an interruption, only the missing ones are stored."""
        run = self._run
        adopted = await self._adoption.published(file)
        earlier = await run.ledger(parts.begin, file, adopted)
        if run.kind.keeps_files_apart and not earlier:
            await run.io(follow_rename, run.database, run.source, run.job.id, file)
        stored = {part.key: part.digest for part in earlier if part.state != "obsolete"}
        known = {part.key: part.digest for part in earlier}
        found = {f["name"]: f.get("segment") for f in adopted["files"]} if adopted else {}
        found_is_newer = adopted and adopted["adopt"] == "destination"
        digests = known | found if found_is_newer else found | known
        names = {key.rpartition("/")[2]: digest for key, digest in digests.items()}
        reader = _Reader(run, file, PartNamer(names), set(stored.values()))
        published = adopted or file.published
        versions = {file.content_hash, published and published["content_hash"]} - {None}
        has_results = bool(versions and (earlier or (published and published["files"])))
        batches, keys, new = reader.batches(), [], []
        while True:
            batch = await run.io(next, batches)
            if batch.error and await run.source_monitor.waited_out(file.item.entry, batch.error):
                # The source refused every read, and now no longer does.
                return await self.spool(file)
            named = [Part(f"{file.key}/{n}", p.digest, p.records, p.size) for n, p in batch.named]
            keys += [part.key for part in named]
            new += [part for part in named if stored.get(part.key) != part.digest]
            # Parts that would replace results wait until the file has proved to be whole.
            now, new = ([], new) if has_results else (new, [])
            if not await run.ledger(parts.add, file, now, batch.bad_lines):
                return None
            run.wakeups.notify(Loop.PLAN)
            if batch.is_last:
                break
        error = batch.error
        if has_results and not error and reader.content_hash not in versions:
            error = _cut_short(file, reader.breaks)
        if error and (has_results or earlier) and not isinstance(error, NotADocument):
            await run.ledger(parts.fail, file, error)
            return run.wakeups.notify(Loop.PLAN, Loop.PUBLISH, Loop.PROGRESS)
        if earlier:
            await recovery.restore_replaced_parts(run, file, set(keys) - {p.key for p in new})
        if await run.ledger(parts.add, file, new, reader.breaks):
            await run.ledger(parts.set_encoding, file, reader.encoding)
            await run.ledger(parts.finish, file, keys, reader.content_hash, error)
        return run.wakeups.notify(Loop.PLAN, Loop.PUBLISH, Loop.PROGRESS)


def _cut_short(file: DocumentRow, breaks: list[BadLine]) -> Fault | None:
    if not file.item.entry.size:
        return emptied_file()
    if breaks:
        return InputError("damaged", f"the file breaks off, so its results stay: {breaks[0].error}")
    return None


class _Reader:
    """The part of spooling that runs in a thread."""

    def __init__(
        self, run: Run, file: DocumentRow, namer: PartNamer[Part], stored: set[str | None]
    ) -> None:
        self._run, self._file, self._namer, self._stored = run, file, namer, stored
        self.content_hash: str | None = None
        self.encoding: str | None = None
        self.breaks: list[BadLine] = []
        """The bad lines at which the file breaks off. They are in no batch."""

    def batches(self) -> Iterator[_Batch]:
        batch, due = _Batch(), 0.0
        try:
            for item in self._items():
                if isinstance(item, BadLine):
                    (self.breaks if item.breaks_off else batch.bad_lines).append(item)
                else:
                    self.encoding = item.encoding
                    batch.named += self._namer.add(item.digest, self._store(item))
                if time.monotonic() > due:
                    yield batch
                    batch, due = _Batch(), time.monotonic() + _BATCH_SECONDS
        except Exception as error:
            batch.error = self._run.blame_input(error)
        batch.named += self._namer.finish()
        batch.is_last = True
        yield batch

    def _items(self) -> Iterator[Segment | BadLine]:
        run, file = self._run, self._file
        if run.database.run(amendments.withdrawals, run.job.id, [file.key]):
            raise withdrawn(file.key)
        with run.source.open(file.item.entry) as stream:
            hashing = HashingReader(stream)
            buffered = io.BufferedReader(hashing, _BUFFER)
            try:
                for count, item in enumerate(run.kind.spool(file.key, buffered)):
                    if not count:
                        check_paths(run, file)
                    yield item
            except InputError:
                self.content_hash = hashing.sha256()
                raise
            self.content_hash = hashing.sha256()

    def _store(self, segment: Segment) -> Part:
        if segment.digest not in self._stored:
            self._run.destination.write(segment_path(self._file.key, segment.digest), segment.data)
            self._stored.add(segment.digest)
        return Part("", segment.digest, segment.records, len(segment.data))


def follow_rename(database: Database, source: Store, job_id: int, file: DocumentRow) -> None:
    """Let a new file reuse the results of one that had the same bytes and is gone."""
    if file.first_key or not (others := database.run(renames.candidates, job_id, file)):
        return
    try:
        with source.open(file.item.entry) as stream:
            content_hash = HashingReader(stream).sha256()
    except (Fault, SourceChanged):
        return  # Spooling meets the same, and reports it.
    by_first_key = defaultdict(list)
    for other in others:
        if other.content_hash == content_hash:
            by_first_key[other.first_key or other.key].append(other)
    for first_key, holders in by_first_key.items():
        if any(source.stat(holder.key) for holder in holders):
            continue
        if database.run(renames.inherit, job_id, file, first_key, [h.id for h in holders]):
            return
