"""Clearing a withdrawn work from the ledger, and keeping it out."""

from collections.abc import Sequence

from db import amendments, changes, documents, earlier, planning
from db.connection import Transaction
from db.documents import DocumentRow
from db.planning import Plan
from pagemill.core.types import Json
from pagemill.destination.amendments import Amendment, withdrawn

_FILES = "SELECT id FROM documents WHERE job_id = %(job)s AND parent_id IS NULL"


def find(tx: Transaction, job_id: int, key: str) -> list[DocumentRow]:
    """The document with this key, or else those in the folder or package of that name."""
    ids = tx.column(f"{_FILES} AND key = %(key)s", job=job_id, key=key) or tx.column(
        # "0" is the character after "/".
        f"{_FILES} AND key > %(key)s || '/' AND key < %(key)s || '0'",
        job=job_id,
        key=key,
    )
    return sorted(documents.load(tx, ids).values(), key=lambda document: document.key)


def copies(tx: Transaction, job_id: int, hashes: Sequence[str]) -> list[DocumentRow]:
    """The documents that have these bytes, and have a result or are about to get one."""
    sql = f"""
        {_FILES} AND content_hash = ANY(%(hashes)s::text[])
        AND (published IS NOT NULL OR state IN ('working', 'ready'))
    """
    return list(documents.load(tx, tx.column(sql, job=job_id, hashes=list(hashes))).values())


def begin(tx: Transaction, job_id: int, document: DocumentRow, made: list[Amendment]) -> None:
    """Store the amendments, take the document from any worker, and delete its text.

    It waits to be published as skipped, so a run removes its files if `finish` never comes.
    """
    amendments.store(tx, job_id, made)
    parts = tx.column("SELECT id FROM documents WHERE parent_id = %(id)s", id=document.id)
    ids = list(documents.lock(tx, [document.id, *parts]))
    for table in ("units", "attempts"):
        tx.run(f"DELETE FROM {table} WHERE document_id = ANY(%(ids)s::bigint[])", ids=ids)
    earlier.drop(tx, ids)
    tx.run("DELETE FROM documents WHERE parent_id = %(id)s", id=document.id)
    planning.replace_faults(tx, {document.id: withdrawn(document.key)})
    tx.run(
        """
        UPDATE documents
        SET state = 'ready', settled = NULL, content_hash = NULL, redo = false, backfill_id = NULL,
            records = 1, failed_records = 0, dismissed = false, claim = NULL, worker_id = NULL,
            fence = fence + 1
        WHERE id = %(id)s
        """,
        id=document.id,
    )


def finish(tx: Transaction, job_id: int, document: DocumentRow, lines: list[Json]) -> None:
    """Record that the document's files are gone."""
    changes.add(tx, job_id, lines)
    tx.run(
        """
        UPDATE documents
        SET state = 'skipped', published = NULL, recipe = NULL, claim = NULL, worker_id = NULL
        WHERE id = %(id)s
        """,
        id=document.id,
    )


def keep_out(tx: Transaction, job_id: int, plans: Sequence[Plan]) -> list[Plan]:
    """Turn the plans of withdrawn works, and of new copies of them, into skips."""
    hashes = [plan.content_hash for plan in plans if plan.content_hash]
    found = amendments.withdrawals(tx, job_id, [plan.document.key for plan in plans], hashes)
    keys = {withdrawal.key for withdrawal in found}
    originals = {withdrawal.content: withdrawal.key for withdrawal in found if withdrawal.content}

    def checked(plan: Plan) -> Plan:
        document, published = plan.document, plan.adopted or plan.document.published
        is_new = not published or published["content_hash"] != plan.content_hash
        original = originals.get(plan.content_hash or "") if is_new else None
        key = document.key if document.key in keys else original
        return Plan(document, None, error=withdrawn(key)) if key else plan

    return [checked(plan) for plan in plans]


def undo(tx: Transaction, job_id: int, undone: Sequence[Amendment]) -> None:
    """Store undone withdrawals, and plan every withdrawn work again. `keep_out` skips the rest."""
    amendments.store(tx, job_id, undone)
    sql = "SELECT document_id FROM faults WHERE job_id = %(job)s AND cause = 'withdrawn'"
    documents.plan_again(tx, tx.column(sql, job=job_id))
