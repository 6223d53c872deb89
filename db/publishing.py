"""What publishing reads from the ledger, and what it leaves there."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from db import amendments, changes, documents, earlier, planning
from db.connection import Transaction, recordset
from db.documents import DocumentRow
from db.earlier import Earlier
from pagemill.core import jsontext
from pagemill.core.errors import Fault, NotADocument
from pagemill.core.types import BadLine, Json
from pagemill.destination.amendments import Amendment
from pagemill.destination.sidecar import Published
from pagemill.kinds.best_units import StoredUnit
from pagemill.runs.stats import Usage

LISTED_BAD_LINES = 1000


@dataclass(frozen=True)
class Contents:
    units: list[StoredUnit]
    usage: Usage
    error: Fault | None
    bad_lines: list[BadLine]
    is_compacted: bool
    earlier: Earlier
    """Read only if something has failed."""
    edits: Sequence[Amendment] = ()


@dataclass(frozen=True)
class Publication:
    """What publishing a document did, for `commit` to record."""

    document: DocumentRow
    state: str
    published: Published | None
    failed_records: int
    changes: Sequence[Json] = ()
    error: Fault | None = None
    """Why its files could not be written."""
    earlier: Earlier | None = None
    """The units that were written, if earlier ones are among them."""
    keeps_earlier: bool = False
    """Whether its earlier units and obsolete parts are still needed as they are."""


def contents(tx: Transaction, claimed: Sequence[DocumentRow]) -> dict[int, Contents]:
    """What each document is to be assembled from, by its id."""
    ids = [document.id for document in claimed]
    units, faults = defaultdict(list), defaultdict(list)
    for row in tx.run(
        """
        SELECT u.* FROM unnest(%(ids)s::bigint[]) AS wanted(id), LATERAL (
            SELECT document_id, kind, number, index, spec, method, recipe, result, state, cause,
                   message, identity, prompt_tokens, completion_tokens, seconds
            FROM units WHERE document_id = wanted.id AND state IN ('done', 'failed') OFFSET 0) u
        ORDER BY number, index
        """,
        ids=ids,
    ):
        units[row.document_id].append(row)
    for row in tx.run(
        """
        SELECT f.* FROM unnest(%(ids)s::bigint[]) AS wanted(id), LATERAL (
            SELECT document_id, line, cause, message, skipped FROM faults
            WHERE document_id = wanted.id ORDER BY line NULLS FIRST LIMIT %(limit)s) f
        ORDER BY line NULLS FIRST
        """,
        ids=ids,
        limit=LISTED_BAD_LINES,
    ):
        faults[row.document_id].append(row)
    found = {d.id: _contents(tx, d, units[d.id], faults[d.id]) for d in claimed}
    if claimed and (job_id := amendments.job_with_edits(tx, claimed[0])):
        for document in claimed:
            edits = amendments.edits_of(tx, job_id, document)
            found[document.id] = replace(found[document.id], edits=edits)
    return found


def _contents(
    tx: Transaction, document: DocumentRow, rows: Sequence[Any], faults: Sequence[Any]
) -> Contents:
    units = [
        earlier.stored_unit(row, Fault(row.cause, row.message) if row.state == "failed" else None)
        for row in rows
    ]
    usage = Usage(
        sum(row.prompt_tokens for row in rows),
        sum(row.completion_tokens for row in rows),
        sum(row.seconds for row in rows),
    )
    error, bad_lines = None, []
    for row in faults:
        if row.line is not None:
            bad_lines.append(BadLine(row.line, Fault(row.cause, row.message)))
        elif error is None:
            error = (NotADocument if row.skipped else Fault)(row.cause, row.message)
    is_flawed = faults or any(unit.error for unit in units)
    return Contents(
        units,
        usage,
        error,
        bad_lines,
        is_compacted=any(r.spec == "null" or (r.state == "done" and not r.result) for r in rows),
        earlier=earlier.load(tx, document) if is_flawed else Earlier(),
    )


def commit(tx: Transaction, job_id: int, publications: Sequence[Publication]) -> set[int]:
    """Record what was written, and return the documents whose claims still held."""
    held = documents.lock_held(tx, [p.document for p in publications])
    # The change feed must list a write even if its writer lost the lease afterwards.
    changes.add(tx, job_id, [line for p in publications for line in p.changes])
    publications = [p for p in publications if p.document.id in held]
    if errors := {p.document.id: p.error for p in publications if p.error}:
        planning.replace_faults(tx, errors)
    tx.run(
        """
        UPDATE documents d
        SET state = r.state, settled = r.state, published = r.published, recipe = r.recipe,
            failed_records = r.failed_records, records = greatest(d.records, r.failed_records),
            backfill_id = CASE WHEN r.state <> 'done' THEN d.backfill_id END,
            reuse_floor = CASE WHEN r.state <> 'done' THEN d.reuse_floor ELSE 0 END,
            metadata_due = false, claim = NULL, worker_id = NULL
        FROM json_to_recordset(%(rows)s)
            AS r(id bigint, state text, published text, recipe text, failed_records integer)
        WHERE d.id = r.id AND d.id = ANY(%(ids)s::bigint[])
        """,
        ids=list(held),
        rows=recordset(
            {
                "id": p.document.id,
                "state": p.state,
                "published": jsontext.dumps(p.published) if p.published else None,
                "recipe": p.published["recipe"] if p.published else None,
                "failed_records": p.failed_records,
            }
            for p in publications
        ),
    )
    if flawed := [p.document.id for p in publications if p.state != "done"]:
        documents.note_dismissals(tx, flawed)
    replaced = [p for p in publications if not p.keeps_earlier]
    earlier.drop(tx, [p.document.id for p in replaced])
    for p in replaced:
        if p.earlier:
            earlier.store(tx, p.document.id, p.earlier)
    if files := [p.document.id for p in replaced if p.document.item.is_record_file]:
        obsolete = "SELECT id FROM documents WHERE parent_id = ANY(%(f)s) AND state = 'obsolete'"
        forget(tx, tx.column(obsolete, f=files))
    if parents := {p.document.parent_id for p in publications if p.document.parent_id}:
        documents.advance(tx, parents)
    return held


def commit_metadata(
    tx: Transaction, job_id: int, written: Sequence[tuple[DocumentRow, Sequence[Json]]]
) -> set[int]:
    """Like `commit`, for documents that needed nothing but new metadata, with their changes."""
    held = documents.lock_held(tx, [document for document, _ in written])
    changes.add(tx, job_id, [line for _, lines in written for line in lines])
    tx.run(
        """
        UPDATE documents
        SET state = coalesce(settled, state), metadata_due = false, claim = NULL, worker_id = NULL
        WHERE id = ANY(%(ids)s::bigint[])
        """,
        ids=list(held),
    )
    return held


def publish_again(tx: Transaction, document: DocumentRow) -> None:
    """Have a document written again, as a publisher that lost its lease may have left a file."""
    tx.run(
        """
        UPDATE documents SET state = 'ready'
        WHERE id = %(id)s AND fence > %(fence)s AND state IN ('done', 'partial', 'failed')
        """,
        id=document.id,
        fence=document.fence,
    )


def forget(tx: Transaction, ids: list[int]) -> None:
    """Delete documents with their parts and attempts. Successes stay for reuse until `compact`."""
    ids = ids + tx.column("SELECT id FROM documents WHERE parent_id = ANY(%(i)s::bigint[])", i=ids)
    tx.run("DELETE FROM documents WHERE id = ANY(%(ids)s::bigint[])", ids=ids)
    owned = "document_id = ANY(%(ids)s::bigint[])"
    tx.run(f"DELETE FROM attempts WHERE {owned}", ids=ids)
    planning.retire(tx, tx.column(f"SELECT id FROM units WHERE {owned}", ids=ids))
