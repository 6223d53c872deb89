"""Tells what limits an engine's speed, from readings of its load."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum

from pagemill.engines.group import EngineStats

_FULL = 0.8
"""The share of its limit that must be in flight for an engine to count as kept full."""
_UNSEEN = 0.25
"""The share of requests in flight that may be missing from the engine's own counts."""


class Bottleneck(StrEnum):
    ENGINE = "engine"
    PREPROCESSING = "preprocessing"
    RENDERING = "rendering"
    CONCURRENCY = "concurrency"
    UNKNOWN = "unknown"


ADVICE = {
    Bottleneck.ENGINE: "The model itself, as it should be. Only more or faster GPUs will help.",
    Bottleneck.PREPROCESSING: "The engine's CPU work on each request, before the model sees it. "
    "Give it more cores (6 for each GPU), or try a smaller --image-size.",
    Bottleneck.RENDERING: "pagemill's own CPU work: the engine had room for more requests. "
    "Give this machine more free cores, or try a smaller --image-size.",
    Bottleneck.CONCURRENCY: "--concurrency. Raise it, or leave it out so that it adapts.",
    Bottleneck.UNKNOWN: "Not known, because too little was sent to fill the engine. "
    "Try a longer --duration and more --samples.",
}


def find_bottleneck(readings: Sequence[EngineStats], concurrency: int | None) -> Bottleneck:
    """Return what most readings show. They were taken while there was enough to send."""
    votes = Counter(_shown_by(reading, concurrency) for reading in readings)
    return votes.most_common(1)[0][0] if votes else Bottleneck.UNKNOWN


def _shown_by(load: EngineStats, concurrency: int | None) -> Bottleneck:
    if load.waiting:
        return Bottleneck.ENGINE
    if load.in_flight < _FULL * load.limit:
        return Bottleneck.RENDERING
    if concurrency and load.limit >= concurrency:
        return Bottleneck.CONCURRENCY
    # An engine counts a request as running or waiting only once it has prepared its image.
    if load.running is not None and load.in_flight - load.running > _UNSEEN * load.in_flight:
        return Bottleneck.PREPROCESSING
    return Bottleneck.ENGINE
