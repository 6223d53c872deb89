"""Whether a run's failures so far prove that its failure rate is over a limit."""

from math import sqrt

FEWEST_FAILURES = 20
"""Failures come in clusters, such as the pages of one file, so a few prove nothing."""
_STANDARD_DEVIATIONS = 4
"""More than usual, because the question is asked again and again during a run."""


def is_clearly_above(limit: float, failed: int, total: int) -> bool:
    """A one-sided score test of the hypothesis that each unit fails with probability `limit`."""
    by_chance = total * limit + _STANDARD_DEVIATIONS * sqrt(total * limit * (1 - limit))
    return failed >= FEWEST_FAILURES and failed > by_chance
