"""Jobs: one for each destination."""

from dataclasses import dataclass
from typing import Any

from db import documents, mending, parts
from db.connection import Transaction
from pagemill import jsontext
from pagemill.recipes import Recipe
from pagemill.settings import JobSettings


@dataclass(frozen=True)
class Job:
    id: int
    name: str
    marker: str
    settings: JobSettings
    recipe: str
    stage_recipes: dict[str, Any]
    adopting: bool
    compacted: bool


_SELECT = "SELECT id, name, marker, settings, recipe, stage_recipes, adopting, compacted FROM jobs"


def _job(row: Any) -> Job:
    return Job(**{**row._asdict(), "settings": JobSettings.model_validate(row.settings)})


def find(tx: Transaction, destination: str) -> Job | None:
    row = tx.run(f"{_SELECT} WHERE destination = %(d)s", d=destination).first()
    return _job(row) if row else None


def every(tx: Transaction) -> list[Job]:
    return [_job(row) for row in tx.run(f"{_SELECT} ORDER BY name, id")]


def declare(
    tx: Transaction, settings: JobSettings, recipe: Recipe, marker: str, *, adopting: bool
) -> tuple[Job, Job | None]:
    """Make these the job's settings. Returns the job as it is now, and as it was."""
    tx.lock(f"job {settings.destination}")
    before = find(tx, settings.destination)
    if before and before.marker != marker:
        same_corpus = (before.settings.source, before.settings.kind) == (
            settings.source,
            settings.kind,
        )
        if same_corpus and not adopting:
            _publish_everything_again(tx, before.id)
        else:
            _forget(tx, before.id)
            before = None
    tx.run(
        """
        INSERT INTO jobs (destination, name, marker, settings, recipe, stage_recipes, adopting)
        VALUES (%(destination)s, %(name)s, %(marker)s, %(settings)s, %(recipe)s, %(stages)s,
                %(adopting)s)
        ON CONFLICT (destination) DO UPDATE
        SET name = excluded.name, marker = excluded.marker, settings = excluded.settings,
            recipe = excluded.recipe, stage_recipes = excluded.stage_recipes
        """,
        destination=settings.destination,
        name=settings.job_name,
        marker=marker,
        settings=settings.model_dump_json(exclude_defaults=True),
        recipe=recipe.hash,
        stages=jsontext.dumps(recipe.bodies),
        adopting=adopting,
    )
    if before:
        _apply_changes(tx, before, settings, recipe)
    job = find(tx, settings.destination)
    assert job is not None
    return job, before


def _apply_changes(tx: Transaction, before: Job, settings: JobSettings, recipe: Recipe) -> None:
    def changed(*names: str) -> bool:
        return any(getattr(before.settings, name) != getattr(settings, name) for name in names)

    if before.recipe != recipe.hash:
        _plan_unfinished_again(tx, before.id)
    if before.recipe != recipe.hash or changed("id_field", "password_file", "open_timeout"):
        mending.reopen_refused_files(tx, before.id)
    if changed("max_attempts"):
        mending.grant_attempts(tx, before.id, before.settings.max_attempts, settings.max_attempts)
    if changed("sample") or (settings.kind == "generate" and changed("seed", "template")):
        # These decide what a record file's segments hold.
        documents.plan_again(tx, _record_files(tx, before.id))


def _record_files(tx: Transaction, job_id: int) -> list[int]:
    return tx.column("SELECT id FROM documents WHERE job_id = %(job)s AND spooled", job=job_id)


def _plan_unfinished_again(tx: Transaction, job_id: int) -> None:
    """The new recipe may cut documents up differently, or have other stages."""
    unfinished = tx.column(
        """
        SELECT id FROM documents
        WHERE job_id = %(job)s AND NOT spooled
          AND (state IN ('working', 'ready') OR state = 'new' AND claim IS NOT NULL)
        """,
        job=job_id,
    )
    documents.plan_again(tx, unfinished)


def _publish_everything_again(tx: Transaction, job_id: int) -> None:
    """DEST was emptied, and the spooled segments went with it."""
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


def _forget(tx: Transaction, job_id: int) -> None:
    for table in ("documents", "units", "attempts", "tallies"):
        tx.run(f"DELETE FROM {table} WHERE job_id = %(job)s", job=job_id)
    tx.run("DELETE FROM jobs WHERE id = %(job)s", job=job_id)
