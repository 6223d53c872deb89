"""Whether a run's failures so far prove that its failure rate is over a limit."""

from math import log

FEWEST_FAILURES = 20
"""Failures come in clusters, such as the pages of one file, so a few prove nothing."""
_CHANCE = 1e-5
"""Small, because the question is asked again and again during a run."""


def is_clearly_above(limit: float, failed: int, total: int) -> bool:
    """Whether so many failures are too unlikely at the rate `limit`, by the Chernoff bound."""
    if failed < FEWEST_FAILURES or failed <= limit * total:
        return False
    if not limit:
        return True
    sides = ((failed, limit), (total - failed, 1 - limit))
    surprise = sum(count * log(count / (total * rate)) for count, rate in sides if count)
    return surprise > -log(_CHANCE)
