"""Jobs: one for each destination."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from db import checkpoints, documents, failures, parts
from db.connection import Transaction
from pagemill.core import jsontext
from pagemill.core.errors import SettingsError
from pagemill.core.types import Json
from pagemill.kinds import traits_of
from pagemill.kinds.recipes import Recipe
from pagemill.settings import JobSettings
from pagemill.settings.loading import validated


@dataclass(frozen=True)
class Job:
    id: int
    name: str
    marker: str
    """The id in DEST's job.json. Empty for a job that no run has begun yet."""
    settings: JobSettings
    recipe: str
    stage_recipes: dict[str, Any]
    adopting: bool
    compacted: bool
    problem: str | None = None
    """Why this version cannot run it with the stored settings, of which it knows only some."""

    def has_corpus_of(self, settings: JobSettings) -> bool:
        return (self.settings.kind, self.settings.source) == (settings.kind, settings.source)


_SELECT = """
SELECT id, name, marker, settings, all_settings, recipe, stage_recipes, adopting, compacted
FROM jobs
"""


def _job(row: Any) -> Job:
    """Read a job. A setting that this version lacks is a `problem` only if the user gave it."""
    fields = row._asdict()
    values = fields.pop("all_settings") or row.settings
    try:
        validated(JobSettings, row.settings)
    except SettingsError as error:
        fields["problem"] = str(error)
    try:
        fields["settings"] = JobSettings.model_validate(values, extra="ignore")
    except ValidationError:
        identity = {name: values[name] for name in ("kind", "source", "destination")}
        fields["settings"] = JobSettings.model_construct(name=row.name, **identity)
        fields.setdefault("problem", "one of its defaults is no longer valid")
    return Job(**fields)


def find(tx: Transaction, destination: str) -> Job | None:
    row = tx.run(f"{_SELECT} WHERE destination = %(d)s", d=destination).first()
    return _job(row) if row else None


def every(tx: Transaction) -> list[Job]:
    return [_job(row) for row in tx.run(f"{_SELECT} ORDER BY name, id")]


def announce(tx: Transaction, settings: JobSettings) -> None:
    """List a job that has not begun, with these settings. One that has begun is left alone."""

    def is_news() -> bool:
        job = find(tx, settings.destination)
        return job is None or not (job.marker or job.settings == settings)

    # Asked first without the lock, which a run that is starting may hold for long.
    if is_news():
        tx.lock(f"job {settings.destination}")
        if is_news():
            _store(tx, settings, Recipe({}, {}, ""), "", adopting=False)


def declare(
    tx: Transaction, settings: JobSettings, recipe: Recipe, marker: str, *, adopting: bool
) -> tuple[Job, Job | None]:
    """Make these the job's settings. Returns the job as it is now, and as it was.

    With a new marker it replaces the job that was there, unless it is `adopting` and of its kind.
    """
    tx.lock(f"job {settings.destination}")
    before = find(tx, settings.destination)
    if before and before.marker != marker:
        if adopting and before.marker and before.settings.kind == settings.kind:
            checkpoints.clear(tx, before.id)
        else:
            _delete(tx, before.id)
            before = None
    job_id = _store(tx, settings, recipe, marker, adopting=adopting)
    if before:
        _apply_changes(tx, before, settings, recipe)
    else:
        checkpoints.accept_none(tx, job_id)
    job = find(tx, settings.destination)
    assert job is not None
    return job, before


def _store(
    tx: Transaction, settings: JobSettings, recipe: Recipe, marker: str, *, adopting: bool
) -> int:
    return tx.integer(
        """
        INSERT INTO jobs
            (destination, name, marker, settings, all_settings, recipe, stage_recipes, adopting)
        VALUES (%(destination)s, %(name)s, %(marker)s, %(settings)s, %(all_settings)s, %(recipe)s,
                %(stages)s, %(adopting)s)
        ON CONFLICT (destination) DO UPDATE
        SET name = excluded.name, marker = excluded.marker, settings = excluded.settings,
            all_settings = excluded.all_settings, recipe = excluded.recipe,
            stage_recipes = excluded.stage_recipes, adopting = jobs.adopting OR excluded.adopting
        RETURNING id
        """,
        destination=settings.destination,
        name=settings.job_name,
        marker=marker,
        settings=settings.model_dump_json(exclude_defaults=True),
        all_settings=settings.model_dump_json(),
        recipe=recipe.hash,
        stages=jsontext.dumps(recipe.bodies),
        adopting=adopting,
    )


