"""Running a few slow calls ahead in threads, to hide a store's latency in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_AHEAD = 8


def prefetched(function: Callable[[T], R], values: Iterable[T]) -> Iterator[tuple[T, Future[R]]]:
    """Yield each value with the future of `function(value)`, in order."""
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
