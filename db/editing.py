"""What an edit changes in the ledger: the results that hold its page, and that page's doubts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from db import amendments, changes, documents
from db.connection import Transaction, recordset
from db.documents import DocumentRow
from pagemill.core import jsontext
from pagemill.core.types import Json
from pagemill.destination.amendments import Amendment
from pagemill.destination.sidecar import Published
from pagemill.destination.sidecar_format import PageEntry, doubts_of


@dataclass(frozen=True)
class Reopened:
    """A document that the next run will publish again, unless `finish` comes first."""

    document: DocumentRow
    state: str
    """The state that it had."""
    settled: str | None


def pages(tx: Transaction, document_id: int) -> dict[int, str]:
    """The identity of each of a document's pages, by number."""
    rows = tx.run(
        """
        SELECT number, identity FROM units
        WHERE document_id = %(id)s AND kind = 'page' AND state <> 'retired'
        """,
        id=document_id,
    )
    return {row.number: row.identity.hex for row in rows}


def begin(tx: Transaction, job_id: int, document_id: int, edit: Amendment) -> list[Reopened]:
    """Store an edit of this document, and reopen it and the others that have the same page."""
    amendments.store(tx, job_id, [edit])
    # The state is spelled out in three cases, since each matches a different partial index.
    twins = tx.column(
        """
        SELECT document_id FROM units WHERE job_id = %(job)s AND identity = %(page)s::uuid
          AND (state = 'done' AND result IS NOT NULL OR state = 'done' AND result IS NULL
               OR state = 'failed')
        """,
        job=job_id,
        page=edit.id,
    )
    ids = list(documents.lock(tx, {document_id, *twins}))
    before: dict[int, Any] = {
        row.id: row
        for row in tx.run("SELECT id, state, settled FROM documents WHERE id = ANY(%(i)s)", i=ids)
    }
    # A publisher at work may have read the edits already, so it loses its claim.
    tx.run(
        """
        UPDATE documents
        SET fence = fence + 1, settled = NULL,
            state = CASE WHEN state IN ('done', 'partial', 'failed') THEN 'ready' ELSE state END,
            claim = CASE WHEN state <> 'ready' THEN claim END,
            worker_id = CASE WHEN state <> 'ready' THEN worker_id END
        WHERE id = ANY(%(ids)s::bigint[])
        """,
        ids=ids,
    )
    loaded = documents.load(tx, ids)
    return [Reopened(loaded[id_], before[id_].state, before[id_].settled) for id_ in ids]


def is_latest(tx: Transaction, document: DocumentRow) -> bool:
    """Whether nobody has claimed or reopened the document since `begin`."""
    sql = "SELECT fence = %(fence)s FROM documents WHERE id = %(id)s"
    return tx.exists(sql, id=document.id, fence=document.fence)


def note_doubts(tx: Transaction, document_id: int, pages: Sequence[PageEntry]) -> None:
    """Give these pages the doubts that they are published with, as an edit clears them."""
    tx.run(
        """
        UPDATE units u SET confidence = r.confidence, doubts = nullif(r.doubts, '[]')
        FROM json_to_recordset(%(rows)s) AS r(number integer, confidence real, doubts text)
        WHERE u.document_id = %(id)s AND u.kind = 'page' AND u.state = 'done'
          AND u.number = r.number
        """,
        id=document_id,
        rows=recordset(
            {
                "number": page["number"],
                "confidence": page.get("confidence"),
                "doubts": jsontext.dumps(doubts_of(page)),
            }
            for page in pages
        ),
    )


def finish(
    tx: Transaction, job_id: int, reopened: Reopened, published: Published, lines: list[Json]
) -> None:
    """Record the rewritten result. A document that was finished is so again."""
    changes.add(tx, job_id, lines)
    tx.run(
        """
        UPDATE documents
        SET published = %(published)s,
            settled = CASE WHEN state = 'ready' THEN %(settled)s ELSE settled END,
            state = CASE WHEN state = 'ready' AND %(state)s IN ('done', 'partial', 'failed')
                         THEN %(state)s ELSE state END
        WHERE id = %(id)s AND fence = %(fence)s
        """,
        id=reopened.document.id,
        fence=reopened.document.fence,
        published=jsontext.dumps(published),
        state=reopened.state,
        settled=reopened.settled,
    )
