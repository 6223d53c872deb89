"""A trial: a sample of a job's documents, done with other model settings into another DEST."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from db import documents
from db.connection import Database
from db.jobs import Job
from pagemill.core.errors import SettingsError
from pagemill.core.unicode import fingerprint
from pagemill.destination.layout import TRIALS_FOLDER
from pagemill.settings import JobSettings
from pagemill.settings.choices import BackfillChoice
from pagemill.settings.loading import overridden
from pagemill.settings.model import PromptSettings, VisionSettings
from pagemill.settings.schedule import Schedule
from pagemill.source.globs import matcher
from pagemill.source.listing import folder_of_document
from pagemill.storage import normalize
from pagemill.storage.item import Item
from tasks import backfill

_OF_ONE_MODEL = ("model_revision", "model_path", *VisionSettings.model_fields)
"""Settings that would be wrong for another model."""


def settings_for(
    database: Database,
    job: Job,
    choice: BackfillChoice,
    changes: Mapping[str, Any],
    into: str | None,
    keys_file: Path,
) -> JobSettings:
    """Make the settings of the trial's own job, and write the sample's keys to `keys_file`."""
    if not choice.sample:
        raise SettingsError(
            "Other model settings and --into make a trial, which needs --sample N. To switch the "
            "job, run its own command with the new settings, then `pagemill backfill --outdated`."
        )
    if into and normalize(into) == job.settings.destination:
        raise SettingsError("--into must be another DEST than the job's own.")
    chosen = database.run(documents.load, backfill.choose(database, job, choice)).values()
    if not chosen:
        raise SettingsError("There is nothing to try: no finished document meets the conditions.")
    keys = sorted(_key_of(document.item) for document in chosen)
    keys_file.write_text("".join(f"{key}\n" for key in keys), encoding="utf-8")

    left_out = {*Schedule.model_fields, "include", "exclude", "settle", "stop_at", "time_budget"}
    if _filters_choose_pages(job.settings, [document.item for document in chosen]):
        left_out -= {"include", "exclude"}
    is_elsewhere = bool(changes.get("server")) and changes["server"] != job.settings.server
    if is_elsewhere or changes.get("model", job.settings.model) != job.settings.model:
        left_out |= {"model", *_OF_ONE_MODEL}
    fields = JobSettings.model_fields
    reset = {name: fields[name].get_default(call_default_factory=True) for name in left_out}
    asked = {*PromptSettings.model_fields, *VisionSettings.model_fields, "server", "engine"}
    name = fingerprint(job.recipe, repr(sorted(i for i in changes.items() if i[0] in asked)))[:8]
    own = {
        "name": f"{job.name[:80]}-trial-{name}",
        "destination": into or f"{job.settings.destination}/{TRIALS_FOLDER}{name}",
        "keys_file": str(keys_file),
        # It limits the records of a record file. The keys are no more than that already.
        "sample": choice.sample,
    }
    return overridden(job.settings.model_copy(update=reset), {**changes, **own})


def _key_of(item: Item) -> str:
    """What `--keys` takes for this document alone. A grouped folder's own key may be made up."""
    if not item.members or any(member.place for member in item.members):
        return item.files[0].key
    # An image's key would stand for its own folder, which may lie below the book's METS file.
    return f"{folder_of_document(item)}/"


def _filters_choose_pages(settings: JobSettings, items: Sequence[Item]) -> bool:
    """Whether these are grouped folders as the job's `--include` and `--exclude` leave them."""
    included, excluded = matcher(settings.include or ["*"]), matcher(settings.exclude)
    keys = (file.key for item in items for file in item.files)
    return bool(settings.group) and all(included(key) and not excluded(key) for key in keys)
