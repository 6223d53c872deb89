"""Choosing documents to do again."""

from collections.abc import Sequence
from dataclasses import dataclass

from db import documents
from db.connection import Transaction


@dataclass(frozen=True)
class Filter:
    outdated: bool
    modified_from: float
    modified_before: float
    causes: Sequence[str]
    doubtful: bool = False

    @property
    def takes_whole_files(self) -> bool:
        """If not, only the parts that are outdated or failed, or the doubtful pages, are redone."""
        return not (self.outdated or self.causes or self.doubtful)


@dataclass(frozen=True)
class Size:
    documents: int = 0
    pages: int = 0
    chunks: int = 0
    model_units: int = 0
    """Those that a model answered last time."""


_WANTED = """
    d.state IN ('done', 'partial', 'failed') AND d.aside IS NULL
    AND (NOT %(outdated)s OR d.state <> 'failed' AND NOT d.spooled
         AND d.recipe <> (SELECT recipe FROM jobs WHERE id = %(job)s))
    AND (cardinality(%(causes)s::text[]) = 0 OR d.id IN (
        SELECT document_id FROM failures
        WHERE job_id = %(job)s AND cause = ANY(%(causes)s::text[])))
    AND (NOT %(doubtful)s OR EXISTS (
        SELECT FROM units WHERE job_id = %(job)s AND document_id = d.id AND state = 'done'
          AND doubts IS NOT NULL))
"""


def candidates(
    tx: Transaction, job_id: int, wanted: Filter, after: int, through: int
) -> list[tuple[int, str]]:
    """The id and key of each file that has something to redo, for a range of its rows' ids."""
    rows = tx.run(
        f"""
        SELECT DISTINCT file.id, file.key
        FROM documents d JOIN documents file ON file.id = coalesce(d.parent_id, d.id)
        WHERE d.id > %(after)s AND d.id <= %(through)s AND d.job_id = %(job)s AND {_WANTED}
          AND file.modified >= %(start)s AND file.modified < %(end)s
        """,
        job=job_id,
        after=after,
        through=through,
        outdated=wanted.outdated,
        causes=list(wanted.causes),
        doubtful=wanted.doubtful,
        start=wanted.modified_from,
        end=wanted.modified_before,
    )
    return [(row.id, row.key) for row in rows]


def _rows_of(tx: Transaction, job_id: int, wanted: Filter, file_ids: list[int]) -> list[int]:
    return tx.column(
        f"""
        SELECT id FROM documents d
        WHERE (id = ANY(%(ids)s::bigint[]) OR parent_id = ANY(%(ids)s::bigint[])) AND {_WANTED}
        """,
        job=job_id,
        ids=file_ids,
        outdated=wanted.outdated,
        causes=list(wanted.causes),
        doubtful=wanted.doubtful,
    )


def size(tx: Transaction, job_id: int, wanted: Filter, file_ids: list[int]) -> Size:
    row = tx.run(
        """
        SELECT (SELECT coalesce(sum(records), 0) FROM documents WHERE id = ANY(%(ids)s::bigint[])),
               count(*) FILTER (WHERE kind = 'page'), count(*) FILTER (WHERE kind = 'chunk'),
               count(*) FILTER (WHERE kind = 'chunk' OR method = 'model' OR state = 'failed')
        FROM units WHERE document_id = ANY(%(ids)s::bigint[]) AND state IN ('done', 'failed')
          AND (NOT %(doubtful)s OR (document_id, number) IN (
              SELECT document_id, number FROM units
              WHERE document_id = ANY(%(ids)s::bigint[]) AND state = 'done' AND doubts IS NOT NULL))
        """,
        ids=_rows_of(tx, job_id, wanted, file_ids),
        doubtful=wanted.doubtful,
    ).one()
    return Size(*map(int, row))


def unfinished(tx: Transaction, job_id: int, selection: str) -> int | None:
    """The backfill to resume. One whose documents a later run has finished is over."""
    found: int | None = tx.value(
        """
        SELECT max(id) FROM backfills b
        WHERE job_id = %(job)s AND selection = %(selection)s AND finished_at IS NULL AND (
            NOT EXISTS (
                SELECT FROM runs WHERE job_id = %(job)s AND purpose IN ('run', 'worker')
                  AND coalesce(ended_at, started_at) > b.created_at)
            OR EXISTS (
                SELECT FROM documents WHERE backfill_id = b.id AND aside IS NULL
                  AND state IN ('new', 'working', 'ready')))
        """,
        job=job_id,
        selection=selection,
    )
    return found


def start(
    tx: Transaction,
    job_id: int,
    selection: str,
    wanted: Filter,
    file_ids: list[int],
    rewritten: Sequence[int] = (),
) -> bool:
    """Mark the chosen documents, in one transaction so that a resumed backfill need not choose.

    The `rewritten` files and parts keep their units, and are only published again.
    False if the same backfill is already under way.
    """
    tx.lock(f"backfill {job_id}")
    if unfinished(tx, job_id, selection):
        return False
    backfill_id = tx.value(
        """
        INSERT INTO backfills (job_id, selection, only_doubtful)
        VALUES (%(job)s, %(selection)s, %(doubtful)s) RETURNING id
        """,
        job=job_id,
        selection=selection,
        doubtful=wanted.doubtful,
    )
    ids = _rows_of(tx, job_id, wanted, file_ids)
    documents.plan_again(tx, [*ids, *rewritten], documents.BACKFILL_PRIORITY)
    tx.run(
        """
        UPDATE documents
        SET redo = true, backfill_id = %(backfill)s,
            reuse_floor = CASE WHEN %(afresh)s THEN (SELECT coalesce(max(id), 0) FROM units)
                               ELSE 0 END
        WHERE id = ANY(%(ids)s::bigint[])
        """,
        ids=ids,
        backfill=backfill_id,
        afresh=wanted.takes_whole_files or wanted.doubtful,
    )
    tx.run(
        "UPDATE documents SET backfill_id = %(backfill)s WHERE id = ANY(%(ids)s::bigint[])",
        ids=list(rewritten),
        backfill=backfill_id,
    )
    return True


def parts_named(tx: Transaction, file_id: int, keys: Sequence[str]) -> list[int]:
    return tx.column(
        "SELECT id FROM documents WHERE parent_id = %(id)s AND key = ANY(%(keys)s::text[])",
        id=file_id,
        keys=list(keys),
    )


def finish(tx: Transaction, job_id: int, selection: str) -> tuple[int, int]:
    """End the backfill. Returns how many of its files have failures, and how many are missing."""
    row = tx.run(
        """
        WITH ended AS (
            UPDATE backfills SET finished_at = now()
            WHERE job_id = %(job)s AND selection = %(selection)s AND finished_at IS NULL
            RETURNING id)
        SELECT count(DISTINCT coalesce(parent_id, id)) FILTER (WHERE aside IS NULL) AS failed,
               count(DISTINCT coalesce(parent_id, id)) FILTER (WHERE aside = 'missing') AS missing
        FROM documents WHERE backfill_id = (SELECT max(id) FROM ended)
          AND state NOT IN ('skipped', 'obsolete')
        """,
        job=job_id,
        selection=selection,
    ).one()
    return row.failed, row.missing
