"""Reading results back from DEST: those of another ledger, and those that `compact` dropped."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

from db import compaction
from db.documents import Document
from db.planning import Plan
from pagemill.destination import sidecar
from pagemill.destination.sidecar import Published
from pagemill.kinds.base import Finished, Json, UnitPlan
from tasks.run import Run


def _file_key(document: Document) -> str:
    """The key whose KEY.json speaks for the document."""
    return document.key.rpartition("/")[0] if document.item.is_part else document.key


def _read_back(run: Run, published: Published, fields: Json) -> Sequence[Finished] | None:
    """None if a file is no longer as it was written."""
    files = sidecar.read_files(run.destination, published["files"])
    return None if files is None else run.kind.recover(files, fields)


async def restore_compacted(run: Run, document: Document, units: Sequence[UnitPlan]) -> None:
    """Put back in the ledger the published results that these units can reuse."""
    if not (run.job.compacted or run.job.adopting):
        return
    recipes = list(run.recipe.hashes.values())
    for holder in await run.ledger(compaction.holders, run.job.id, document, units, recipes):
        fields = (
            {} if holder.item.is_part else await run.io(sidecar.read, run.destination, holder.key)
        )
        if fields is None or not holder.published:
            continue
        if not holder.item.is_part and sidecar.summarize(fields) != holder.published:
            continue
        if recovered := await run.io(_read_back, run, holder.published, fields):
            await run.ledger(compaction.restore, holder, recovered)


class Adoption:
    """Keeps each result that another ledger wrote and whose source is unchanged."""

    def __init__(self, run: Run) -> None:
        self._run = run
        # A record file's parts all ask for its KEY.json, which can be large.
        self._sidecar = lru_cache(maxsize=4)(partial(sidecar.read, run.destination))

    async def published(self, document: Document) -> Published | None:
        """What DEST holds for a document that this ledger has not published."""
        if not self._run.job.adopting or document.published:
            return None
        fields = await self._run.io(self._sidecar, _file_key(document))
        if fields is None or not document.item.is_part:
            return sidecar.summarize(fields) if fields else None
        for file in fields["files"]:
            if file["name"] == document.key and {"segment", "status", "recipe"} <= file.keys():
                return Published(
                    status=file["status"],
                    content_hash=file["segment"],
                    recipe=file["recipe"],
                    files=[file],
                )
        return None

    async def apply(self, plan: Plan) -> Plan:
        run, published = self._run, await self.published(plan.document)
        if published is None:
            return plan
        plan = replace(plan, adopted=published)
        if published["content_hash"] != plan.content_hash:
            return plan
        fields = await run.io(self._sidecar, _file_key(plan.document))
        recovered = await run.io(_read_back, run, published, fields or {})
        if recovered is None:
            return plan
        by_place = {(unit.number, unit.index): unit for unit in recovered}
        first = [found for unit in plan.units if (found := by_place.get((unit.number, unit.index)))]
        units = [*plan.units, *run.kind.follow_up(first)]
        same = {
            place: by_place[place]
            for unit in units
            if (place := (unit.number, unit.index)) in by_place
            and by_place[place].spec == unit.spec
        }
        state = "done" if published["status"] == "done" else None
        return replace(plan, units=units, recovered=same, state=state)
