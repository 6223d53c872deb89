"""Hiding a store's latency without holding much."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_AHEAD = 8


def ahead(function: Callable[[T], R], values: Iterable[T]) -> Iterator[tuple[T, Future[R]]]:
    """Each value and its call, in order. Only a few calls run ahead of the consumer."""
    started: deque[tuple[T, Future[R]]] = deque()
    pool = ThreadPoolExecutor(_AHEAD)
    try:
        for value in values:
            started.append((value, pool.submit(function, value)))
            if len(started) >= _AHEAD:
                yield started.popleft()
        yield from started
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
