"""Choosing the units to publish, so that a new failure never replaces an earlier success."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pagemill.kinds.base import Finished


@dataclass(frozen=True)
class StoredUnit(Finished):
    """A finished unit as the ledger has it."""

    identity: str = ""
    """Equal for units of the same content."""


def best_units(
    units: Sequence[StoredUnit], earlier: Sequence[StoredUnit], *, same_source: bool
) -> list[StoredUnit]:
    """Return the new units, with earlier successes in place of their failures.

    A failed unit takes the earlier result of the same content. Where a page or a record is now
    cut into other chunks and one of them failed, it keeps all of its earlier units.
    """
    done = {unit.identity: unit for unit in earlier if not unit.error}
    before = _by_number(earlier)
    best = []
    for number, group in _by_number(units).items():
        failure = next((unit for unit in group if unit.error), None)
        chosen = []
        for unit in group:
            if not (unit.error and (old := done.get(unit.identity))):
                chosen.append(unit)
                continue
            chosen.append(replace(old, number=number, index=unit.index, spec=unit.spec))
            if unit.kind == "page" and len(group) == 1:
                chosen += [replace(chunk, number=number) for chunk in before[old.number][1:]]
        if failure and same_source and _loses_a_success(chosen, before[number]):
            chosen = [
                replace(old, error=failure.error, recipe=failure.recipe) if old.error else old
                for old in before[number]
            ]
        best += chosen
    return best


def _by_number(units: Sequence[StoredUnit]) -> defaultdict[int, list[StoredUnit]]:
    groups = defaultdict(list)
    for unit in units:
        groups[unit.number].append(unit)
    return groups


def _loses_a_success(new: Sequence[StoredUnit], old: Sequence[StoredUnit]) -> bool:
    """Whether publishing the new units of a page or record would drop an old success."""
    # Chunks that end elsewhere were cut from another text, such as another field of the record.
    if not old or old[-1].spec.get("end") != new[-1].spec.get("end"):
        return False
    kept = {unit.identity for unit in new if not unit.error}
    return any(not unit.error and unit.identity not in kept for unit in old)
