"""Putting edits on the pages that they belong to, when a document is published."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from db import amendments as ledger_amendments
from db import editing
from db.documents import DocumentRow
from pagemill.core.errors import Fault
from pagemill.destination import amendments
from pagemill.destination.amendments import Amendment
from pagemill.kinds.base import Assembly, Source
from pagemill.kinds.best_units import StoredUnit
from tasks.runtime.run import Run

logger = logging.getLogger(__name__)


async def apply_edits(
    run: Run,
    document: DocumentRow,
    source: Source,
    units: Sequence[StoredUnit],
    assembly: Assembly,
    edits: Sequence[Amendment],
) -> Assembly:
    by_page = await _match(run, source, units, edits)
    changed = run.kind.with_edits(source.key, assembly.fields["pages"], by_page)
    pages = [page for page in changed.fields["pages"] if page["number"] in by_page]
    await run.ledger(editing.note_doubts, document.id, pages)
    return Assembly({**assembly.files, **changed.files}, assembly.fields | changed.fields)


async def _match(
    run: Run, source: Source, units: Sequence[StoredUnit], edits: Sequence[Amendment]
) -> dict[int, Amendment]:
    """Match edits with pages: by identity, or by their look if the file's bytes have changed."""
    pages = [unit for unit in units if unit.kind == "page"]
    by_id = {edit.id: edit for edit in edits}
    found = {page.number: by_id[page.identity] for page in pages if page.identity in by_id}
    placed = {edit.content for edit in found.values()}
    # Of several edits of pages that looked the same, the latest holds.
    latest = {edit.content: edit for edit in edits if edit.key == source.key}
    loose = [edit for look, edit in latest.items() if look not in placed and not edit.undone]
    looks = {}
    for page in pages if loose else ():
        if page.number not in found:
            with suppress(Fault):
                looks[page.number] = await run.kind.look_of(source, page.number, page.spec)
    for edit in loose:
        same = [page for page in pages if edit.content and looks.get(page.number) == edit.content]
        if not same:
            message = "%s no longer has the page that was edited as page %s. DEST keeps that edit."
            logger.warning(message, source.key, edit.page)
            continue
        page = min(same, key=lambda page: abs(page.number - (edit.page or 0)))
        moved = found[page.number] = replace(edit, id=page.identity, page=page.number)
        await run.io(amendments.write, run.destination, moved)
        await run.ledger(ledger_amendments.store, run.job.id, [moved])
    return found
