"""Running blocking calls in threads, without paying for a thread switch on each small one."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

from pagemill.core.batches import batched

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_MOST_INLINE = 16_000
_CALLS_IN_A_TRIP = 32

_Call = tuple[Callable[[], Any], asyncio.Future[Any]]


async def compute(characters: int, function: Callable[[*Arguments], T], *args: *Arguments) -> T:
    """Call a function that handles this much text: in a thread, or in place if that is quicker."""
    if characters <= _MOST_INLINE:
        return function(*args)
    return await asyncio.to_thread(function, *args)


class QuickCalls:
    """Runs brief blocking calls in threads. Those that are made together share a trip."""

    def __init__(self, threads: Executor) -> None:
        self._threads = threads
        self._waiting: list[_Call] = []

    def call(self, function: Callable[[*Arguments], T], *args: *Arguments) -> asyncio.Future[T]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._send)
        self._waiting.append((partial(function, *args), done := loop.create_future()))
        return done

    def _send(self) -> None:
        waiting, self._waiting = self._waiting, []
        for calls in batched(waiting, _CALLS_IN_A_TRIP):
            try:
                trip = asyncio.wrap_future(self._threads.submit(_make, calls))
            except RuntimeError:  # The run has ended, and its threads with it.
                (trip := asyncio.Future()).cancel()
            trip.add_done_callback(partial(_answer, calls))


def _make(calls: list[_Call]) -> list[tuple[Any, Exception | None]]:
    outcomes: list[tuple[Any, Exception | None]] = []
    for function, _ in calls:
        try:
            outcomes.append((function(), None))
        except Exception as error:
            outcomes.append((None, error))
    return outcomes


def _answer(calls: list[_Call], trip: asyncio.Future[list[tuple[Any, Exception | None]]]) -> None:
    for place, (_, done) in enumerate(calls):
        if trip.cancelled() or done.cancelled():
            done.cancel()
        elif error := trip.result()[place][1]:
            done.set_exception(error)
        else:
            done.set_result(trip.result()[place][0])
