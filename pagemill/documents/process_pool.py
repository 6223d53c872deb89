"""A queue for a bounded set of children, which start when needed and are replaced when lost."""

import asyncio
import logging
import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from pagemill.core.errors import InputError, OutageError
from pagemill.core.retries import backoff
from pagemill.documents.child import Child, Crash
from pagemill.documents.protocol import Call

logger = logging.getLogger(__name__)


class ProcessPool:
    """Runs each call in one of at most `size` child processes."""

    def __init__(self, size: int, passwords: Sequence[str], niceness: int, patience: float) -> None:
        self._patience = patience
        self._passwords = passwords
        self._niceness = niceness
        self._slots = asyncio.Semaphore(size)
        self._idle: dict[Child, Path] = {}
        """Each idle child, with the file that it read last."""
        self._busy: set[Child] = set()
        self._closed = False
        self._last_warning = ""

    async def call(self, call: Call, timeout: float) -> object:
        """Run a call, or raise `TimeoutError`. If children cannot start, wait and try again."""
        tries, deadline = count(1), None
        while True:
            try:
                return await self._call_once(call, timeout)
            except OutageError as error:
                deadline = deadline or time.monotonic() + self._patience
                if self._closed or (left := deadline - time.monotonic()) <= 0:
                    raise
                if str(error) != self._last_warning:
                    self._last_warning = str(error)
                    logger.warning("%s Waiting for this to pass.", error)
                await asyncio.sleep(min(backoff(next(tries)), left))

    async def _call_once(self, call: Call, timeout: float) -> object:
        async with self._slots:
            try:
                return await self._run(self._idle_child(call.path) or self._start(), call, timeout)
            except Crash as crash:
                # An earlier file or the kernel may be to blame, so a fresh child decides.
                logger.debug("A document process %s; trying a fresh one", crash)
            try:
                return await self._run(self._start(), call, timeout)
            except Crash as crash:
                raise InputError(
                    "reader-crash",
                    f"The process reading it {crash}, twice. Repair the file or save it again.",
                ) from None

    def warm_up(self) -> None:
        """Start a child now if there is none, so that its imports overlap with other work."""
        if not self._idle and not self._busy:
            self._idle[self._start()] = Path()

    async def close(self) -> None:
        self._closed = True
        children = [*self._idle, *self._busy]
        for child in self._busy:
            child.interrupt()
        while self._idle:
            self._idle.popitem()[0].stop()
        for child in children:
            await asyncio.to_thread(child.wait)

    async def _run(self, child: Child, call: Call, timeout: float) -> object:
        self._busy.add(child)
        try:
            return await child.call(call, timeout)
        except Crash:
            self._require_open()
            raise
        finally:
            self._busy.remove(child)
            if child.alive:
                self._idle[child] = call.path

    def _idle_child(self, path: Path) -> Child | None:
        """An idle child, if possible one that has the file open."""
        while self._idle:
            child = max(reversed(self._idle), key=lambda child: self._idle[child] == path)
            del self._idle[child]
            if child.alive:
                return child
            child.stop()
        return None

    def _start(self) -> Child:
        self._require_open()
        try:
            return Child(self._passwords, self._niceness)
        except OSError as error:
            raise OutageError(
                f"Cannot start a document process: {error.strerror}. "
                "Raise the limit on processes or open files, or free some memory."
            ) from error

    def _require_open(self) -> None:
        if self._closed:
            raise OutageError("The document pool was closed before this page was read.")