def _apply_changes(tx: Transaction, before: Job, settings: JobSettings, recipe: Recipe) -> None:
    """Send back to work whatever the job's new settings could change."""

    def changed(*names: str) -> bool:
        return any(getattr(before.settings, name) != getattr(settings, name) for name in names)

    if before.recipe != recipe.hash:
        _plan_unfinished_again(tx, before.id)
        _carry_over(tx, before.id, before.recipe, before.stage_recipes, recipe)
    if before.recipe != recipe.hash or changed("id_field", "password_file", "open_timeout"):
        failures.reopen_refused_files(tx, before.id)
    if changed("max_attempts"):
        failures.grant_attempts(tx, before.id, before.settings.max_attempts, settings.max_attempts)
    if changed(*traits_of(settings.kind).segment_settings):
        documents.plan_again(tx, _record_files(tx, before.id))


def _record_files(tx: Transaction, job_id: int) -> list[int]:
    return tx.column("SELECT id FROM documents WHERE job_id = %(job)s AND spooled", job=job_id)


def _plan_unfinished_again(tx: Transaction, job_id: int) -> None:
    """Replan unfinished documents, as a new recipe may split them otherwise or add stages."""
    unfinished = tx.column(
        """
        SELECT id FROM documents
        WHERE job_id = %(job)s AND NOT spooled
          AND (state IN ('working', 'ready') OR state = 'new' AND claim IS NOT NULL)
        """,
        job=job_id,
    )
    documents.plan_again(tx, unfinished)


def needs_destination(tx: Transaction, job_id: int) -> bool:
    """Whether some results' text is only in DEST, as it is after `compact`."""
    return tx.exists(
        """
        SELECT true FROM units
        WHERE job_id = %(job)s AND state = 'done' AND result IS NULL LIMIT 1
        """,
        job=job_id,
    )


def publish_everything_again(tx: Transaction, job_id: int) -> None:
    """Have every result written again, to a DEST that was emptied of them and of the segments."""
    checkpoints.accept_none(tx, job_id)
    parts.spool_again(tx, _record_files(tx, job_id))
    tx.run(
        """
        UPDATE documents
        SET state = CASE WHEN state IN ('done', 'partial', 'failed') THEN 'ready' ELSE state END,
            settled = NULL, published = NULL, claim = NULL, worker_id = NULL
        WHERE job_id = %(job)s
        """,
        job=job_id,
    )


def _delete(tx: Transaction, job_id: int) -> None:
    for table in ("documents", "units", "attempts", "tallies"):
        tx.run(f"DELETE FROM {table} WHERE job_id = %(job)s", job=job_id)
    tx.run("DELETE FROM jobs WHERE id = %(job)s", job=job_id)


def _carry_over(
    tx: Transaction, job_id: int, earlier_hash: str, earlier: Mapping[str, Json], recipe: Recipe
) -> None:
    """Give the new recipe to each current document whose units all come from unchanged stages.

    So a new version of the CPU's readers does not outdate a scan that a model read.
    """
    unchanged = [
        recipe.hashes[name] for name, body in earlier.items() if body == recipe.bodies.get(name)
    ]
    # A stage that was added or removed may have work in any document.
    if not unchanged or earlier.keys() != recipe.bodies.keys():
        return
    tx.run(
        """
        UPDATE documents d SET recipe = %(new)s
        WHERE job_id = %(job)s AND recipe = %(old)s AND state IN ('done', 'partial')
          AND NOT EXISTS (
            SELECT FROM units
            WHERE document_id = d.id AND state IN ('done', 'failed')
              AND coalesce(recipe, '') <> ALL(%(unchanged)s::text[]))
        """,
        job=job_id,
        old=earlier_hash,
        new=recipe.hash,
        unchanged=unchanged,
    )


def change_recipe(tx: Transaction, job: Job, recipe: Recipe) -> tuple[Job, Job | None]:
    """Give the job this recipe, unless another run got there first. Returns as `declare`."""
    tx.lock(f"job {job.settings.destination}")
    now = find(tx, job.settings.destination)
    if now and (now.marker, now.recipe) == (job.marker, job.recipe):
        return declare(tx, now.settings, recipe, now.marker, adopting=now.adopting)
    return now or job, None
