"""Lets code in a child process restart or pause the time limit that its parent enforces."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[bool], None]] = []


def listen(listener: Callable[[bool], None]) -> None:
    """Register a listener that is told when a step begins, and whether the limit applies to it."""
    _listeners.append(listener)


def restart(timed: bool = True) -> None:
    """Begin a step. The number of steps in one call must be bounded."""
    for listener in _listeners:
        listener(timed)


@contextmanager
def paused() -> Iterator[None]:
    """Lift the limit for slow work that is not the file's fault, such as loading a model."""
    restart(timed=False)
    try:
        yield
    finally:
        restart()
