"""A first-come, first-served wait for something whose supply changes."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class WaitQueue(Generic[T]):
    """`take` gives an item or None. `give_back` gets one whose waiter was cancelled."""

    def __init__(self, take: Callable[[], T | None], give_back: Callable[[T], None]) -> None:
        self._take, self._give_back = take, give_back
        self._waiters: deque[asyncio.Future[T]] = deque()

    def __bool__(self) -> bool:
        """Whether anyone is waiting."""
        while self._waiters and self._waiters[0].done():
            self._waiters.popleft()
        return bool(self._waiters)

    async def wait(self) -> T:
        if not self and (item := self._take()) is not None:
            return item
        turn: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiters.append(turn)
        try:
            return await turn
        except asyncio.CancelledError:
            if turn.done() and not turn.cancelled() and not turn.exception():
                self._give_back(turn.result())
            raise

    def advance(self) -> None:
        """Serve waiters in order, for as long as there are items."""
        while self and (item := self._take()) is not None:
            self._waiters.popleft().set_result(item)

    def fail(self, error: Exception) -> None:
        while self:
            self._waiters.popleft().set_exception(error)
