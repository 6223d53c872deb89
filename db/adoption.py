"""Bringing the ledger into line with the results that DEST holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from db import documents, parts, planning
from db.connection import Transaction, recordset
from db.documents import DocumentRow
from db.planning import Plan
from pagemill.core import jsontext
from pagemill.destination.sidecar import Published
from pagemill.storage.item import Item


@dataclass(frozen=True)
class Difference:
    """A file whose result in DEST is not the one that the ledger published."""

    document: DocumentRow
    found: Published | None
    is_usable: bool = False
    """Whether what was found may hold successes."""
    parts: Mapping[str, Published | None] = field(default_factory=dict)
    """What was found for those of a record file's parts that differ, by key."""


@dataclass(frozen=True)
class UnlistedResult:
    """A result in DEST whose file is in neither the ledger nor the source."""

    item: Item
    found: Published
    records: int


def files_after(tx: Transaction, job_id: int, key: str, limit: int) -> dict[str, int]:
    """The ids of the job's next files, in the order of their keys."""
    rows = tx.run(
        """
        SELECT key, id FROM documents
        WHERE job_id = %(job)s AND parent_id IS NULL AND key > %(key)s ORDER BY key LIMIT %(limit)s
        """,
        job=job_id,
        key=key,
        limit=limit,
    )
    return {row.key: row.id for row in rows}


def note(tx: Transaction, differences: Sequence[Difference]) -> None:
    """Record what DEST holds, and have these files planned or published again."""
    ids = [difference.document.id for difference in differences]
    documents.lock(tx, ids)
    # Skip a document that a worker has published since it was compared.
    now = documents.load(tx, ids)
    differences = [
        d
        for d in differences
        if d.document.id in now and now[d.document.id].published == d.document.published
    ]
    # Planning would drop a failure's dismissal, for the sake of a result that is out of date.
    failed = set(tx.column("SELECT document_id FROM faults WHERE document_id = ANY(%(i)s)", i=ids))
    found, spool, plan, publish = {}, [], [], []
    for difference in differences:
        id_ = difference.document.id
        found[id_] = difference.found
        is_newer = difference.found and difference.found["adopt"] == "destination"
        if difference.document.item.is_record_file:
            spool.append(id_)
            rows = tx.run("SELECT key, id FROM documents WHERE parent_id = %(id)s", id=id_)
            found |= {r.id: difference.parts[r.key] for r in rows if r.key in difference.parts}
        elif difference.is_usable and (is_newer or id_ not in failed):
            plan.append(id_)
        else:
            publish.append(id_)
    parts.spool_again(tx, spool)
    documents.plan_again(tx, plan)
    tx.run(
        """
        UPDATE documents
        SET state = CASE WHEN state IN ('new', 'working') THEN state ELSE 'ready' END,
            settled = NULL, claim = NULL, worker_id = NULL
        WHERE id = ANY(%(ids)s::bigint[])
        """,
        ids=publish,
    )
    _set_published(tx, found)


def add_unlisted(tx: Transaction, job_id: int, results: Sequence[UnlistedResult]) -> None:
    """Register them as missing files, which `prune` can remove and which may come back."""
    known = documents.ids_by_key(tx, job_id, [result.item.entry.key for result in results])
    new = {o.item.entry.key: o for o in results if o.item.entry.key not in known}
    documents.register(tx, job_id, [o.item for o in new.values()], documents.RETRY_PRIORITY)
    ids = documents.ids_by_key(tx, job_id, list(new))
    documents.set_aside(tx, list(ids.values()), "missing")
    _set_published(tx, {id_: new[key].found for key, id_ in ids.items()})
    tx.run(
        """
        UPDATE documents d SET records = r.records
        FROM json_to_recordset(%(rows)s) AS r(id bigint, records integer) WHERE d.id = r.id
        """,
        rows=recordset({"id": id_, "records": new[key].records} for key, id_ in ids.items()),
    )


def _set_published(tx: Transaction, found: Mapping[int, Published | None]) -> None:
    tx.run(
        """
        UPDATE documents d SET published = r.published
        FROM json_to_recordset(%(rows)s) AS r(id bigint, published text)
        WHERE d.id = r.id AND d.id = ANY(%(ids)s::bigint[])
        """,
        ids=list(found),
        rows=recordset(
            {"id": id_, "published": published and jsontext.dumps(published)}
            for id_, published in found.items()
        ),
    )


def make_room(tx: Transaction, plan: Plan, *, newer: bool) -> bool:
    """Take a document's units out of the positions for which DEST has a success.

    A success of the ledger's stays, unless DEST is the `newer`. Returns whether any has stayed.
    """
    if not documents.lock_held(tx, [plan.document]):
        return True
    wanted = {(unit.number, unit.index): planning.identity(unit) for unit in plan.units}
    rows = tx.run(
        """
        SELECT id, number, index, identity, state = 'done' AND result IS NOT NULL AS is_success
        FROM units WHERE document_id = %(id)s AND state <> 'retired'
        """,
        id=plan.document.id,
    )
    replaced, has_stayed = [], False
    for row in rows:
        position = (row.number, row.index)
        if row.is_success and not (newer and (position in plan.recovered or plan.state)):
            has_stayed |= wanted.get(position) == row.identity.hex
        elif position in plan.recovered or plan.state:
            replaced.append(row.id)
    planning.retire(tx, replaced)
    tx.run(
        "UPDATE documents SET failed_records = 0, dismissed = false WHERE id = %(id)s",
        id=plan.document.id,
    )
    return has_stayed
