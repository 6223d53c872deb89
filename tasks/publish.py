"""Publish: assemble each document whose units have all ended, and write it to DEST."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import chain

from db import documents, parts, planning, publishing
from db.documents import DocumentRow
from db.earlier import Earlier
from db.publishing import Contents, Publication
from pagemill.core.errors import Fault, InputError, NotADocument
from pagemill.core.threads import compute
from pagemill.core.types import Json
from pagemill.destination import keeping, part_names, sidecar
from pagemill.destination.layout import segment_path, segments_folder
from pagemill.destination.result import Result, write_metadata, write_result
from pagemill.destination.sidecar import Published
from pagemill.destination.sidecar_format import FileEntry
from pagemill.kinds.base import Finished
from pagemill.kinds.best_units import StoredUnit, best_units
from pagemill.kinds.recipes import MIXED
from pagemill.storage import ClaimLost, Fence
from tasks.runtime.batching import COMMIT_SPACING, Batcher, ThreadBatcher
from tasks.runtime.claiming import each_document
from tasks.runtime.page_edits import apply_edits
from tasks.runtime.recovery import damaged_files, published_successes
from tasks.runtime.run import Run
from tasks.runtime.wakeups import Loop

AT_ONCE = 16
_UNIT_CHARACTERS = 4000
"""About how much text a page or chunk has."""


class Publisher:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._contents = Batcher[DocumentRow, dict[int, Contents]](
            lambda claimed: run.ledger(publishing.contents, claimed)
        )
        self._claims = ThreadBatcher[DocumentRow, set[tuple[int, int | None]]](
            lambda claimed: run.database.run(documents.present_claims, claimed)
        )
        self._publications = Batcher(self._commit)
        self._descriptions = Batcher[tuple[DocumentRow, Sequence[Json]], set[int]](
            lambda written: run.ledger(publishing.commit_metadata, run.job.id, written)
        )
        self._is_last_round = False

    async def publish(self) -> None:
        await each_document(
            self._run, "publish", self._publish, at_once=AT_ONCE, until=lambda: self._is_last_round
        )

    def finish(self) -> None:
        """Let `publish` end once nothing is ready."""
        self._is_last_round = True
        self._run.wakeups.notify(Loop.PUBLISH)

    async def _publish(self, document: DocumentRow) -> None:
        run = self._run
        if document.metadata_due and document.settled and await self._describe(document):
            return None
        contents = (await self._contents.submit(document))[document.id]
        if contents.is_compacted and not contents.error:
            await run.ledger(documents.plan_again, [document.id])
            return run.wakeups.notify(Loop.PLAN)
        text = len(contents.units) * _UNIT_CHARACTERS
        if not contents.error and (more := await compute(text, run.kind.follow_up, contents.units)):
            is_extended = await run.ledger(planning.extend, document, more)
            if is_extended:
                return run.wakeups.notify(*run.kind.stages)
        try:
            publication = await self._write_or_fail(document, contents)
            if document.metadata_due and publication.published and not publication.changes:
                publication = replace(
                    publication, changes=await self._write_metadata(document) or ()
                )
        except ClaimLost:
            return await run.ledger(publishing.publish_again, document)
        run.cache.forget(document.item)
        if document.id not in await self._publications.submit(publication, COMMIT_SPACING):
            await run.ledger(publishing.publish_again, document)
        return None

    async def _describe(self, document: DocumentRow) -> bool:
        """Publish a document of which only the metadata is new. False if that is not enough."""
        try:
            lines = await self._write_metadata(document) if document.published else []
        except ClaimLost:
            await self._run.ledger(publishing.publish_again, document)
            return True
        if lines is None:
            return False
        if document.id not in await self._descriptions.submit((document, lines), COMMIT_SPACING):
            await self._run.ledger(publishing.publish_again, document)
        self._run.wakeups.notify(Loop.PUBLISH, Loop.PROGRESS)
        return True

    async def _write_metadata(self, document: DocumentRow) -> list[Json] | None:
        run = self._run
        with suppress(Fault):
            return await run.io(
                write_metadata, run.destination, self._fence(document), document.item
            )
        return None

    def _fence(self, document: DocumentRow) -> Fence:
        claim = document.id, document.claim
        return Fence(document.fence, lambda: claim in self._claims.ask(document))

    async def _write_or_fail(self, document: DocumentRow, contents: Contents) -> Publication:
        """Write the document's result, or a failure in its place if that goes wrong."""
        written: list[str] = []
        try:
            if document.item.is_record_file:
                return await self._write_record_file(document, contents)
            if contents.error:
                return await self._write_refused(document, contents, contents.error)
            return await self._write_units(document, contents, written)
        except Exception as error:
            fault = self._run.blame_input(error)
        if keeping.stays_despite(fault, document.published):
            return _failed(document, document.published, fault)
        try:
            publication = await self._write(document, self._failure(document, fault, written))
        except InputError:
            return _failed(document, None, fault)
        return replace(publication, error=fault, keeps_earlier=True)

    async def _write_units(
        self, document: DocumentRow, contents: Contents, written: list[str]
    ) -> Publication:
        """Write a document from its units. Its files' names go into `written` beforehand."""
        earlier, published = contents.earlier, document.published
        same_source = earlier.content_hash == document.content_hash
        units = best_units(contents.units, earlier.units, same_source=same_source)
        result = await self._result(document, units, contents)
        has_failures = any(unit.error for unit in contents.units)
        # The ledger goes on showing the failures that earlier units stand in for.
        state = "partial" if has_failures and result.status == "done" else result.status
        if published and has_failures:
            is_unchanged = _successes(units) == _successes(earlier.units) != []
            needless = (
                (is_unchanged and _has_same_files(result, document))
                or keeping.is_worse(result, document.content_hash, published)
                or await self._drops_adopted_success(document, units, earlier)
            )
            if needless and not await self._run.io(damaged_files, self._run.destination, document):
                failed = int(result.failed_records) if is_unchanged else 0
                return Publication(document, "partial", published, failed, keeps_earlier=True)
        written += result.files
        borrowed = Earlier(units, document.content_hash) if units != contents.units else None
        return replace(await self._write(document, result), state=state, earlier=borrowed)

    async def _drops_adopted_success(
        self, document: DocumentRow, units: Sequence[Finished], earlier: Earlier
    ) -> bool:
        """Whether a failure would replace a success that DEST has and the ledger does not.

        `--adopt` cannot take in the chunks of a text that is now cut in other places.
        """
        run, old = self._run, document.published
        if not old or (old["status"], old["content_hash"]) != ("partial", document.content_hash):
            return False
        failed = {unit.number for unit in units if unit.error}
        known = {_place(unit) for unit in (*units, *earlier.units) if not unit.error}
        found = await run.io(published_successes, run.destination, run.kind, document)
        chunks = (unit for unit in found if unit.kind == "chunk" and unit.number in failed)
        return any(_place(chunk) not in known for chunk in chunks)

    async def _write_refused(
        self, document: DocumentRow, contents: Contents, error: Fault
    ) -> Publication:
        """Publish a document that could not be planned. An earlier result is kept."""
        if keeping.stays_despite(error, document.published):
            return _failed(document, document.published)
        if result := await self._earlier_result(document, contents):
            source = replace(document, content_hash=contents.earlier.content_hash)
            publication = await self._write(source, result)
            return replace(_failed(document, publication.published), changes=publication.changes)
        publication = await self._write(document, self._failure(document, error))
        return replace(publication, keeps_earlier=publication.state == "failed")

    async def _earlier_result(self, document: DocumentRow, contents: Contents) -> Result | None:
        """The result that DEST has lost, if the source that it was made from can be read."""
        earlier = contents.earlier
        if not earlier.done or isinstance(contents.error, NotADocument):
            return None
        with suppress(Fault), self._run.cache.open(document.item) as source:
            if await source.content_hash() == earlier.content_hash:
                return await self._result(document, earlier.units, contents)
        return None

    async def _write_record_file(self, file: DocumentRow, contents: Contents) -> Publication:
        """Write a record file's KEY.json, which lists its published parts."""
        every = await self._run.ledger(parts.results, file.id)
        current = [part for part in every if part.state != "obsolete"]
        listed = [record for part in current for record in _part_records(part)]
        # A part that was redone meanwhile needs its new hash in KEY.json.
        is_behind = listed and file.published and listed != file.published["files"]
        if keeping.stays_despite(contents.error, file.published) and not is_behind:
            return _failed(file, file.published)
        publication = await self._write(file, await self._record_file(file, contents, every))
        if publication.state == "done" and any(part.state != "done" for part in current):
            return replace(publication, state="partial")
        return replace(publication, keeps_earlier=bool(contents.error and publication.published))

    async def _result(
        self, document: DocumentRow, units: Sequence[StoredUnit], contents: Contents
    ) -> Result:
        run, usage = self._run, contents.usage
        with run.cache.open(document.item) as source:
            assembly = await run.kind.assemble(source, units)
            if contents.edits:
                assembly = await apply_edits(run, document, source, units, assembly, contents.edits)
            await source.verify()
        errors = [unit.error for unit in units if unit.error]
        status = "done" if not errors else "failed" if len(errors) == len(units) else "partial"
        fields: Json = {"usage": {**asdict(usage), "seconds": round(usage.seconds, 3)}}
        if status == "failed":
            fields["error"] = sidecar.describe(errors[0])
        return Result(
            status,
            self._recipe_of(units),
            assembly.files,
            {**fields, **assembly.fields},
            failed_records=_failed_records(units) if document.item.is_part else status == "failed",
        )

    def _recipe_of(self, units: Sequence[Finished]) -> str:
        recipe, used = self._run.recipe, {unit.recipe for unit in units}
        if used <= set(recipe.hashes.values()):
            return recipe.hash
        # The recipe of a job with one stage is that stage's.
        return used.pop() if len(used) == len(recipe.hashes) == 1 else MIXED

    def _failure(self, document: DocumentRow, error: Fault, stale: Sequence[str] = ()) -> Result:
        skipped = isinstance(error, NotADocument)
        return Result(
            "skipped" if skipped else "failed",
            self._run.recipe.hash,
            fields={"error": sidecar.describe(error)},
            stale=stale,
            failed_records=0 if skipped else max(document.records, 1),
        )

    async def _record_file(
        self, file: DocumentRow, contents: Contents, every: Sequence[parts.PartResult]
    ) -> Result:
        run = self._run
        current = [part for part in every if part.state != "obsolete"]
        stale = [part.key for part in every if part.state == "obsolete"]
        stale += await run.io(self._unused_segments, file, current)
        if run.job.adopting:  # DEST may then have parts that the ledger never knew.
            stale += await run.io(part_names.stored, run.destination, file.key)
        if contents.error and not current and not contents.bad_lines:
            return self._failure(file, contents.error, stale)
        fields: Json = {
            "records": sum(part.records for part in current),
            "bad_line_count": file.records - bool(contents.error),
            "bad_lines": [
                {"line": line.number, **sidecar.describe(line.error)} for line in contents.bad_lines
            ],
        }
        if encoding := await run.ledger(parts.encoding_of, file.id):
            fields["encoding"] = encoding
        if contents.error:
            fields["error"] = sidecar.describe(contents.error)
        states = {part.published["status"] if part.published else "failed" for part in current}
        states |= {"failed"} if file.records else set()
        listed = [record for part in current for record in _part_records(part)]
        return Result(
            "done" if states <= {"done"} else "failed" if states == {"failed"} else "partial",
            run.recipe.hash if all(r["recipe"] == run.recipe.hash for r in listed) else MIXED,
            fields=fields,
            parts=listed,
            stale=stale,
            failed_records=file.records,
        )

    def _unused_segments(self, file: DocumentRow, current: Sequence[parts.PartResult]) -> list[str]:
        used = {segment_path(file.key, part.digest) for part in current}
        stored = chain.from_iterable(self._run.destination.list(segments_folder(file.key)))
        return [entry.key for entry in stored if entry.key not in used]

    async def _write(self, document: DocumentRow, result: Result) -> Publication:
        run = self._run
        published, changes = await run.io(
            write_result,
            run.destination,
            self._fence(document),
            run.settings.kind,
            document.item,
            document.content_hash,
            document.published,
            result,
            run.job.adopting,
        )
        failed = int(result.failed_records)
        return Publication(document, result.status, published, failed, changes)

    async def _commit(self, publications: list[Publication]) -> set[int]:
        run = self._run
        held = await run.ledger(publishing.commit, run.job.id, publications)
        run.stats.documents_written += sum(s.document.records for s in publications if s.changes)
        run.wakeups.notify(Loop.PUBLISH, Loop.PROGRESS)
        return held


