"""The rule that a result never gets worse by accident. All publishing goes through it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pagemill.core.errors import Fault, InputError, NotADocument
from pagemill.destination.result import Result
from pagemill.destination.sidecar import Published
from pagemill.kinds.base import Finished

_WORST_FIRST = ("failed", "partial", "done")


@dataclass(frozen=True)
class StoredUnit(Finished):
    """A finished unit as the ledger has it."""

    identity: str = ""
    """Equal for units of the same content."""


def best_units(
    units: Sequence[StoredUnit], earlier: Sequence[StoredUnit], *, same_source: bool
) -> list[StoredUnit]:
    """The units to publish: the new ones, with earlier successes in place of their failures.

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


def stays_despite(error: Fault | None, published: Published | None) -> bool:
    """Whether what is published stays, now that its whole document has failed with this error."""
    is_failure = error is not None and not isinstance(error, NotADocument)
    return is_failure and published is not None and bool(published["files"])


def is_worse(result: Result, content_hash: str | None, published: Published) -> bool:
    """Whether the same source now has a worse status, as when the earlier units are lost."""
    if content_hash != published["content_hash"] or result.status not in _WORST_FIRST:
        return False
    return _WORST_FIRST.index(result.status) < _WORST_FIRST.index(published["status"])


def emptied_file() -> InputError:
    """The failure of a file that has results and no bytes."""
    return InputError(
        "empty",
        "the file now has no bytes, so its results stay; copy it again, or delete it and prune",
    )


def _by_number(units: Sequence[StoredUnit]) -> defaultdict[int, list[StoredUnit]]:
    groups = defaultdict(list)
    for unit in units:
        groups[unit.number].append(unit)
    return groups


def _loses_a_success(new: Sequence[StoredUnit], old: Sequence[StoredUnit]) -> bool:
    # Chunks that end elsewhere were cut from another text, such as another field of the record.
    if not old or old[-1].spec.get("end") != new[-1].spec.get("end"):
        return False
    kept = {unit.identity for unit in new if not unit.error}
    return any(not unit.error and unit.identity not in kept for unit in old)
