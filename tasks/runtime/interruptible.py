"""Waiting for a server before a run has begun, where no step is there to drain."""

import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from pagemill.core.errors import StoppedEarly
from pagemill.runs.signals import StopRequest

T = TypeVar("T")

GRACE_SECONDS = 3
"""Enough for any healthy opening, so that the run can still give its usual account."""


def unless_stopped(work: Callable[[], T], stop: StopRequest, ends: float) -> T:
    """Give up on `work` at a signal, or shortly before the epoch `ends`."""
    result: Future[T] = Future()

    def do() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[do], daemon=True).start()
    began = time.monotonic()
    while not wait([result], timeout=0.05).done:
        reason = stop.reason or (time.time() > ends - 1.5 and "time budget")
        if reason and time.monotonic() > began + GRACE_SECONDS:
            raise StoppedEarly(
                f"Stopped by its {reason} while it waited for a server or for storage. "
                "Run it again to go on."
            )
    return result.result()