def _failed(
    document: DocumentRow, published: Published | None, error: Fault | None = None
) -> Publication:
    """Record a failure that leaves DEST as it is."""
    failed = max(document.records, 1)
    return Publication(document, "failed", published, failed, error=error, keeps_earlier=True)


def _successes(units: Sequence[Finished]) -> list[Finished]:
    """The units that are done, without their specs, which a new plan may have changed."""
    return [replace(unit, spec={}) for unit in units if not unit.error]


def _place(unit: Finished) -> tuple[object, ...]:
    """What tells a chunk from the others of its source, however the text is cut."""
    return unit.number, unit.kind, *map(unit.spec.get, ("start", "end", "text"))


def _has_same_files(result: Result, document: DocumentRow) -> bool:
    files = [sidecar.file_record(name, data) for name, data in result.files.items()]
    old = document.published
    return old is not None and (old["files"], old["content_hash"]) == (files, document.content_hash)


def _failed_records(units: Sequence[Finished]) -> int:
    all_failed: defaultdict[int, bool] = defaultdict(lambda: True)
    for unit in units:
        all_failed[unit.number] &= unit.error is not None
    return sum(all_failed.values())


def _part_records(part: parts.PartResult) -> list[FileEntry]:
    if not (published := part.published):
        return []
    return [
        {
            **file,
            "records": part.records,
            "segment": part.digest,
            "status": published["status"],
            "recipe": published["recipe"],
        }
        for file in published["files"]
    ]
