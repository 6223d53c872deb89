"""Bringing the ledger into line with the results that DEST holds."""

from db import documents, planning
from db.connection import Transaction
from db.planning import Plan


def make_room(tx: Transaction, plan: Plan, *, newer: bool) -> bool:
    """Take a document's units out of the places for which DEST has a success.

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
        place = (row.number, row.index)
        if row.is_success and not (newer and (place in plan.recovered or plan.state)):
            has_stayed |= wanted.get(place) == row.identity.hex
        elif place in plan.recovered or plan.state:
            replaced.append(row.id)
    planning.retire(tx, replaced)
    tx.run(
        "UPDATE documents SET failed_records = 0, dismissed = false WHERE id = %(id)s",
        id=plan.document.id,
    )
    return has_stayed
