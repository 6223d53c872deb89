"""Doubts: the pages that are done but may be wrong."""

from db.connection import Transaction
from pagemill.core.types import Json

_PAGES = """
    SELECT d.key, u.number AS page, u.method, round(u.confidence::numeric, 4)::float8 AS confidence,
           coalesce(u.doubts, '[]')::json AS doubts
    FROM units u JOIN documents d ON d.id = u.document_id
    WHERE u.job_id = %(job)s AND u.state = 'done' AND NOT u.aside
"""


def groups(tx: Transaction, job_id: int, examples: int) -> list[Json]:
    """Count the doubtful pages by cause, the commonest first, with the least confident of each."""
    rows = tx.run(
        f"""
        SELECT cause, count(*) AS count, coalesce(json_agg(
                   json_build_object('key', key, 'page', page, 'method', method,
                                     'confidence', confidence, 'message', message)
                   ORDER BY rank) FILTER (WHERE rank <= %(examples)s), '[]') AS examples
        FROM (
            SELECT key, page, method, confidence, cause, message, row_number() OVER (
                PARTITION BY cause ORDER BY confidence, key, page) AS rank
            FROM ({_PAGES} AND u.doubts IS NOT NULL) p, LATERAL (
                SELECT DISTINCT ON (cause) cause, message
                FROM json_to_recordset(doubts) AS doubt(cause text, message text)) one_of_each
        ) ranked GROUP BY cause ORDER BY count DESC, cause
        """,
        job=job_id,
        examples=examples,
    )
    return [row._asdict() for row in rows]


def worst(tx: Transaction, job_id: int, limit: int) -> list[Json]:
    """The least confident pages. Doubtful ones that nothing could judge come last."""
    rows = tx.run(
        f"""
        {_PAGES} AND (u.confidence IS NOT NULL OR u.doubts IS NOT NULL)
        ORDER BY u.confidence, d.key, u.number LIMIT %(limit)s
        """,
        job=job_id,
        limit=limit,
    )
    return [row._asdict() for row in rows]
