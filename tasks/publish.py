"""Publish: assemble each document whose units have all ended, and write it to DEST."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain

from db import documents, parts, planning, publishing
from db.documents import Document
from db.publishing import Contents, Settlement
from pagemill.destination import part_names, sidecar
from pagemill.destination.layout import segment_path, segments_folder
from pagemill.destination.result import Result, write_result
from pagemill.destination.sidecar import FileRecord
from pagemill.errors import Fault, InputError, NotADocument, is_access_fault
from pagemill.kinds.base import Finished, Json
from pagemill.recipes import MIXED
from pagemill.storage import Fence, LeaseLost
from tasks.claiming import each_document
from tasks.run import Run
from tasks.waiting import Batcher

AT_ONCE = 16


class Publisher:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._settlements = Batcher(self._settle)
        self._is_last_round = False

    async def publish(self) -> None:
        await each_document(
            self._run, "publish", self._publish, at_once=AT_ONCE, until=lambda: self._is_last_round
        )

    def finish(self) -> None:
        """Let `publish` end once nothing is ready."""
        self._is_last_round = True
        self._run.ring("publish")

    async def _publish(self, document: Document) -> None:
        run = self._run
        contents = await run.ledger(publishing.contents, document)
        if contents.is_compacted:
            await run.ledger(documents.plan_again, [document.id])
            return run.ring("plan")
        if more := await run.io(run.kind.follow_up, contents.units):
            is_extended = await run.ledger(planning.extend, document, more)
            if is_extended:
                return run.ring_stages()
        try:
            settlement = await self._write_or_fail(document, contents)
        except LeaseLost:
            return await run.ledger(publishing.publish_again, document)
        run.cache.forget(document.item)
        if document.id not in await self._settlements.submit(settlement):
            await run.ledger(publishing.publish_again, document)
        return None

    async def _write_or_fail(self, document: Document, contents: Contents) -> Settlement:
        run = self._run
        if is_access_fault(contents.error) and document.published:
            return Settlement(document, "failed", document.published, document.records)
        result = None
        try:
            result = await self._result(document, contents)
            if _worse_than_published(document, result):
                state, failed = ("failed", document.records) if contents.error else ("partial", 0)
                return Settlement(document, state, document.published, failed)
            return await self._write(document, result)
        except Exception as error:
            fault = run.blame_input(error)
        half_written = list(result.files) if result else []
        try:
            return await self._write(document, self._failure(document, fault, half_written), fault)
        except InputError:
            return Settlement(document, "failed", None, max(document.records, 1), error=fault)

    async def _result(self, document: Document, contents: Contents) -> Result:
        run, units = self._run, contents.units
        if document.item.is_record_file:
            return await self._record_file(document, contents)
        if contents.error:
            return self._failure(document, contents.error)
        with run.cache.open(document.item) as source:
            assembly = await run.kind.assemble(source, units)
            await source.verify()
        errors = [unit.error for unit in units if unit.error]
        status = "done" if not errors else "failed" if len(errors) == len(units) else "partial"
        fields = {"usage": {**asdict(contents.usage), "seconds": round(contents.usage.seconds, 3)}}
        if status == "failed":
            fields["error"] = sidecar.describe(errors[0])
        current = {unit.recipe for unit in units} <= set(run.recipe.hashes.values())
        return Result(
            status,
            run.recipe.hash if current else MIXED,
            assembly.files,
            {**fields, **assembly.fields},
            failed_records=_failed_records(units) if document.item.is_part else status == "failed",
        )

    def _failure(self, document: Document, error: Fault, stale: Sequence[str] = ()) -> Result:
        skipped = isinstance(error, NotADocument)
        return Result(
            "skipped" if skipped else "failed",
            self._run.recipe.hash,
            fields={"error": sidecar.describe(error)},
            stale=stale,
            failed_records=0 if skipped else max(document.records, 1),
        )

    async def _record_file(self, file: Document, contents: Contents) -> Result:
        run = self._run
        every = await run.ledger(parts.results, file.id)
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
        if contents.error:
            fields["error"] = sidecar.describe(contents.error)
        states = {part.state for part in current} | ({"failed"} if file.records else set())
        vouched = [record for part in current for record in _part_records(part)]
        return Result(
            "done" if states <= {"done"} else "failed" if states == {"failed"} else "partial",
            run.recipe.hash if all(r["recipe"] == run.recipe.hash for r in vouched) else MIXED,
            fields=fields,
            vouched=vouched,
            stale=stale,
            failed_records=file.records,
        )

    def _unused_segments(self, file: Document, current: Sequence[parts.PartResult]) -> list[str]:
        used = {segment_path(file.key, part.digest) for part in current}
        stored = chain.from_iterable(self._run.destination.list(segments_folder(file.key)))
        return [entry.key for entry in stored if entry.key not in used]

    async def _write(
        self, document: Document, result: Result, error: Fault | None = None
    ) -> Settlement:
        run = self._run
        fence = Fence(document.fence, lambda: run.database.run(documents.holds, document))
        published, changes = await run.io(
            write_result,
            run.destination,
            fence,
            run.settings.kind,
            document.item,
            document.content_hash,
            document.published,
            result,
        )
        failed = int(result.failed_records)
        return Settlement(document, result.status, published, failed, changes, error)

    async def _settle(self, settlements: list[Settlement]) -> set[int]:
        run = self._run
        held = await run.ledger(publishing.settle, run.job.id, settlements)
        run.figures.documents_written += sum(s.document.records for s in settlements if s.changes)
        run.ring("publish", "watch")
        return held


def _worse_than_published(document: Document, result: Result) -> bool:
    """A backfill keeps a whole result until its replacement is whole too."""
    old = document.published
    if not (document.in_backfill and old) or document.item.is_record_file:
        return False
    same_source = old["content_hash"] == document.content_hash
    return same_source and old["status"] == "done" and result.status != "done"


def _failed_records(units: Sequence[Finished]) -> int:
    all_failed: defaultdict[int, bool] = defaultdict(lambda: True)
    for unit in units:
        all_failed[unit.number] &= unit.error is not None
    return sum(all_failed.values())


def _part_records(part: parts.PartResult) -> list[FileRecord]:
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
