"""Documents: what the source holds, and the claims on planning and publishing them."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from db import item_columns
from db.connection import Transaction, recordset
from pagemill.core import jsontext
from pagemill.destination.sidecar import Published
from pagemill.storage.item import Item

DocumentStep = Literal["spool", "plan", "publish"]

# Lower goes first. What a run discovers gets minus its id, so that fresh work leads.
RETRY_PRIORITY, BACKFILL_PRIORITY = 0, 1
ANY_PRIORITY = 2**31 - 1
SILENT_SECONDS = 6
"""A worker publishes the documents that it has finished, unless it is silent for this long."""
LIGHTEST, HEAVIEST = 2**16, 2**20
"""The bounds of a document's `weight`, which is otherwise its size in bytes."""


@dataclass(frozen=True)
class DocumentRow:
    id: int
    parent_id: int | None
    item: Item
    content_hash: str | None
    settled: str | None
    """The state that it was published in, which it keeps if its content turns out unchanged."""
    priority: int
    redo: bool
    records: int
    published: Published | None
    claim: int | None
    fence: int
    """Rises with each claim, so that DEST can tell a late writer from the current one."""
    first_key: str | None = None
    """For a renamed record file and its parts, the key that its records were first read under."""
    metadata_due: bool = False
    """Whether its metadata has changed since its KEY.json was written."""
    before_mets: bool = False
    """Whether it was made by a version that did not read METS, and no backfill has changed that."""
    mets_folder: str | None = None
    """The folder whose METS file puts its images in another document."""

    @property
    def key(self) -> str:
        return self.item.entry.key

    @property
    def weight(self) -> int:
        """How much it counts towards the limit on what a step handles at once."""
        item = self.item
        has_records = item.is_record_file or item.is_part
        return HEAVIEST if has_records else min(max(item.entry.size, LIGHTEST), HEAVIEST)


@dataclass(frozen=True)
class ClaimScope:
    """A worker, and what it may claim: all of its job, or only the work of one priority."""

    job_id: int
    worker_id: int
    recipe: str
    only_priority: int | None = None

    @property
    def priorities(self) -> dict[str, int]:
        """The range that it may claim, as query parameters."""
        if self.only_priority is None:
            return {"best": -ANY_PRIORITY, "worst": ANY_PRIORITY}
        return {"best": self.only_priority, "worst": self.only_priority}


@dataclass(frozen=True)
class Registered:
    known_ids: list[int]
    new: int
    changed: int
    described: int
    """How many of the known ones have other metadata now."""


def new_claim() -> int:
    """A random token that marks what one claim has leased."""
    return secrets.randbits(62)


def undo_repeated_claim(tx: Transaction, table: str, job_id: int, token: int) -> None:
    """Free what an earlier try of this transaction leased, if it committed without our knowing."""
    if tx.repeated:
        sql = "SET claim = NULL, worker_id = NULL WHERE job_id = %(job)s AND claim = %(claim)s"
        tx.run(f"UPDATE {table} {sql}", job=job_id, claim=token)


def _document(row: Any) -> DocumentRow:
    return DocumentRow(
        id=row.id,
        parent_id=row.parent_id,
        item=item_columns.item_of(row),
        content_hash=row.content_hash,
        settled=row.settled,
        priority=row.priority,
        redo=row.redo,
        records=row.records,
        published=jsontext.loads(row.published or "null"),
        claim=row.claim,
        fence=row.fence,
        first_key=row.first_key,
        metadata_due=row.metadata_due,
        before_mets=row.before_mets,
        mets_folder=row.mets_folder,
    )


def load(tx: Transaction, ids: Iterable[int]) -> dict[int, DocumentRow]:
    rows = tx.run("SELECT * FROM documents WHERE id = ANY(%(ids)s::bigint[])", ids=list(ids))
    return {row.id: _document(row) for row in rows}


def lock(tx: Transaction, ids: Iterable[int]) -> dict[int, int | None]:
    """Lock documents, and return the claim that each is under."""
    rows = tx.run(
        """
        SELECT id, claim FROM documents WHERE id = ANY(%(ids)s::bigint[])
        ORDER BY id FOR NO KEY UPDATE
        """,
        ids=list(ids),
    )
    return {row.id: row.claim for row in rows}


