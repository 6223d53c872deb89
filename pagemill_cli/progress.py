"""A run's progress: a live line on a terminal, and plain lines anywhere else."""

import time
from collections import deque
from typing import Self

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from pagemill.runs.summary import duration
from pagemill_cli.terminal import console, say
from tasks.runtime.request import Progress

RATE_SECONDS = 60
FIRST_LINE_SECONDS, LINE_SECONDS = 3, 60


class ProgressDisplay:
    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._samples: deque[tuple[float, int]] = deque()
        self._live = Live(console=console(True), auto_refresh=False, transient=True)
        self._shown_at, self._pause = 0.0, float(FIRST_LINE_SECONDS)

    def __enter__(self) -> Self:
        if console(True).is_terminal:
            self._live.start()
            self._live.update(Text("Starting…", "dim"), refresh=True)
            self._pause = 0.2
        return self

    def __exit__(self, *_: object) -> None:
        if self._live.is_started:
            self._live.stop()

    def show(self, progress: Progress) -> None:
        now, counts = time.monotonic(), progress.counts
        self._sample(now, counts.units_ended)
        self._shown_at = self._shown_at or now
        if now < self._shown_at + self._pause:
            return
        self._shown_at = now
        line = self._line(progress)
        if self._live.is_started:
            row = Table.grid(padding=(0, 1))
            total = counts.units_ended + counts.units_left
            row.add_row(ProgressBar(max(total, 1), counts.units_ended, width=20), Text(line))
            self._live.update(row, refresh=True)
        else:
            self._pause = min(self._pause * 1.5, LINE_SECONDS)
            say(line, stderr=True)

    def _sample(self, now: float, ended: int) -> None:
        samples = self._samples
        # The wait for the first result, such as an engine's start, is no part of the rate.
        if len(samples) == 1 and samples[0][1] == ended:
            samples.clear()
        samples.append((now, ended))
        while samples[0][0] < now - RATE_SECONDS:
            samples.popleft()

    def _line(self, progress: Progress) -> str:
        counts = progress.counts
        unit = "pages and chunks" if counts.pages.ended and counts.chunks.ended else self._unit
        about = "about " if counts.documents.unplanned else ""
        total = counts.units_ended + counts.units_left
        parts = [f"{counts.units_ended:,} of {about}{total:,} {unit}"]
        if failed := counts.pages.failed + counts.chunks.failed:
            parts.append(f"{failed:,} failed")
        (first_at, first), (last_at, last) = self._samples[0], self._samples[-1]
        if last > first and last_at > first_at + 1:
            rate = (last - first) / (last_at - first_at)
            parts += [
                f"{rate:,.{1 if rate > 1 else 2}f}/s",
                f"{duration(counts.units_left / rate)} left",
            ]
        return ", ".join(filter(None, [*parts, progress.activity]))
