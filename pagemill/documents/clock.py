"""How code in a child tells the parent that its time limit should start again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[bool], None]] = []


def listen(listener: Callable[[bool], None]) -> None:
    """The listener is told when a step begins, and whether the limit applies to it."""
    _listeners.append(listener)


def restart(timed: bool = True) -> None:
    """Begin a step. The number of steps in one call must be bounded."""
    for listener in _listeners:
        listener(timed)


@contextmanager
def paused() -> Iterator[None]:
    """For our own slow work, such as loading a model, which is not the file's fault."""
    restart(timed=False)
    try:
        yield
    finally:
        restart()
