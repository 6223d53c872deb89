"""Edit: put a person's text in place of a page's, now and in every later result."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from db import amendments as ledger_amendments
from db import editing
from db.connection import Database
from db.documents import DocumentRow
from db.editing import Reopened
from db.jobs import Job
from pagemill.core.environment import Environment
from pagemill.core.errors import PagemillError, SettingsError
from pagemill.core.types import Json
from pagemill.destination import amendments, sidecar
from pagemill.destination.amendments import Amendment
from pagemill.destination.result import Result, write_result
from pagemill.kinds import build_kind, traits_of
from pagemill.kinds.base import Kind
from pagemill.runs.summary import command, counted
from pagemill.source.cache import SourceCache
from pagemill.storage import ClaimLost, Fence, Store
from pagemill.storage.job_stores import destination_of, source_of
from tasks import reconcile
from tasks.runtime.checkpoints import advance, flush_changes
from tasks.runtime.workspace import Workspace


@dataclass(frozen=True)
class Edited:
    written: list[str]
    """The keys whose results were rewritten. Copies of the page count too."""
    waiting: list[str]
    """The keys whose results the next run rewrites."""
    label: str | None
    """The number printed on the page, where that is known."""


def edit(workspace: Workspace, job: Job, key: str, number: int, text: str | None) -> Edited:
    """Give a page this text, or with None take its edit back."""
    if not traits_of(job.settings.kind).has_pages:
        raise SettingsError(f"Only pages can be edited, and {job.name} is not an `ocr` job.")
    database, environment = workspace.database, workspace.environment
    destination = destination_of(job.settings, environment)
    reconcile.verify(database, destination, job)
    document = workspace.document(job, key)
    pages = database.run(editing.pages, document.id)
    if not pages or not document.published or not document.published["files"]:
        explain = command("explain", job.settings.destination, document.key)
        raise SettingsError(f"{document.key} has no text. To see why: {explain}")
    if document.published["content_hash"] != document.content_hash:
        raise SettingsError(f"{document.key} has changed since it was read. Run the job first.")
    fields = sidecar.read(destination, document.key)
    entries = fields.get("pages", []) if fields else []
    labels = {entry["number"]: entry.get("label") for entry in entries}
    if number not in pages:
        amount = counted(len(pages), "page")
        printed = [n for n, label in labels.items() if label == str(number)]
        hint = f" Page {printed[0]} has that number printed on it." if printed else ""
        raise SettingsError(
            f"{document.key} has {amount}, counted from 1, and no page {number}.{hint}"
        )
    edits = database.run(ledger_amendments.edits_of, job.id, document)
    old = next((edit for edit in edits if edit.id == pages[number]), None)
    if text is None and (old is None or old.undone):
        raise SettingsError(f"Page {number} of {document.key} has no edit to undo.")

    kind = _kind(job, environment)
    look = old and old.content
    if not look:
        member = next((entry.get("member") for entry in entries if entry["number"] == number), None)
        look = asyncio.run(_look(job, environment, kind, destination, document, number, member))
    made = Amendment(
        "edit", pages[number], document.key, sidecar.timestamp(), text is None, look, number, text
    )
    amendments.write(destination, made)
    outcome = Edited([], [], labels.get(number))
    for reopened in database.run(editing.begin, job.id, document.id, made):
        is_written = _rewrite(database, destination, job, kind, reopened)
        (outcome.written if is_written else outcome.waiting).append(reopened.document.key)
    advance(database, destination, job.id)
    flush_changes(database, destination, job.id)
    return outcome


def _kind(job: Job, environment: Environment) -> Kind:
    """Build the job's kind, also on a machine that does not have its file of passwords."""
    settings = job.settings
    if settings.password_file and not Path(settings.password_file).exists():
        settings = settings.model_copy(update={"password_file": None})
    return build_kind(settings, environment)


async def _look(
    job: Job,
    environment: Environment,
    kind: Kind,
    destination: Store,
    document: DocumentRow,
    number: int,
    member: Json | None,
) -> str | None:
    """How the page looks, or None if its source cannot be read from here."""
    try:
        with suppress(PagemillError), TemporaryDirectory() as folder, ThreadPoolExecutor() as io:
            cache = SourceCache(source_of(job.settings, environment), destination, Path(folder), io)
            with cache.open(document.item) as source:
                return await kind.look_of(source, number, {"member": member})
        return None
    finally:
        await kind.close()


def _rewrite(
    database: Database, destination: Store, job: Job, kind: Kind, reopened: Reopened
) -> bool:
    """Apply a document's edits to its result in DEST. False if a run has to do that."""
    document = reopened.document
    fields = sidecar.read(destination, document.key)
    if not fields or "pages" not in fields or sidecar.summarize(fields) != document.published:
        return False
    if fields["source"]["sha256"] != document.content_hash:
        return False
    edits = {e.id: e for e in database.run(ledger_amendments.edits_of, job.id, document)}
    pages = database.run(editing.pages, document.id)
    by_page = {number: edits[page] for number, page in pages.items() if page in edits}
    assembly = kind.with_edits(document.key, fields["pages"], by_page)
    others = [file for file in fields["files"] if file["name"] not in assembly.files]
    result = Result(
        fields["status"], fields["recipe"], assembly.files, {**fields, **assembly.fields}, others
    )
    fence = Fence(document.fence, lambda: database.run(editing.is_latest, document))
    try:
        published, lines = write_result(
            destination,
            fence,
            job.settings.kind,
            document.item,
            document.content_hash,
            document.published,
            result,
        )
    except ClaimLost:
        return False
    assert published is not None
    changed = [page for page in assembly.fields["pages"] if page["number"] in by_page]
    database.run(editing.note_doubts, document.id, changed)
    database.run(editing.finish, job.id, reopened, published, lines)
    return True