def lock_held(tx: Transaction, claimed: Sequence[DocumentRow]) -> set[int]:
    """Lock documents, and return those whose claims still hold."""
    tx.keep_to_indexes()  # What follows is about these documents alone.
    claims = lock(tx, {document.id for document in claimed})
    return {document.id for document in claimed if claims.get(document.id) == document.claim}


def by_key(tx: Transaction, job_id: int, keys: Sequence[str]) -> Sequence[Any]:
    """The id, stamp and a few other columns of each of these files, if the ledger has it."""
    rows = tx.run(
        """
        SELECT d.* FROM json_array_elements_text(%(keys)s) AS wanted(key), LATERAL (
            SELECT key, id, stamp, aside, metadata, before_mets FROM documents
            WHERE job_id = %(job)s AND parent_id IS NULL AND key = wanted.key LIMIT 1) d
        """,
        job=job_id,
        keys=jsontext.dumps(keys),
    )
    return list(rows.all())


def ids_by_key(
    tx: Transaction, job_id: int, keys: Sequence[str], unless_stamped: str | None = None
) -> dict[str, int]:
    return {row.key: row.id for row in by_key(tx, job_id, keys) if row.stamp != unless_stamped}


def register(tx: Transaction, job_id: int, items: Sequence[Item], priority: int) -> Registered:
    """Note listed files, and send those that are new, changed or back again to planning."""
    known = by_key(tx, job_id, [item.entry.key for item in items])
    current = {row.key: row.stamp for row in known if row.aside is None}
    due = {
        item.entry.key: item for item in items if current.get(item.entry.key) != item.entry.stamp
    }
    written = _upsert(tx, job_id, due.values(), priority) if due else []
    known_ids = [row.id for row in known]
    changed = set(written).intersection(known_ids)
    _withhold_pending_units(tx, list(changed))
    metadata = {item.entry.key: item_columns.metadata_of(item) for item in items}
    described = {row.id: metadata[row.key] for row in known if row.metadata != metadata[row.key]}
    if described:
        _set_metadata(tx, described)
    return Registered(known_ids, len(written) - len(changed), len(changed), len(described))


def _set_metadata(tx: Transaction, metadata: dict[int, str | None]) -> None:
    """Have these documents published again. One that stays `settled` needs only its KEY.json."""
    lock(tx, metadata)
    tx.run(
        """
        UPDATE documents d
        SET metadata = r.metadata, metadata_due = true, claim = NULL, worker_id = NULL,
            state = CASE WHEN state IN ('done', 'partial', 'failed') THEN 'ready' ELSE state END,
            settled = CASE WHEN state IN ('done', 'partial', 'failed', 'skipped')
                             OR state = 'ready' AND metadata_due THEN settled END
        FROM json_to_recordset(%(rows)s) AS r(id bigint, metadata text)
        WHERE d.id = r.id AND d.id = ANY(%(ids)s::bigint[])
        """,
        ids=list(metadata),
        rows=recordset({"id": id_, "metadata": text} for id_, text in metadata.items()),
    )


def _upsert(tx: Transaction, job_id: int, items: Iterable[Item], priority: int) -> list[int]:
    return tx.column(
        """
        INSERT INTO documents AS d
            (job_id, key, size, stamp, modified, etag, problem, members, details, metadata,
             spooled, priority)
        SELECT %(job)s, r.*, %(priority)s
        FROM json_to_recordset(%(rows)s) AS r(
            key text, size bigint, stamp text, modified float8, etag text, problem text,
            members text, details text, metadata text, spooled boolean)
        ORDER BY r.key
        ON CONFLICT (job_id, key) WHERE parent_id IS NULL DO UPDATE
        SET size = excluded.size, stamp = excluded.stamp, modified = excluded.modified,
            etag = excluded.etag, problem = excluded.problem, members = excluded.members,
            details = excluded.details, mets_folder = NULL,
            settled = CASE WHEN NOT d.metadata_due THEN d.settled END,
            priority = excluded.priority, state = 'new', aside = NULL,
            claim = NULL, worker_id = NULL, records = greatest(d.records, 1)
        WHERE d.stamp <> excluded.stamp OR d.aside IS NOT NULL
        RETURNING id
        """,
        job=job_id,
        priority=priority,
        rows=recordset(map(item_columns.row_of, items)),
    )


