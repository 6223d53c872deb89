"""job.json: which job and which ledger may write to a DEST."""

import uuid
from dataclasses import dataclass

from pagemill.core import jsontext
from pagemill.core.errors import SettingsError
from pagemill.core.types import Json
from pagemill.destination.layout import FORMAT_VERSION, JOB_FILE
from pagemill.settings import JobSettings
from pagemill.storage import Store


@dataclass(frozen=True)
class Ownership:
    marker: str
    """The `id` in job.json. It is new for each job, and whenever another ledger adopts DEST."""
    is_new: bool


def take(
    destination: Store, settings: JobSettings, ledger: str, *, adopt: bool, marker: str = ""
) -> Ownership:
    """Make sure that DEST is this job's and this ledger's, and write its settings there.

    `marker` is the one that the ledger has for this job, which an emptied DEST gets again.
    """
    while (found := read(destination)) is None:
        first = marker or uuid.uuid4().hex
        if destination.create(JOB_FILE, _job_file(settings, ledger, first)):
            return Ownership(first, is_new=True)
    check(found, settings, ledger, adopt=adopt)
    if found["ledger"] != ledger:
        marker = uuid.uuid4().hex
    elif adopt or not marker:
        marker = found["id"]
    if jsontext.loads(wanted := _job_file(settings, ledger, marker)) != found:
        destination.write(JOB_FILE, wanted)
    return Ownership(marker, is_new=False)


def check(found: Json, settings: JobSettings, ledger: str, *, adopt: bool) -> None:
    """Refuse a job.json that is another job's, or another ledger's."""
    _check_same_job(found, settings, adopt)
    if found["ledger"] != ledger and not adopt:
        raise other_ledger(settings.destination)


def verify(destination: Store, marker: str) -> None:
    """Refuse a DEST whose job.json is gone, or lacks the marker that the ledger has for it."""
    found = read(destination)
    if found is None:
        raise SettingsError(
            f"{destination.location} has lost its {JOB_FILE}. Check that it is mounted; "
            "to fill it again, run the job's own command."
        )
    if found["id"] != marker:
        raise other_ledger(destination.location)


def read(destination: Store) -> Json | None:
    """Read job.json, if there is one. Raises `SettingsError` if it is damaged or too new."""
    data = destination.read(JOB_FILE)
    if data is None:
        return None
    try:
        found: Json = jsontext.loads(data)
        newer = found["format_version"] > FORMAT_VERSION
        whole = {"id", "ledger", "kind", "source"} <= found.keys()
    except (ValueError, LookupError, TypeError):
        newer = whole = False
    if newer:
        raise newer_version(destination.location)
    if not whole:
        raise SettingsError(
            f"{destination.location}/{JOB_FILE} is damaged. Delete it, and run with --adopt."
        )
    return found


def newer_version(location: str) -> SettingsError:
    return SettingsError(f"{location} was written by a newer pagemill; upgrade")


def other_ledger(location: str) -> SettingsError:
    return SettingsError(
        f"{location} belongs to another ledger. Set PAGEMILL_DATABASE_URL or PAGEMILL_HOME as "
        "they were when it was written. If that ledger is lost, run the job with --adopt to take "
        "it over and keep its results."
    )


def _check_same_job(found: Json, settings: JobSettings, adopt: bool) -> None:
    if found["kind"] == settings.kind and (adopt or found["source"] == settings.source):
        return
    moved = " If the same corpus has moved, add --adopt." if found["kind"] == settings.kind else ""
    raise SettingsError(
        f"{settings.destination} already holds another job: {found['kind']} of {found['source']}. "
        f"Choose another destination.{moved}"
    )


def _job_file(settings: JobSettings, ledger: str, marker: str) -> bytes:
    job = {
        "format_version": FORMAT_VERSION,
        "id": marker,
        "ledger": ledger,
        "name": settings.job_name,
        "kind": settings.kind,
        "source": settings.source,
        "destination": settings.destination,
        "settings": settings.model_dump(mode="json", exclude_defaults=True),
    }
    return jsontext.encode(job, indent=True) + b"\n"
