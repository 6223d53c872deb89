"""Overall error rates, and how far they can be trusted."""

import math
from collections.abc import Iterable
from dataclasses import asdict, astuple

import numpy as np
from numpy.typing import NDArray

from pagemill.core.types import Json
from pagemill.reports.scoring.distance import Errors

CONFIDENCE = 0.95
_RESAMPLES = 2000
_MOST_GROUPS = 2000


def overall(scored: Iterable[tuple[str, Errors]], floor: float = 0) -> Json:
    """Compute the overall rates and their intervals, from each true text's name and errors.

    The intervals are a bootstrap over true texts, because errors within one are not independent.
    """
    places: dict[str, int] = {}
    sums = np.zeros((_MOST_GROUPS, 4), dtype=np.int64)
    generator = np.random.default_rng(0)
    for name, errors in scored:
        if name not in places:
            # Pooling a great many texts at random bounds the work and barely moves the interval.
            is_room = len(places) < _MOST_GROUPS
            places[name] = len(places) if is_room else int(generator.integers(_MOST_GROUPS))
        sums[places[name]] += astuple(errors)
    groups = sums[: len(places)]
    total = Errors(*map(int, groups.sum(axis=0)))
    intervals: list[list[float] | None] = [None, None]
    if len(groups) > 1 and total.characters:
        intervals = _intervals(groups, generator).clip(min=floor).T.tolist()
    return rates(total) | {"cer_interval": intervals[0], "wer_interval": intervals[1]}


def _intervals(groups: NDArray[np.int64], generator: np.random.Generator) -> NDArray[np.float64]:
    """Bootstrap the intervals' low ends and high ends, for characters and for words."""
    count, total = len(groups), groups.sum(axis=0)
    draws = (generator.integers(count, size=count) for _ in range(_RESAMPLES))
    totals = np.array([groups[draw].sum(axis=0) for draw in draws])
    totals = totals[totals[:, 1] > 0]
    ends = np.quantile(totals[:, ::2] / totals[:, 1::2], [0.025, 0.975], axis=0)
    middle = total[::2] / total[1::2]
    return np.asarray(middle + (ends - middle) * _widening(count))


def _widening(count: int) -> float:
    """The factor that widens an interval, since a bootstrap of few texts gives too narrow a one.

    It approximates the ratio of Student's t to the normal quantile.
    """
    freedom = count - 1
    t_over_z = 1 + 1.21 / freedom + 1.44 / freedom**2 + 1.30 / freedom**3 + 0.81 / freedom**4
    return t_over_z * math.sqrt(count / freedom)


def rates(errors: Errors) -> Json:
    return {"cer": errors.cer, "wer": errors.wer, **asdict(errors)}


def change(pairs: list[tuple[str, Errors, Errors]]) -> Json:
    """Compute how the rates change from each text's first reading to its second. Less is better."""
    differences = [(name, second.minus(first)) for name, first, second in pairs]
    signs = [np.sign(errors.character_errors) for _, errors in differences]
    counts = {"better": signs.count(-1), "worse": signs.count(1), "same": signs.count(0)}
    stats = overall(differences, floor=-math.inf)
    return {name: stats[name] for name in ("cer", "cer_interval", "wer", "wer_interval")} | counts
