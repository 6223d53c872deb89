"""Reading results back from DEST: those of another ledger, and those that `compact` dropped."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from db import adoption, compaction
from db.connection import Database
from db.documents import DocumentRow
from db.planning import Plan
from pagemill.destination import sidecar
from pagemill.destination.layout import sidecar_path
from pagemill.destination.sidecar import Published
from pagemill.destination.sidecar_format import Sidecar
from pagemill.kinds.base import Finished, Kind, UnitPlan
from pagemill.storage import Store
from tasks.runtime.run import Run

_NO_LABEL = {"label": None}
"""A page is the same with or without its label, which earlier versions did not store."""


def _file_key(document: DocumentRow) -> str:
    """The key whose KEY.json describes the document."""
    return document.key.rpartition("/")[0] if document.item.is_part else document.key


def _read_back(
    destination: Store, kind: Kind, published: Published, fields: Sidecar | None
) -> Sequence[Finished] | None:
    """Read a result's units from its files. None if a file has changed since it was written."""
    files = sidecar.read_files(destination, published["files"])
    return None if files is None else kind.recover(files, dict(fields or {}))


def damaged_files(destination: Store, document: DocumentRow) -> list[str]:
    """The names of a document's published files that DEST has lost or that were changed."""
    if not (published := document.published):
        return []
    files = published["files"]
    damaged = [file["name"] for file in files if sidecar.read_files(destination, [file]) is None]
    if not document.item.is_part:
        fields = sidecar.read(destination, document.key)
        if fields is None or fields["files"] != files:
            damaged.append(sidecar_path(document.key))
    return damaged


def published_successes(destination: Store, kind: Kind, document: DocumentRow) -> list[Finished]:
    """The successes in a document's result, as DEST has it now. Empty if it is damaged."""
    if not document.published:
        return []
    fields = None if document.item.is_part else sidecar.read(destination, document.key)
    return list(_read_back(destination, kind, document.published, fields) or ())


async def restore_compacted(run: Run, document: DocumentRow, units: Sequence[UnitPlan]) -> None:
    """Put back in the ledger the document's published results, and those its units can reuse."""
    recipes = list(run.recipe.hashes.values())
    for holder in await run.ledger(compaction.holders, run.job.id, document, units, recipes):
        await run.io(restore, run.database, run.destination, run.kind, holder)


async def restore_replaced_parts(run: Run, file: DocumentRow, unchanged: Collection[str]) -> None:
    """Put back the results of a file's other parts, since their records may be in new ones now."""
    for part in await run.ledger(compaction.compacted_within, file.id):
        if part.key not in unchanged:
            await run.io(restore, run.database, run.destination, run.kind, part)


def restore(database: Database, destination: Store, kind: Kind, holder: DocumentRow) -> None:
    """Put one document's published results back in the ledger, if DEST still has them."""
    if not holder.published or "adopt" in holder.published:
        return
    fields = None if holder.item.is_part else sidecar.read(destination, holder.key)
    if not (holder.item.is_part or (fields and sidecar.summarize(fields) == holder.published)):
        return
    if recovered := _read_back(destination, kind, holder.published, fields):
        database.run(compaction.restore, holder, recovered)


class Adoption:
    """Takes over the results in DEST that the ledger does not have, while they are planned."""

    def __init__(self, run: Run) -> None:
        self._run = run
        # A record file's parts all ask for its KEY.json, which can be large.
        self._sidecar = lru_cache(maxsize=4)(partial(sidecar.read, run.destination))

    async def published(self, document: DocumentRow) -> Published | None:
        """What DEST holds for a document, unless the ledger's units stand for it already."""
        if document.published:
            return document.published if "adopt" in document.published else None
        if not self._run.job.adopting:
            return None
        fields = await self._run.io(self._sidecar, _file_key(document))
        if fields and document.item.is_part:
            found = _part_with(fields, document.item.entry.stamp, document.key)
        else:
            found = sidecar.summarize(fields) if fields else None
        return found and {**found, "adopt": "ledger"}

    async def apply(self, plan: Plan) -> Plan:
        """The plan, with each of its units that DEST has a success for marked as recovered."""
        run, document = self._run, plan.document
        if (published := await self.published(document)) is None:
            return plan
        # A part's result may lie under another name, and is then written again under its own.
        is_in_place = not document.item.is_part or published["files"][0]["name"] == document.key
        if plan.error:
            return replace(plan, adopted=published) if is_in_place else plan
        published = published.copy()
        newer = published.pop("adopt") == "destination"
        plan = replace(plan, adopted=published if is_in_place else None)
        if published["content_hash"] != plan.content_hash:
            return plan
        fields = await run.io(self._sidecar, _file_key(document))
        recovered = await run.io(_read_back, run.destination, run.kind, published, fields)
        if recovered is None:
            return plan
        by_position = {(unit.number, unit.index): unit for unit in recovered}
        first = [
            found for unit in plan.units if (found := by_position.get((unit.number, unit.index)))
        ]
        units = [*plan.units, *run.kind.follow_up(first)]
        same = {
            position: by_position[position]
            for unit in units
            if (position := (unit.number, unit.index)) in by_position
            and by_position[position].spec | _NO_LABEL == unit.spec | _NO_LABEL
        }
        row = fields.get("metadata") if fields else None
        is_current = is_in_place and (document.item.is_part or row == document.item.metadata)
        state = "done" if published["status"] == "done" and is_current else None
        plan = replace(plan, units=units, recovered=same, state=state)
        has_own_results = await run.ledger(adoption.make_room, plan, newer=newer)
        return replace(plan, state=None) if has_own_results else plan


def _part_with(fields: Sidecar, digest: str, name: str) -> Published | None:
    """The published part that holds these records, by preference the one of this name."""
    files = [file for file in fields["files"] if file.get("segment") == digest]
    best = min(files, key=lambda file: file["name"] != name, default=None)
    return sidecar.summarize_part(best) if best else None
