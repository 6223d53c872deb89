"""Overall error rates, and how far they can be trusted."""

from collections.abc import Iterable
from dataclasses import asdict, astuple

import numpy as np

from pagemill.kinds.base import Json
from pagemill.scoring.distance import Errors

CONFIDENCE = 0.95
_RESAMPLES = 2000
_MOST_GROUPS = 2000


def overall(scored: Iterable[tuple[str, Errors]]) -> Json:
    """All errors over all true text, from the errors of each true text by its name.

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
        draws = (generator.integers(len(groups), size=len(groups)) for _ in range(_RESAMPLES))
        totals = np.array([groups[draw].sum(axis=0) for draw in draws])
        totals = totals[totals[:, 1] > 0]
        tail = (1 - CONFIDENCE) / 2
        intervals = np.quantile(totals[:, ::2] / totals[:, 1::2], [tail, 1 - tail], 0).T.tolist()
    return rates(total) | {"cer_interval": intervals[0], "wer_interval": intervals[1]}


def rates(errors: Errors) -> Json:
    return {"cer": errors.cer, "wer": errors.wer, **asdict(errors)}


def change(pairs: list[tuple[str, Errors, Errors]]) -> Json:
    """From the first reading of each text to the second. Below zero is better."""
    differences = [(name, second.minus(first)) for name, first, second in pairs]
    signs = [np.sign(errors.character_errors) for _, errors in differences]
    counts = {"better": signs.count(-1), "worse": signs.count(1), "same": signs.count(0)}
    kept = ("cer", "cer_interval", "wer", "wer_interval")
    return {name: value for name, value in overall(differences).items() if name in kept} | counts
