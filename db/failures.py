"""Failures: listing them, giving them fresh attempts, and accepting them."""

from collections.abc import Sequence
from typing import Any

from db import documents
from db.connection import Transaction
from pagemill.core import jsontext
from pagemill.runs.outcome import FailureGroup
from pagemill.settings.choices import FailureChoice
from pagemill.source.globs import matcher

_CAUSE = "(cardinality(%(causes)s::text[]) = 0 OR cause = ANY(%(causes)s::text[]))"
_COLUMNS = "key, part, kind, number, index, cause, message, attempts, dismissed, spec"


def _with_record_id(failure: dict[str, Any]) -> dict[str, Any]:
    """Replace a failure's spec, which may hold text, with its record's id."""
    spec = jsontext.loads(failure.pop("spec") or "null") or {}
    return failure | {"id": spec.get("id")}


def _chosen(
    tx: Transaction, job_id: int, choice: FailureChoice, skipped: bool = False
) -> list[int]:
    rows = tx.run(
        f"""
        SELECT DISTINCT document_id, key FROM failures
        WHERE job_id = %(job)s AND skipped = %(skipped)s AND {_CAUSE} ORDER BY key, document_id
        """,
        job=job_id,
        causes=choice.cause,
        skipped=skipped,
    )
    matches = matcher(choice.key)
    return [row.document_id for row in rows if not choice.key or matches(row.key)]


def groups(
    tx: Transaction, job_id: int, choice: FailureChoice, examples: int, *, skipped: bool = False
) -> list[FailureGroup]:
    """Group the failures by cause, the commonest first. With `skipped`, the skipped files."""
    rows = tx.run(
        f"""
        SELECT cause, count(*) FILTER (WHERE NOT dismissed) AS count,
               count(*) FILTER (WHERE dismissed) AS dismissed,
               json_agg(to_jsonb(f) - 'rank' ORDER BY rank) FILTER (WHERE rank <= %(n)s) AS examples
        FROM (
            SELECT {_COLUMNS}, row_number() OVER (
                PARTITION BY cause ORDER BY dismissed, key, part, number, index) AS rank
            FROM failures
            WHERE job_id = %(job)s AND skipped = %(skipped)s AND {_CAUSE}
              AND (%(every)s OR document_id IN (SELECT unnest(%(ids)s::bigint[])))
        ) f GROUP BY cause ORDER BY count DESC, cause
        """,
        job=job_id,
        n=examples,
        skipped=skipped,
        causes=choice.cause,
        every=not choice.key,
        ids=_chosen(tx, job_id, choice, skipped) if choice.key else [],
    )
    return [
        FailureGroup(
            row.cause, row.count, row.dismissed, [_with_record_id(e) for e in row.examples or []]
        )
        for row in rows
    ]


def failed_documents(tx: Transaction, job_id: int, causes: Sequence[str] = ()) -> list[int]:
    return _chosen(tx, job_id, FailureChoice(cause=list(causes)))


def listing(tx: Transaction, document_ids: Sequence[int]) -> list[dict[str, Any]]:
    rows = tx.run(
        f"""
        SELECT {_COLUMNS} FROM failures WHERE document_id = ANY(%(ids)s::bigint[])
        ORDER BY key, part, number, index
        """,
        ids=list(document_ids),
    )
    return [_with_record_id(row._asdict()) for row in rows]


def retry(tx: Transaction, job_id: int, choice: FailureChoice) -> int:
    """Give the chosen failures fresh attempts, and return how many there were.

    Dismissed ones stay as they are, unless the choice names a cause or a key.
    """
    where = f"document_id = ANY(%(ids)s::bigint[]) AND {_CAUSE} AND (%(named)s OR NOT dismissed)"
    ids = _chosen(tx, job_id, choice)
    chosen = {"ids": ids, "causes": choice.cause, "named": bool(choice.cause or choice.key)}
    files = tx.column(f"SELECT document_id FROM faults WHERE {where}", **chosen)
    owners = tx.column(
        f"SELECT document_id FROM units WHERE state = 'failed' AND {where}", **chosen
    )
    documents.plan_again(tx, sorted({*files, *owners}), documents.RETRY_PRIORITY)
    tx.run(f"UPDATE faults SET dismissed = false WHERE {where}", **chosen)
    # Planning replaces a pending unit that has no attempts with a new one, at its first stage.
    tx.run(
        f"""
        UPDATE units SET state = 'pending', attempts = 0, dismissed = false, aside = true
        WHERE state = 'failed' AND {where}
        """,
        **chosen,
    )
    return len(files) + len(owners)


def dismiss(tx: Transaction, job_id: int, choice: FailureChoice) -> int:
    """Accept the chosen failures, and return how many there were."""
    ids = _chosen(tx, job_id, choice)
    documents.lock(tx, ids)
    where = f"document_id = ANY(%(ids)s::bigint[]) AND {_CAUSE} AND NOT dismissed"
    dismissed = sum(
        tx.run(f"UPDATE {rows} AND {where}", ids=ids, causes=choice.cause).rowcount
        for rows in (
            "units SET dismissed = true WHERE state = 'failed'",
            "faults SET dismissed = true WHERE true",
        )
    )
    documents.note_dismissals(tx, ids)
    return dismissed


def reopen_refused_files(tx: Transaction, job_id: int) -> None:
    """Plan again the files that could not be opened, since new settings may open them."""
    refused = tx.column(
        """
        SELECT document_id FROM failures
        WHERE job_id = %(job)s AND kind = 'document' AND NOT dismissed AND NOT skipped
        """,
        job=job_id,
    )
    documents.plan_again(tx, refused)


def grant_attempts(tx: Transaction, job_id: int, old_limit: int, new_limit: int) -> None:
    """Reopen the units that used up the old limit of attempts, and are below the new one."""
    exhausted = """
        job_id = %(job)s AND state = 'failed' AND NOT dismissed AND NOT aside
        AND attempts >= %(old)s AND attempts < %(new)s
    """
    limits = {"job": job_id, "old": old_limit, "new": new_limit}
    owners = tx.column(f"SELECT DISTINCT document_id FROM units WHERE {exhausted}", **limits)
    documents.plan_again(tx, owners)
    tx.run(
        f"UPDATE units SET state = 'pending', result = NULL, aside = true WHERE {exhausted}",
        **limits,
    )
