"""Telling a source that refuses every read from files that may not be read."""

import asyncio
import logging
import time
from typing import TYPE_CHECKING

from db import outages
from pagemill.core.errors import Fault, OutageError, SourceChanged
from pagemill.storage import Entry
from tasks.runtime.wakeups import POLL_SECONDS, wait_out

if TYPE_CHECKING:
    from tasks.runtime.run import Run

logger = logging.getLogger(__name__)

_FILES_WHILE_WAITING = 2
"""Each try reads this many files that were read before, and as many that were not."""
_FEWEST_FILES = 3
"""In a job with fewer files, refusals say nothing about the source as a whole."""


class SourceMonitor:
    def __init__(self, run: "Run") -> None:
        self._run = run
        self._checking = asyncio.Lock()
        self._readable: Entry | None = None
        self._refusals_to_accept = 0
        """How many more count as their files' own, before the source is checked again."""
        self._tried_once: set[str] = set()
        self._outages = 0
        self._error: OutageError | None = None

    async def waited_out(self, entry: Entry, fault: Fault) -> bool:
        """Check a failed read. True if it may have been an outage that has passed, so read again.

        False if the fault is the file's own. Raises `OutageError` if the outage lasts.
        """
        streak, outages_before = self._run.settings.outage_streak, self._outages
        if not streak or fault.cause != "unreadable" or entry.problem:
            return False
        async with self._checking:
            if self._error:
                raise self._error
            if self._outages > outages_before:
                return True
            if not self._refusals_to_accept:
                if await self._refuses_all(streak):
                    await self._wait(fault)
                    return True
                self._refusals_to_accept = streak
            # An outage may have ended just before the check, so each file gets a second try.
            if entry.key not in self._tried_once:
                self._tried_once.add(entry.key)
                return True
            self._tried_once.remove(entry.key)
            self._refusals_to_accept -= 1
            return False

    async def _refuses_all(self, streak: int) -> bool:
        """Whether a sample of `streak` files is refused, or every file of a smaller job."""
        if self._readable and await self._reads_any([self._readable]):
            return False
        while True:
            is_listed = not self._run.discovering
            if len(sample := await self._sample(streak)) >= streak:
                return not await self._reads_any(sample)
            if is_listed:
                return len(sample) >= _FEWEST_FILES and not await self._reads_any(sample)
            await asyncio.sleep(POLL_SECONDS)

    async def _wait(self, fault: Fault) -> None:
        async def is_over() -> bool:
            return await self._reads_any(await self._sample(_FILES_WHILE_WAITING))

        settings = self._run.settings
        symptom = f"{settings.source} refused every file that was tried: {fault}"
        logger.warning("%s. Waiting for this to pass", symptom)
        if not await wait_out(is_over, time.monotonic() + settings.patience):
            self._error = OutageError(f"{symptom}. No file was failed for it; run again.")
            raise self._error
        self._outages += 1

    async def _sample(self, count: int) -> list[Entry]:
        """A file of each document, and where those are few, more images of grouped folders."""
        found = await self._run.ledger(outages.sample_files, self._run.job.id, count)
        each = -(-count // max(len(found), 1))
        entries = (entry for document in found for entry in document.item.files[:each])
        return [entry for entry in entries if entry.size and not entry.problem]

    async def _reads_any(self, entries: list[Entry]) -> bool:
        for entry in entries:
            if await self._run.io(self._reads, entry):
                self._readable = entry
                return True
        return False

    def _reads(self, entry: Entry) -> bool:
        try:
            with self._run.source.open(entry) as stream:
                stream.read(1)
        except (Fault, SourceChanged):
            return False
        return True
