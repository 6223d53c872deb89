"""Turning a claimed document into units."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from db import documents, earlier, partitions
from db.connection import Transaction, recordset, storable
from db.documents import DocumentRow
from pagemill.core import jsontext
from pagemill.core.errors import Fault, NotADocument
from pagemill.destination.sidecar import Published
from pagemill.kinds.base import Candidate, Finished, UnitPlan

Position = tuple[int, int]
"""A unit's number and index."""


@dataclass(frozen=True)
class Plan:
    document: DocumentRow
    content_hash: str | None
    units: Sequence[UnitPlan] = ()
    error: Fault | None = None
    recovered: Mapping[Position, Finished] = field(default_factory=dict)
    """Units that another ledger has done."""
    adopted: Published | None = None
    """What another ledger has published for this document."""
    state: str | None = None
    """The document's final state, if its published result needs no change."""

    @property
    def has_failed(self) -> bool:
        return self.error is not None and not isinstance(self.error, NotADocument)


def identity(unit: UnitPlan) -> str:
    return hashlib.blake2b(unit.identity.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def commit(tx: Transaction, stages: Sequence[str], plans: Sequence[Plan]) -> set[int]:
    """Store the plans whose claims still hold, and return their documents' ids."""
    held = documents.lock_held(tx, [plan.document for plan in plans])
    plans = [plan for plan in plans if plan.document.id in held]
    unchanged = {plan.document.id for plan in plans if plan.state and not plan.adopted}
    changed = [plan for plan in plans if plan.document.id not in unchanged]
    doubted = _doubted_replies(tx, [plan.document.id for plan in changed if plan.document.redo])
    kept = _clear_old_units(tx, changed, stages)
    earlier.drop(tx, [plan.document.id for plan in changed if plan.state])
    _insert_units(tx, (row for plan in changed for row in _unit_rows(plan, kept)))
    _offer_doubted_replies(tx, doubted)
    replace_faults(tx, {plan.document.id: plan.error for plan in changed})
    tx.run(
        """
        UPDATE units u
        SET aside = false, priority = (SELECT priority FROM documents WHERE id = u.document_id)
        WHERE document_id = ANY(%(ids)s::bigint[]) AND aside
        """,
        ids=list(held),
    )
    tx.run(
        """
        UPDATE documents d
        SET state = coalesce(r.state, 'working'), settled = r.state, content_hash = r.content_hash,
            published = coalesce(r.published, d.published), recipe = coalesce(r.recipe, d.recipe),
            dismissed = d.dismissed AND r.state IS NOT NULL,
            failed_records = CASE WHEN r.state IS NULL THEN 0 ELSE d.failed_records END,
            redo = d.redo AND r.failed, claim = NULL, worker_id = NULL
        FROM json_to_recordset(%(rows)s)
            AS r(id bigint, state text, content_hash text, published text, recipe text,
                 failed boolean)
        WHERE d.id = r.id AND d.id = ANY(%(ids)s::bigint[])
        """,
        rows=recordset(map(_document_row, plans)),
        ids=list(held),
    )
    documents.advance(tx, held | {p.document.parent_id for p in plans if p.document.parent_id})
    return held


def _document_row(plan: Plan) -> dict[str, Any]:
    nothing_to_write = isinstance(plan.error, NotADocument) and not plan.document.published
    return {
        "id": plan.document.id,
        "state": "skipped" if nothing_to_write else plan.state,
        "content_hash": plan.content_hash,
        "failed": plan.has_failed,
        "published": jsontext.dumps(plan.adopted) if plan.adopted else None,
        "recipe": plan.adopted["recipe"] if plan.adopted else None,
    }


_ONLY_DOUBTFUL = """
    (SELECT d.redo AND b.only_doubtful FROM documents d JOIN backfills b ON b.id = d.backfill_id
     WHERE d.id = document_id)
"""


def _doubted_replies(tx: Transaction, document_ids: list[int]) -> Sequence[Any]:
    """The replies that `backfill --doubtful` is about to replace."""
    if not document_ids:
        return ()
    rows = tx.run(
        f"""
        SELECT id, document_id, identity::text, method, recipe, result FROM units
        WHERE document_id = ANY(%(ids)s::bigint[]) AND state = 'done' AND doubts IS NOT NULL
          AND method = 'model' AND result IS NOT NULL AND {_ONLY_DOUBTFUL}
        """,
        ids=document_ids,
    )
    return list(rows)


def _offer_doubted_replies(tx: Transaction, rows: Sequence[Any]) -> None:
    """Make each a candidate of its page's new unit, so that only a better reply replaces it."""
    if not rows:
        return
    tx.run(
        """
        WITH offered AS (
            UPDATE units u SET candidates = ARRAY[r.candidate]
            FROM json_to_recordset(%(rows)s)
                AS r(id bigint, document_id bigint, identity uuid, candidate text)
            WHERE (u.document_id, u.identity, u.state) = (r.document_id, r.identity, 'pending')
            RETURNING r.id)
        DELETE FROM units WHERE id = ANY(ARRAY(SELECT id FROM offered))
        """,
        rows=recordset(
            {
                "id": row.id,
                "document_id": row.document_id,
                "identity": row.identity,
                "candidate": Candidate(
                    row.method, jsontext.loads(row.result), row.recipe, "published"
                ).dumps(),
            }
            for row in rows
        ),
    )


def _clear_old_units(
    tx: Transaction, plans: Sequence[Plan], stages: Sequence[str]
) -> set[tuple[int, Position]]:
    """Keep the units that a new plan still has, and retire the rest. Returns the kept positions."""
    old = defaultdict(list)
    for row in tx.run(
        f"""
        SELECT id, document_id, kind, number, index, identity, state,
               stage = ANY(%(stages)s) AS has_stage, candidates IS NOT NULL AS has_candidates,
               CASE WHEN state = 'pending' THEN spec ELSE '{{}}' END AS progress,
               CASE state WHEN 'done' THEN result IS NOT NULL WHEN 'failed' THEN true
                          ELSE attempts > 0 AND stage = ANY(%(stages)s) OR candidates IS NOT NULL
               END AS worth_keeping,
               (doubts IS NULL OR state <> 'done') AND {_ONLY_DOUBTFUL} AS is_spared
        FROM units WHERE document_id = ANY(%(ids)s::bigint[]) AND state <> 'retired'
        ORDER BY number, index
        """,
        ids=[plan.document.id for plan in plans],
        stages=list(stages),
    ):
        old[row.document_id].append(row)
    if not old:
        return set()
    updates: list[dict[str, Any]] = []
    filled, dropped, at_risk = set(), [], []
    for plan in plans:
        rows = old[plan.document.id]
        successes = {row.id for row in rows if row.state == "done"}
        if plan.has_failed and successes:
            # Keep the successes, since the file may be readable again in a later run.
            dropped += [row.id for row in rows if row.state == "pending"]
            at_risk.append(plan.document.id)
            continue
        redo = plan.document.redo
        kept = _match(plan, [r for r in rows if r.worth_keeping and (r.is_spared or not redo)])
        filled |= {(plan.document.id, position) for position in kept}
        updates += kept.values()
        ids = {update["id"] for update in kept.values()}
        dropped += [row.id for row in rows if row.id not in ids]
        if successes - ids:
            at_risk.append(plan.document.id)
    earlier.save(tx, at_risk)
    retire(tx, dropped)
    tx.run(
        """
        UPDATE units u SET number = r.number, index = r.index, spec = coalesce(r.spec, u.spec),
                           stage = coalesce(r.stage, u.stage)
        FROM json_to_recordset(%(rows)s)
            AS r(id bigint, number integer, index integer, spec text, stage text)
        WHERE u.id = r.id AND u.id = ANY(%(ids)s::bigint[])
          AND (u.number, u.index, u.spec, u.stage)
              <> (r.number, r.index, coalesce(r.spec, u.spec), coalesce(r.stage, u.stage))
        """,
        rows=recordset(updates),
        ids=[update["id"] for update in updates],
    )
    return filled


def _match(plan: Plan, rows: Sequence[Any]) -> dict[Position, dict[str, Any]]:
    """The old unit that each of a plan's positions can keep, with its new position and spec.

    A success follows its content to another position, and a page takes its corrected chunks along.
    """
    wanted = {(unit.number, unit.index): (identity(unit), unit) for unit in plan.units}
    chosen, movable = {}, defaultdict(list)
    for row in rows:
        position = (row.number, row.index)
        if position in wanted and wanted[position][0] == row.identity.hex:
            chosen[position] = row
        elif row.state == "done" or row.has_candidates:
            movable[row.identity.hex].append(row)
    for position, (content, _) in wanted.items():
        if position not in chosen and position not in plan.recovered and movable[content]:
            chosen[position] = movable[content].pop()
    # A handoff may have added to a pending unit's spec.
    specs = {
        position: jsontext.dumps(jsontext.loads(row.progress) | wanted[position][1].spec)
        for position, row in chosen.items()
    }
    pages = {row.number: position[0] for position, row in chosen.items() if row.kind == "page"}
    for row in chain.from_iterable(movable.values()):
        follows_page = row.kind == "chunk" and row.has_stage and row.number in pages
        if follows_page and (position := (pages[row.number], row.index)) not in wanted:
            chosen[position] = row
    return {
        position: {
            "id": row.id,
            "number": position[0],
            "index": position[1],
            "spec": specs.get(position),
            # The stage that a reply waits in may have left the job.
            "stage": wanted[position][1].stage
            if row.has_candidates and not row.has_stage
            else None,
        }
        for position, row in chosen.items()
    }


def retire(tx: Transaction, unit_ids: list[int]) -> None:
    """Take units from their document. Successes stay, for others to reuse."""
    tx.run(
        """
        DELETE FROM units
        WHERE id = ANY(%(ids)s::bigint[]) AND (state IN ('pending', 'failed') OR result IS NULL)
        """,
        ids=unit_ids,
    )
    tx.run("UPDATE units SET state = 'retired' WHERE id = ANY(%(ids)s::bigint[])", ids=unit_ids)


def _unit_rows(plan: Plan, kept: set[tuple[int, Position]]) -> Iterable[dict[str, Any]]:
    for unit in plan.units:
        position = (unit.number, unit.index)
        if (plan.document.id, position) in kept:
            continue
        row = _unit_row(plan.document, unit)
        if found := plan.recovered.get(position):
            result = jsontext.dumps(found.result)
            row.update(state="done", method=found.method, recipe=found.recipe, result=result)
        elif plan.state:
            row.update(state="done", method="adopted", recipe="")
        yield row


def _unit_row(document: DocumentRow, unit: UnitPlan) -> dict[str, Any]:
    return {
        "document_id": document.id,
        "kind": unit.kind,
        "stage": unit.stage,
        "number": unit.number,
        "index": unit.index,
        "identity": identity(unit),
        "spec": jsontext.dumps(unit.spec),
        "state": "pending",
    }


def _insert_units(tx: Transaction, rows: Iterable[dict[str, Any]]) -> None:
    tx.run(
        """
        INSERT INTO units (document_id, kind, stage, number, index, identity, spec, state,
                           method, recipe, result, job_id, priority)
        SELECT r.*, d.job_id, d.priority
        FROM json_to_recordset(%(rows)s) AS r(
            document_id bigint, kind text, stage text, number integer, index integer,
            identity uuid, spec text, state text, method text, recipe text, result text),
        LATERAL (SELECT job_id, priority FROM documents WHERE id = r.document_id LIMIT 1) d
        """,
        rows=recordset(rows),
    )


def replace_faults(tx: Transaction, errors: Mapping[int, Fault | None]) -> None:
    tx.run("DELETE FROM faults WHERE document_id = ANY(%(ids)s::bigint[])", ids=list(errors))
    add_faults(tx, [(id_, None, error) for id_, error in errors.items() if error])


def add_faults(tx: Transaction, faults: Sequence[tuple[int, int | None, Fault]]) -> None:
    """Each is a document's id, a line's number or None for the whole file, and what is wrong."""
    if faults:
        tx.run(
            """
            INSERT INTO faults (job_id, document_id, line, cause, message, skipped)
            SELECT d.job_id, r.*
            FROM json_to_recordset(%(rows)s)
                AS r(id bigint, line bigint, cause text, message text, skipped boolean)
            JOIN documents d USING (id)
            """,
            rows=recordset(
                {
                    "id": id_,
                    "line": line,
                    "cause": error.cause,
                    "message": storable(error.message),
                    "skipped": isinstance(error, NotADocument),
                }
                for id_, line, error in faults
            ),
        )


def extend(tx: Transaction, document: DocumentRow, units: Sequence[UnitPlan]) -> bool:
    """Give a document that was about to be published more units. False if it has them all."""
    if not documents.lock_held(tx, [document]):
        return True
    old = {
        (row.number, row.index): row
        for row in tx.run(
            """
            SELECT id, number, index, identity FROM units
            WHERE document_id = %(id)s AND state <> 'retired'
            """,
            id=document.id,
        )
    }
    have = {(*position, row.identity.hex) for position, row in old.items()}
    new = [unit for unit in units if (unit.number, unit.index, identity(unit)) not in have]
    if not new:
        return False
    if replaced := [old[u.number, u.index].id for u in new if (u.number, u.index) in old]:
        earlier.save(tx, [document.id])
        retire(tx, replaced)
    _insert_units(tx, (_unit_row(document, unit) for unit in new))
    tx.run(
        "UPDATE documents SET state = 'working', claim = NULL, worker_id = NULL WHERE id = %(id)s",
        id=document.id,
    )
    return True


def priority_needed(
    tx: Transaction, scope: documents.ClaimScope, stage: str, lookahead: int
) -> int:
    """The lowest priority worth planning now, so that about `lookahead` units are waiting."""
    last = tx.value(
        f"""
        SELECT priority FROM units
        WHERE job_id = %(job)s AND stage = %(stage)s AND {partitions.FREE}
          AND priority BETWEEN %(best)s AND %(worst)s
        ORDER BY priority, id OFFSET %(lookahead)s LIMIT 1
        """,
        **scope.priorities,
        job=scope.job_id,
        stage=stage,
        lookahead=lookahead,
    )
    return documents.ANY_PRIORITY if last is None else int(last) - 1
