"""Letting a signal or the time limit end a wait that comes before the run loop has started."""

import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from pagemill.core.errors import StoppedEarly
from pagemill.runs.deadlines import Deadlines

T = TypeVar("T")

GRACE_SECONDS = 3
"""Enough for any healthy setup, so that a run which is stopped early still prints its summary."""


def unless_stopped(work: Callable[[], T], deadlines: Deadlines) -> T:
    """Do `work` in a thread, and abandon it at a signal or shortly before the time limit."""
    result: Future[T] = Future()

    def do() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[do], daemon=True).start()
    began = time.monotonic()
    while not wait([result], timeout=0.05).done:
        reason = deadlines.reason_to_abandon_setup()
        if reason and time.monotonic() > began + GRACE_SECONDS:
            raise StoppedEarly(
                f"Stopped by its {reason} while it waited for a server or for storage. "
                "Run it again to go on."
            )
    return result.result()
