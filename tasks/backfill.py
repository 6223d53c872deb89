"""Backfill: choose documents to do again, and say beforehand what that would cost."""

import asyncio
import logging
import math
import random
from collections import Counter
from dataclasses import asdict, dataclass
from datetime import date, datetime, time, timedelta
from itertools import chain
from zoneinfo import ZoneInfo

from db import backfills, documents, runs
from db.connection import Database
from db.jobs import Job
from pagemill.core.batches import batched
from pagemill.core.errors import OutageError, SettingsError
from pagemill.runs.stats import RunStats
from pagemill.runs.summary import SMALLEST_AMOUNT, amount, counted
from pagemill.settings.choices import BackfillChoice
from pagemill.source.globs import matcher
from tasks.runtime.recovery import damaged_files
from tasks.runtime.run import Run

logger = logging.getLogger(__name__)

_IDS_AT_ONCE = 50_000
_RUNS_OF_HISTORY = 30


@dataclass(frozen=True)
class Estimate:
    files: int
    documents: int
    pages: int
    chunks: int
    gpu_hours: float | None
    """None where the job has no history with a model."""
    cost: float | None

    def lines(self) -> dict[str, str]:
        sizes = {"Documents": self.documents, "Pages": self.pages, "Chunks": self.chunks}
        lines = {name: f"{size:,}" for name, size in sizes.items() if size or name == "Documents"}
        if self.gpu_hours is None:
            return lines | {"GPU hours": "unknown, as no model has run for this job yet"}
        cost = "unknown without an hourly price" if self.cost is None else _about(self.cost)
        return lines | {"GPU hours": _about(self.gpu_hours), "Cost": cost}


def _about(value: float) -> str:
    return amount(value) if 0 < value < SMALLEST_AMOUNT else f"about {amount(value)}"


def check(choice: BackfillChoice) -> None:
    if choice == BackfillChoice():
        raise SettingsError(
            "Say what to backfill, such as --outdated, --since DAY or --include GLOB. "
            "--everything redoes the whole job."
        )


def _filter(job: Job, choice: BackfillChoice) -> backfills.Filter:
    def midnight(day: str, later: int) -> float:
        zone = ZoneInfo(job.settings.timezone) if job.settings.timezone else None
        return datetime.combine(
            date.fromisoformat(day) + timedelta(later), time(), zone
        ).timestamp()

    start = midnight(choice.since, 0) if choice.since else -math.inf
    end = midnight(choice.until, 1) if choice.until else math.inf
    return backfills.Filter(choice.outdated, start, end, choice.cause, choice.doubtful)


def choose(database: Database, job: Job, choice: BackfillChoice) -> list[int]:
    """The ids of the finished files that meet the conditions."""
    wanted, keys = _filter(job, choice), set(choice.key_list)
    included, excluded = matcher(choice.include or ["*"]), matcher(choice.exclude)
    found: set[int] = set()
    for after in range(0, database.run(documents.last_id), _IDS_AT_ONCE):
        rows = database.run(backfills.candidates, job.id, wanted, after, after + _IDS_AT_ONCE)
        found.update(
            id_
            for id_, key in rows
            if included(key) and not excluded(key) and (not keys or key in keys)
        )
    if not found:
        hint = " A new recipe counts once the job has run with it." if choice.outdated else ""
        logger.warning("No finished document meets these conditions.%s", hint)
    chosen = sorted(found)
    if choice.sample and choice.sample < len(chosen):
        # Seeded, so that a dry run describes the sample that the backfill will take.
        chosen = random.Random(job.marker).sample(chosen, choice.sample)
    return chosen[: choice.limit]


def _selection(job: Job, choice: BackfillChoice) -> str:
    """The key by which a repeated command finds the backfill to resume."""
    return f"{job.recipe} {choice.model_dump_json(exclude_defaults=True)}"


def estimate(database: Database, job: Job, choice: BackfillChoice, price: float | None) -> Estimate:
    files, size = choose(database, job, choice), Counter[str]()
    for ids in batched(files, 5000):
        size.update(asdict(database.run(backfills.size, job.id, _filter(job, choice), ids)))
    recent = database.run(runs.recent, job.id, _RUNS_OF_HISTORY)
    past = RunStats.total(run.stats.as_json() for run in recent)
    answered = past.pages_by_method["model"] + past.chunks_done
    hours = past.gpu_seconds / 3600 * size["model_units"] / answered if answered else None
    price = job.settings.hourly_price if price is None else price
    cost = None if hours is None or price is None else hours * price
    return Estimate(len(files), size["documents"], size["pages"], size["chunks"], hours, cost)


async def select(run: Run, choice: BackfillChoice) -> None:
    """Mark the chosen documents to be redone, unless this backfill is being resumed."""
    selection = _selection(run.job, choice)
    if await run.ledger(backfills.unfinished, run.job.id, selection):
        logger.info("Resuming this backfill where it stopped")
        return
    files = await run.io(choose, run.database, run.job, choice)
    wanted = _filter(run.job, choice)
    is_by_name = wanted.takes_whole_files and (choice.include or choice.key_list)
    damaged = await _damaged(run, files) if is_by_name else {}
    redone = [id_ for id_ in files if id_ not in damaged]
    rewritten = [*damaged, *chain.from_iterable(damaged.values())]
    await run.ledger(backfills.start, run.job.id, selection, wanted, redone, rewritten)
    run.stats.files_chosen = len(files)
    logger.info("Backfilling %s", counted(len(files), "file"))
    if damaged:
        logger.warning(
            "The results of %s were deleted or edited in DEST. They are written again from the "
            "ledger; to infer them afresh, backfill them once more.",
            counted(len(damaged), "file"),
        )


async def _damaged(run: Run, files: list[int]) -> dict[int, list[int]]:
    """The files whose results DEST no longer has as they were written, with the parts concerned."""
    found = {}
    for ids in batched(files, 1000):
        loaded = (await run.ledger(documents.load, ids)).values()
        checks = (run.io(damaged_files, run.destination, document) for document in loaded)
        for document, names in zip(loaded, await asyncio.gather(*checks), strict=True):
            if names:
                found[document.id] = await run.ledger(backfills.parts_named, document.id, names)
    return found


async def finish(run: Run, choice: BackfillChoice) -> None:
    """End the backfill, and say what it could not redo."""
    failed, missing = await run.ledger(backfills.finish, run.job.id, _selection(run.job, choice))
    if failed:
        logger.warning(
            "Not all of %s could be redone. What was done before stays in DEST until `pagemill "
            "retry` succeeds.",
            counted(failed, "file"),
        )
    if missing:
        message = (
            f"The backfill could not redo {counted(missing, 'file')} that the source no longer "
            "has. Those results stay, and a run redoes the files if they come back."
        )
        if run.stats.documents_written:
            logger.warning("%s", message)
        else:
            run.abort(OutageError(message))