def plan_again(tx: Transaction, ids: Sequence[int], priority: int | None = None) -> None:
    """Send documents back to planning. Their record files then wait for them."""
    ids = list(ids)
    parents = tx.column(
        """
        SELECT DISTINCT parent_id FROM documents
        WHERE id = ANY(%(ids)s::bigint[]) AND parent_id IS NOT NULL
        """,
        ids=ids,
    )
    lock(tx, [*parents, *ids])
    tx.run(
        """
        UPDATE documents SET state = 'working', settled = NULL, claim = NULL, worker_id = NULL
        WHERE id = ANY(%(parents)s::bigint[]) AND state <> 'new'
        """,
        parents=parents,
    )
    tx.run(
        """
        UPDATE documents
        SET state = 'new', settled = NULL, claim = NULL, worker_id = NULL,
            records = greatest(records, 1), priority = coalesce(%(priority)s::integer, priority)
        WHERE id = ANY(%(ids)s::bigint[]) AND state <> 'obsolete'
        """,
        ids=ids,
        priority=priority,
    )
    _withhold_pending_units(tx, ids)


def _withhold_pending_units(tx: Transaction, ids: list[int]) -> None:
    """Keep pending units from being claimed, as their bytes or their recipe may have changed."""
    if ids:
        tx.run(
            """
            UPDATE units SET aside = true
            WHERE document_id = ANY(%(ids)s::bigint[]) AND state = 'pending' AND NOT aside
            """,
            ids=ids,
        )


def last_id(tx: Transaction) -> int:
    return tx.integer("SELECT coalesce(max(id), 0) FROM documents")


def present_ids(tx: Transaction, job_id: int, after: int, through: int) -> list[int]:
    """The job's files in a range of ids, less those known to be missing."""
    found: list[int] | None = tx.value(
        """
        SELECT array_agg(id) FROM documents
        WHERE id > %(after)s AND id <= %(through)s AND job_id = %(job)s AND parent_id IS NULL
          AND aside IS DISTINCT FROM 'missing'
        """,
        job=job_id,
        after=after,
        through=through,
    )
    return found or []


def set_aside(tx: Transaction, ids: Sequence[int], why: Literal["missing", "excluded"]) -> int:
    """Take files out of the work, and return how many. One that is done is never excluded."""
    files = tx.column(
        """
        SELECT id FROM documents
        WHERE id = ANY(%(ids)s::bigint[]) AND aside IS DISTINCT FROM %(why)s
          AND (%(why)s = 'missing' OR state <> 'done')
        ORDER BY id FOR NO KEY UPDATE
        """,
        ids=list(ids),
        why=why,
    )
    tx.run(
        """
        WITH moved AS (
            UPDATE documents SET aside = %(why)s, claim = NULL, worker_id = NULL
            WHERE id = ANY(%(ids)s::bigint[]) OR parent_id = ANY(%(ids)s::bigint[])
            RETURNING id
        )
        UPDATE units SET aside = true WHERE document_id = ANY(ARRAY(SELECT id FROM moved))
        """,
        ids=files,
        why=why,
    )
    return len(files)


CLAIM = f"""
UPDATE documents SET worker_id = %(worker)s, claim = %(claim)s, fence = fence + 1
WHERE id = ANY(ARRAY(
    SELECT id FROM documents
    WHERE job_id = %(job)s AND step = %(step)s AND priority BETWEEN %(best)s AND %(worst)s
      AND (SELECT recipe FROM jobs WHERE id = %(job)s) = %(recipe)s
      AND (step <> 'publish' OR coalesce(finished_by, 0) <> ALL(ARRAY(
          SELECT id FROM workers
          WHERE job_id = %(job)s AND state = 'live' AND id <> %(worker)s
            AND heartbeat_at > now() - interval '{SILENT_SECONDS}s')))
      AND NOT (%(only_files)s AND (spooled OR parent_id IS NOT NULL))
    ORDER BY priority, size DESC, id LIMIT %(limit)s FOR NO KEY UPDATE SKIP LOCKED
))
RETURNING *
"""


