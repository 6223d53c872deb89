"""How well the confidence and doubts of pages matched their true error rates."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from pagemill.core.types import Json
from pagemill.reports.scoring.matching import Scored

GOOD_CER, BAD_CER = 0.02, 0.04
"""A text is good below the one error rate and bad above the other. Between them it is neither."""
_BANDS = (0.0, 0.8, 0.9, 0.95, 0.98, 1.0)


def calibration(scored: Sequence[Scored]) -> Json | None:
    """Compare each text's confidence with the share of it that is right. None if none has one."""
    texts = [one for one in scored if one.status == "done"]
    judged = [(one.confidence, _right(one)) for one in texts if one.confidence is not None]
    if not judged:
        return None
    good = [one for one in texts if _right(one) > 1 - GOOD_CER]
    bad = [one for one in texts if _right(one) < 1 - BAD_CER]
    bands = [
        {"from": low, "to": high, **_means(band)}
        for low, high in pairwise(_BANDS)
        if (band := [pair for pair in judged if low <= pair[0] < high or pair[0] == high == 1])
    ]
    return {
        **_means(judged),
        "unjudged": len(texts) - len(judged),
        "mean_gap": fmean(abs(confidence - right) for confidence, right in judged),
        "pairs_in_order": _in_order(bad, good),
        "bad": _doubted(bad) | {"cer_above": BAD_CER},
        "good": _doubted(good) | {"cer_below": GOOD_CER},
        "bands": bands,
    }


def _right(one: Scored) -> float:
    """The share that is right, before any correction, since that is the text that was judged."""
    errors = one.before or one.errors
    return max(0.0, 1 - errors.character_errors / max(errors.characters, 1))


def _means(judged: Sequence[tuple[float, float]]) -> Json:
    confidences, rights = zip(*judged, strict=True)
    return {"count": len(judged), "confidence": fmean(confidences), "right": fmean(rights)}


def _doubted(texts: Sequence[Scored]) -> Json:
    return {"count": len(texts), "doubted": sum(one.is_doubtful for one in texts)}


def _in_order(bad: Sequence[Scored], good: Sequence[Scored]) -> float | None:
    """The share of pairs in which the bad text is the less confident. A tie counts as half."""
    low, high = (
        sorted(one.confidence for one in side if one.confidence is not None) for side in (bad, good)
    )
    halves = sum(bisect_left(low, value) + bisect_right(low, value) for value in high)
    return halves / (2 * len(low) * len(high)) if low and high else None
