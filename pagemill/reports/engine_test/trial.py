"""Tests one stage's model: a few samples for its text, then many for its speed."""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from statistics import fmean

from rapidfuzz.distance import Prefix

from pagemill.core.errors import EngineCrash, Fault
from pagemill.engines.group import EngineGroup, EngineStats
from pagemill.kinds.base import Stage
from pagemill.kinds.known_pages import known_text
from pagemill.reports.engine_test.bottleneck import find_bottleneck
from pagemill.reports.engine_test.report import MOST_ERRORS, Report
from pagemill.reports.engine_test.samples import Samples
from pagemill.reports.scoring.distance import Errors
from pagemill.runs.summary import counted

logger = logging.getLogger(__name__)

FIRST_SAMPLES = 3
SAMPLES_FOR_EACH_COPY = 300
TRIES = 2
_READING_SECONDS = 0.1
_EXCERPT = 100


@dataclass(frozen=True)
class _Answer:
    expected: str
    text: str | None
    """None if every try failed."""
    errors: Errors


@dataclass
class _Timing:
    """One batch of samples, from the first being started to the last being answered."""

    samples: int = 0
    seconds: float = 0
    tokens: int = 0
    readings: list[EngineStats] = field(default_factory=list)
    loaded_readings: list[EngineStats] = field(default_factory=list)
    """Those taken after the first answer, while enough samples were left to fill the engine."""


class Trial:
    def __init__(self, stage: Stage, engine: EngineGroup, samples: Samples) -> None:
        self._stage, self._engine, self._samples = stage, engine, samples
        self._answers: list[_Answer] = []
        self._bad_replies: list[str] = []

    async def run(self, duration: float, most: int | None) -> Report:
        """Time the engine for `duration` seconds or `most` samples, if its text is right."""
        start_seconds = await self._start_engine()
        restarts_before = self._engine.stats().restarts
        first = range(1, min(FIRST_SAMPLES, most or FIRST_SAMPLES) + 1)
        logger.info("Checking the text of %s", counted(len(first), self._stage.unit_kind))
        timing = await self._send(first, float("inf"))
        stats = self._engine.stats()
        rest = range(first.stop, (most or SAMPLES_FOR_EACH_COPY * stats.copies) + 1)
        # An engine as slow as this, such as one on a CPU, would need far longer to drain.
        if rest and self._error_rate() <= MOST_ERRORS and timing.seconds < duration:
            logger.info("The text is right. Measuring the speed, for up to %g s", duration)
            timing = await self._send(rest, duration)
        return self._report(start_seconds, restarts_before, timing)

    async def _start_engine(self) -> float:
        """Wait for every copy, where a run would begin with the first. Return the seconds."""
        began = time.monotonic()
        while True:
            async with self._engine.session() as model:
                await model.engine()
            stats = self._engine.stats()
            is_settled = stats.copies_ready + len(stats.left_out) == stats.copies
            if is_settled or (self._stage.model and self._stage.model.server):
                return time.monotonic() - began
            await asyncio.sleep(_READING_SECONDS)

    async def _send(self, numbers: range, duration: float) -> _Timing:
        """Keep the engine as full as a run would, then wait for the last answers."""
        await self._samples.prepare(numbers)
        timing, began = _Timing(), time.monotonic()
        unsent = list(reversed(numbers))
        running: set[asyncio.Task[int]] = set()
        next_reading = began
        try:
            while unsent or running:
                limit = self._engine.limit
                while unsent and len(running) < limit + max(self._stage.cpu_slots + 1, limit // 8):
                    running.add(asyncio.create_task(self._ask(unsent.pop())))
                ended, running = await asyncio.wait(
                    running, timeout=_READING_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                timing.samples += len(ended)
                timing.tokens += sum(await asyncio.gather(*ended))
                if (now := time.monotonic()) > began + duration:
                    unsent.clear()
                if now >= next_reading:
                    next_reading = now + _READING_SECONDS
                    timing.readings.append(self._engine.stats())
                    could_be_full = len(unsent) + len(running) > self._engine.limit
                    if could_be_full and timing.samples:
                        timing.loaded_readings.append(timing.readings[-1])
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
        timing.seconds = time.monotonic() - began
        return timing

    async def _ask(self, number: int) -> int:
        """Record one sample's answer, and return how many tokens the model wrote for it."""
        text, cause = None, None
        async with self._engine.session() as model:
            for tries in range(TRIES):
                try:
                    text = await self._samples.answer(number, model, tries, cause)
                    break
                except (Fault, EngineCrash) as error:
                    cause = error.cause if isinstance(error, Fault) else "crash"
                    self._bad_replies.append(str(error))
        expected = known_text(number)
        self._answers.append(_Answer(expected, text, Errors.count(text or "", expected)))
        return model.completion_tokens

    def _error_rate(self) -> float:
        errors = [answer.errors for answer in self._answers]
        return sum(e.character_errors for e in errors) / sum(e.characters for e in errors)

    def _report(self, start_seconds: float, restarts_before: int, timing: _Timing) -> Report:
        stage, stats = self._stage, self._engine.stats()
        assert stage.model
        failed = sum(answer.text is None for answer in self._answers)
        worst = max(self._answers, key=lambda answer: answer.errors.character_errors)
        expected, received = _first_difference(worst.expected, worst.text or "")
        return Report(
            stage=stage.name,
            engine=stats.engine,
            model=stage.model.model,
            profile=stage.recipe.get("profile"),
            unit=stage.unit_kind,
            samples=len(self._answers),
            failed=failed,
            retries=len(self._bad_replies) - failed,
            last_error=self._bad_replies[-1] if self._bad_replies else None,
            cer=self._error_rate(),
            worst_expected=expected,
            worst_received=received,
            start_seconds=start_seconds,
            gpus=stats.gpus,
            copies=stats.copies,
            copies_ready=stats.copies_ready,
            left_out=stats.left_out,
            restarts=stats.restarts - restarts_before,
            per_second=timing.samples / timing.seconds,
            tokens_per_second=timing.tokens / timing.seconds,
            busy=fmean(reading.in_flight > 0 for reading in timing.readings),
            in_flight=fmean(reading.in_flight for reading in timing.readings),
            bottleneck=find_bottleneck(timing.loaded_readings, stage.model.concurrency),
        )


def _first_difference(expected: str, received: str) -> tuple[str, str]:
    """Return an excerpt of each text, from a little before the place where they part."""
    expected, received = " ".join(expected.split()), " ".join(received.split())
    start = max(0, Prefix.similarity(expected, received) - _EXCERPT // 4)
    return expected[start : start + _EXCERPT], received[start : start + _EXCERPT]