def claim(
    tx: Transaction,
    scope: ClaimScope,
    token: int,
    step: DocumentStep,
    limit: int,
    worst_priority: int = ANY_PRIORITY,
) -> list[DocumentRow]:
    """Lease the documents that are next for a step: fresh first, then large first.

    `limit` counts large documents. Several small ones take the room of one.
    """

    def lease(count: int, best: int, worst: int, *, only_files: bool) -> list[DocumentRow]:
        rows = tx.run(
            CLAIM,
            job=scope.job_id,
            worker=scope.worker_id,
            recipe=scope.recipe,
            claim=token,
            step=step,
            limit=count,
            best=best,
            worst=worst,
            only_files=only_files,
        )
        return sorted(map(_document, rows), key=lambda d: (d.priority, -d.item.entry.size, d.id))

    undo_repeated_claim(tx, "documents", scope.job_id, token)
    if step == "publish":
        _recheck(tx, scope)
    # Any run may publish any document: it costs no inference, and a record file may be waiting.
    scope = replace(scope, only_priority=None) if step == "publish" else scope
    best, worst = scope.priorities.values()
    claimed = lease(limit, best, min(worst, worst_priority), only_files=False)
    room = limit * HEAVIEST - sum(document.weight for document in claimed)
    # Fill the room that small documents leave. They come by size, so none should outweigh the last.
    if len(claimed) == limit and (more := room // (last := claimed[-1]).weight):
        claimed += lease(more, last.priority, last.priority, only_files=True)
    return claimed


def present_claims(tx: Transaction, claimed: Sequence[DocumentRow]) -> set[tuple[int, int | None]]:
    """The id of each document, with the claim that it is under now."""
    rows = tx.run(
        "SELECT id, claim FROM documents WHERE id = ANY(%(ids)s::bigint[])",
        ids=[document.id for document in claimed],
    )
    return {(row.id, row.claim) for row in rows}


def advance(tx: Transaction, ids: Iterable[int], finished_by: int | None = None) -> int:
    """Make these documents ready if no unit or part is left, and return how many.

    Workers that share a document must look in turn, or each could miss the other's last unit. None
    waits for its turn, since the other may be frozen: a locked document is left to `_recheck`.
    """
    locked = tx.column(
        """
        WITH locked AS (
            SELECT id FROM documents WHERE id = ANY(%(ids)s::bigint[]) FOR NO KEY UPDATE SKIP LOCKED
        ), put_off AS (
            INSERT INTO rechecks (job_id, document_id)
            SELECT job_id, id FROM documents
            WHERE id = ANY(ARRAY(SELECT unnest(%(ids)s::bigint[]) EXCEPT SELECT id FROM locked))
        )
        SELECT id FROM locked
        """,
        ids=list(ids),
    )
    advanced: int = tx.run(
        """
        UPDATE documents d SET state = 'ready', finished_by = %(worker)s
        WHERE id = ANY(%(ids)s::bigint[]) AND state = 'working'
          AND (SELECT 1 FROM units WHERE document_id = d.id AND state = 'pending' LIMIT 1) IS NULL
          AND (SELECT 1 FROM documents
               WHERE parent_id = d.id AND state IN ('new', 'working', 'ready') LIMIT 1) IS NULL
        """,
        ids=locked,
        worker=finished_by,
    ).rowcount
    return advanced


def _recheck(tx: Transaction, scope: ClaimScope) -> None:
    """Look again at the documents that `advance` found locked."""
    ids = tx.column(
        """
        DELETE FROM rechecks
        WHERE id = ANY(ARRAY(SELECT id FROM rechecks WHERE job_id = %(job)s FOR UPDATE SKIP LOCKED))
        RETURNING document_id
        """,
        job=scope.job_id,
    )
    if ids:
        advance(tx, set(ids))


def note_dismissals(tx: Transaction, ids: Sequence[int]) -> None:
    """Mark each locked document as dismissed if it has failures and all of them are dismissed."""
    tx.run(
        """
        UPDATE documents d SET dismissed = coalesce((
            SELECT bool_and(dismissed) FROM (
                SELECT dismissed FROM units WHERE document_id = d.id AND state = 'failed'
                UNION ALL SELECT dismissed FROM faults WHERE document_id = d.id) f), false)
        WHERE id = ANY(%(ids)s::bigint[])
        """,
        ids=list(ids),
    )
