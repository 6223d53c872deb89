"""Keeping documents current through a change of recipe that touches none of their units."""

from collections.abc import Mapping

from db.connection import Transaction
from pagemill.core.types import Json
from pagemill.kinds.recipes import Recipe


def carry_over(
    tx: Transaction, job_id: int, earlier_hash: str, earlier: Mapping[str, Json], recipe: Recipe
) -> None:
    """Give the new recipe to each current document whose units all come from unchanged stages.

    So a new version of the CPU's readers does not outdate a scan that a model read.
    """
    unchanged = [
        recipe.hashes[name] for name, body in earlier.items() if body == recipe.bodies.get(name)
    ]
    # A stage that was added or removed may have work in any document.
    if not unchanged or earlier.keys() != recipe.bodies.keys():
        return
    tx.run(
        """
        UPDATE documents d SET recipe = %(new)s
        WHERE job_id = %(job)s AND recipe = %(old)s AND state IN ('done', 'partial')
          AND NOT EXISTS (
            SELECT FROM units
            WHERE document_id = d.id AND state IN ('done', 'failed')
              AND coalesce(recipe, '') <> ALL(%(unchanged)s::text[]))
        """,
        job=job_id,
        old=earlier_hash,
        new=recipe.hash,
        unchanged=unchanged,
    )
