"""SIGTERM, SIGHUP and Ctrl-C ask a run to drain. A second Ctrl-C leaves at once."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

_ECHO_SECONDS = 0.05
"""A launcher such as `uv run` may pass on the signal that the terminal has already sent."""


def stop_signals() -> list[signal.Signals]:
    """The signals that ask for a drain. Under `nohup`, SIGHUP is ignored and stays so."""
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hangup]


class StopRequest:
    def __init__(self) -> None:
        self.reason: str | None = None
        self.at = float("inf")

    def make(self, reason: str) -> None:
        if self.reason is None:
            self.reason, self.at = reason, time.monotonic()

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Only the main thread can listen. In any other, this does nothing."""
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
        self.make("signal")
