"""One request's stay in one server."""

import asyncio
import time

from pagemill.engines.client.stream import Stream


class Flight:
    __slots__ = ("heard", "interruption", "sent", "started", "stream", "timeout")

    def __init__(self) -> None:
        self.sent = self.heard = time.monotonic()
        self.started: float | None = None
        """When its first token came."""
        self.stream = Stream()
        self.timeout: asyncio.Timeout | None = None
        self.interruption: Exception | None = None

    def interrupt(self, reason: Exception) -> None:
        """Close its connection, and raise `reason` where its reply is awaited."""
        if self.timeout and not self.interruption:
            self.interruption = reason
            self.timeout.reschedule(0)
