"""Counts a reply's errors in a piece of print, allowing for the recogniser's own."""

import math
from functools import cache

from pagemill.documents.check.letters import UNKNOWN
from pagemill.documents.check.witness import Seen

_ALIKE = "fs fl il ij i1 l1 o0 uv"
_ALIKE_IF_WEAK = "fi ft sl si nu nr ce es et rx rt rk kt kd kf bs bv vd bd hb yn yh sz"
"""Pairs that the recogniser confuses however sure it is: in any print, and in such as Fraktur."""
_IN_LIGATURES = "cstlfi"
WEAK = 0.02


def errors(seen: Seen, said: str, weakness: float) -> float:
    """The edit distance from what was seen to its best match in `said`.

    Each edit counts as far as the recogniser was sure, and had not thought of the reply's letter.
    """
    if seen.letters in said:
        return 0.0
    is_weak, alike = weakness > WEAK, _pairs(weakness > WEAK)
    addition = 0.8 * (sum(seen.sure) / len(seen.sure)) ** 8
    added = [addition * (0.3 if is_weak and other in _IN_LIGATURES else 1) for other in said]
    added = [0 if other == UNKNOWN else cost for other, cost in zip(said, added, strict=True)]
    row = [0.0] * (len(said) + 1)
    for place, (letter, chance) in enumerate(zip(seen.letters, seen.sure, strict=True)):
        # A letter at either end may have been cut through.
        weight = 1 if 0 < place < len(seen.letters) - 1 else 0.4
        dropped, choices = 0.8 * weight * chance**3, seen.choices[place]
        above, row = row, [row[0] + dropped]
        for column, other in enumerate(said):
            odds = math.log10(max(1, chance / max(0.001, choices.get(other, 0)))) / 3
            changed = weight * odds**2 * (0.1 if letter + other in alike else other != UNKNOWN)
            costs = above[column] + changed, above[column + 1] + dropped, row[-1] + added[column]
            row.append(min(costs))
    return min(row)


def error_rate(counted: float, weakness: float) -> float:
    """Estimate a reply's share of wrong letters from the share that `errors` counted.

    The weaker the recogniser, the more of its own errors are counted, and the fewer of the reply's.
    """
    return max(0, counted - 0.04 * weakness) * (1 + 25 * min(weakness, 0.08))


@cache
def _pairs(is_weak: bool) -> frozenset[str]:
    pairs = _ALIKE.split() + _ALIKE_IF_WEAK.split() * is_weak
    return frozenset(pair[::step] for pair in pairs for step in (1, -1))
