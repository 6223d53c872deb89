"""A run and its job in words."""

import shlex
from collections.abc import Mapping

from pagemill.runs.counts import Counts, UnitCounts
from pagemill.runs.outcome import Outcome
from pagemill.runs.stopping import StopReason

SMALLEST_AMOUNT = 0.0001


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, hours = round(seconds / 60), seconds / 3600
    if minutes < 60:
        return f"{minutes} min"
    return f"{minutes // 60} h {minutes % 60:02d} min" if hours < 48 else f"{hours / 24:.1f} days"


def plural(count: int, noun: str) -> str:
    return noun if count == 1 else f"{noun}s"


def counted(count: int, noun: str) -> str:
    """`1 page`, `2,000 pages`."""
    return f"{count:,} {plural(count, noun)}"


def amount(value: float) -> str:
    """Hours or money, with enough digits that a small amount does not look like none."""
    if 0 < value < 0.1:
        return f"{value:.4f}" if value >= SMALLEST_AMOUNT else f"under {SMALLEST_AMOUNT}"
    return f"{value:,.2f}"


def tally(counts: Mapping[str, int]) -> str:
    """`3 done, 1 failed`, leaving out what is zero."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def count_lines(counts: Counts) -> dict[str, str]:
    documents = counts.documents
    among_done = {"partial": documents.partial, "outdated": documents.outdated}
    done = f"done ({tally(among_done)})" if any(among_done.values()) else "done"
    others = ("failed", "pending", "skipped", "missing", "dismissed")
    lines = {
        "Documents": tally({done: documents.done} | {n: getattr(documents, n) for n in others})
    }
    for name, units in (("Pages", counts.pages), ("Chunks", counts.chunks)):
        if units.ended or units.pending:
            lines[name] = _unit_line(units)
    return lines


def _unit_line(units: UnitCounts) -> str:
    doubtful = f"; {units.doubtful:,} doubtful" if units.doubtful else ""
    done = {f"done ({tally(units.by_method)}{doubtful})": units.done}
    return tally(done | {name: getattr(units, name) for name in ("failed", "pending", "dismissed")})


def verdict(outcome: Outcome) -> str:
    if outcome.found_nothing:
        return "Found nothing that matches, and redid nothing"
    if outcome.ending == "stopped" and outcome.stopped_by is StopReason.CHOICE_DONE:
        return "Done with what it chose, but the job has other work left"
    if outcome.ending == "stopped" and outcome.stopped_by is StopReason.SIGNAL:
        return "Interrupted, with work left"
    if outcome.ending == "stopped" and outcome.stopped_by is StopReason.PAUSE:
        return "Paused in Prefect, with work left"
    if outcome.ending == "stopped":
        return f"Stopped by its {outcome.stopped_by}, with work left"
    return outcome.ending.capitalize()


def headline(outcome: Outcome) -> str:
    counts = "; ".join(f"{k.lower()}: {v}" for k, v in count_lines(outcome.counts).items())
    return f"{verdict(outcome)} after {duration(outcome.seconds)}. The job's {counts}."


def command(name: str, destination: str, *flags: str) -> str:
    """A command line that can be pasted as it is."""
    return shlex.join(["pagemill", name, destination, *flags])
