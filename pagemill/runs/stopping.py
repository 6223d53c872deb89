"""Why a run stops, and how a signal or another thread asks it to.

SIGTERM, SIGHUP and Ctrl-C ask a run to drain: to start nothing new and save what is in flight.
A second Ctrl-C exits at once.
"""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from types import FrameType

_ECHO_SECONDS = 0.05
"""A launcher such as `uv run` may pass on the signal that the terminal has already sent."""


class StopReason(StrEnum):
    """The values are stored in the ledger and shown as `stopped_by`, so they must not change."""

    SIGNAL = "signal"
    CANCELLATION = "cancellation"
    PAUSE = "pause"
    TIME_BUDGET = "time budget"
    TOKEN_BUDGET = "token budget"
    FAILURE_RATE = "failure rate"
    ERROR = "error"
    RECIPE_CHANGED = "change of recipe by another run"
    CHOICE_DONE = "choice of documents"
    """A retry or a backfill has done all that it chose."""

    # Why a fleet's run recalls a worker.
    RUN_ENDED = "run's end"
    REGULAR_RUN = "job's regular run"
    REPLACED = "replacement"
    NO_WORK = "lack of work"


def stop_signals() -> list[signal.Signals]:
    """The signals that ask for a drain. Under `nohup`, SIGHUP is ignored and stays so."""
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hangup]


class StopRequest:
    """Whether a run has been asked from outside to drain: why, and when on the monotonic clock."""

    def __init__(self) -> None:
        self.reason: StopReason | None = None
        self.at = math.inf

    def make(self, reason: StopReason, head_start: float = 0) -> None:
        """Ask for a drain, `head_start` seconds shorter than usual. The first reason stays."""
        self.reason = self.reason or reason
        self.at = min(self.at, time.monotonic() - head_start)

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Make the request when a signal comes. Outside the main thread this does nothing."""
        listening = stop_signals() if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, self._handle) for number in listening}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and time.monotonic() > self.at + _ECHO_SECONDS:
            # The bytes first show the cursor, which the progress display hides.
            with suppress(OSError):
                cursor = b"\x1b[?25h" if os.isatty(2) else b""
                os.write(2, cursor + b"\nLeft at once. Run it again to resume.\n")
            os._exit(4)
        self.make(StopReason.SIGNAL)
