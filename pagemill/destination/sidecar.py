"""Writing KEY.json (the "sidecar"), and checking a result's files against it."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, NotRequired, TypedDict

from pagemill.core import jsontext
from pagemill.core.errors import Fault, InputError
from pagemill.core.types import Json
from pagemill.destination.layout import FORMAT_VERSION, sidecar_path
from pagemill.destination.sidecar_format import (
    ErrorEntry,
    FileEntry,
    PageEntry,
    Sidecar,
    SourceEntry,
)
from pagemill.storage import Store
from pagemill.storage.item import Item

Side = Literal["ledger", "destination"]
"""The two places that hold results. They can differ after one was restored from a backup."""


class Unusable(Exception):
    """A file in DEST cannot be used as a result. `unvouched` means that it is not pagemill's."""

    def __init__(
        self, reason: Literal["altered", "missing", "unreadable", "unvouched"], name: str
    ) -> None:
        self.reason = reason
        self.name = name


class Published(TypedDict):
    """What the ledger remembers of a result."""

    status: str
    content_hash: str | None
    recipe: str
    files: list[FileEntry]
    adopt: NotRequired[Side]
    """Set on a result that was found in DEST and is not among the ledger's units yet.

    It names the side whose text is kept where both have one.
    """


def timestamp(seconds: float | None = None) -> str:
    """A time, by default the present, in the form that every file in DEST uses."""
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def file_record(name: str, data: bytes) -> FileEntry:
    return {"name": name, "sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}


def describe(error: Fault) -> ErrorEntry:
    return {"cause": error.cause, "message": error.message}


def build(kind: str, item: Item, published: Published, fields: Json) -> bytes:
    """Make the content of KEY.json. `fields` are the others of `Sidecar`, such as the pages."""
    entry = item.entry
    source = SourceEntry(key=entry.key, size=entry.size, modified=timestamp(entry.modified))
    if entry.etag:
        source["etag"] = entry.etag
    source["sha256"] = published["content_hash"]
    if item.members:
        source["members"] = [member.key for member in item.members]
    head: Sidecar = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "status": published["status"],
        "source": source,
        "written_at": timestamp(),
        "recipe": published["recipe"],
        "files": published["files"],
    }
    fields = {name: value for name, value in fields.items() if name != "metadata"}
    if item.metadata is not None:
        head["metadata"] = item.metadata
    if "pages" in fields:
        head["text_sha256"] = _text_hash(fields["pages"])
        fields["pages"] = [_labelled(page, item) for page in fields["pages"]]
        if skipped := list(dict.fromkeys([*fields.get("skipped_members", ()), *item.left_out])):
            fields["skipped_members"] = skipped
    # Twice, so that these fields come first and also win over any of the same name.
    return jsontext.encode({**head, **fields, **head}) + b"\n"


def _labelled(page: PageEntry, item: Item) -> PageEntry:
    """Give a member's first page the label that METS has for it."""
    member = page.get("member")
    is_listed = member and member["page"] == 1 and member["index"] < len(item.labels)
    label = item.labels[member["index"]] if member and is_listed else None
    return {**page, "label": label} if label else page


def _text_hash(pages: Iterable[PageEntry]) -> str:
    """Hash the text of the pages and their blocks, however the JSON around it is laid out."""
    digest = hashlib.sha256()
    for page in pages:
        for holder in (page, *page.get("blocks", ())):
            for name in ("text", "markdown", "uncorrected"):
                digest.update(f"{holder.get(name) or ''}\0".encode(errors="surrogatepass"))
    return digest.hexdigest()


def is_edited(sidecar: Sidecar) -> bool:
    """Whether its pages' text has changed since it was written. Older ones have no hash to tell."""
    expected = sidecar.get("text_sha256")
    return expected is not None and expected != _text_hash(sidecar.get("pages", ()))


def read(destination: Store, key: str) -> Sidecar | None:
    """Read a KEY.json for a run to build on. None if it is absent, edited or of another version.

    Its pages are not validated, so that one misshapen page does not cost the work of the others.
    """
    with suppress(ValueError, LookupError, TypeError, AttributeError, InputError):
        sidecar: Sidecar = jsontext.loads(destination.read(sidecar_path(key)) or b"")
        if sidecar["format_version"] == FORMAT_VERSION and sidecar["source"]["key"] == key:
            # These files may later be deleted, so they must not be another result's.
            files = summarize(sidecar)["files"]
            if all(file["name"].startswith(key) and file["sha256"] for file in files):
                return None if is_edited(sidecar) else sidecar
    return None


def summarize(sidecar: Sidecar) -> Published:
    """What the ledger keeps of this KEY.json."""
    return {
        "status": sidecar["status"],
        "content_hash": sidecar["source"]["sha256"],
        "recipe": sidecar["recipe"],
        "files": sidecar["files"],
    }


def summarize_part(file: FileEntry) -> Published | None:
    """What the ledger keeps of one part, from its entry in its record file's KEY.json."""
    if not {"segment", "status", "recipe"} <= file.keys():
        return None
    written = FileEntry(name=file["name"], sha256=file["sha256"], size=file["size"])
    return Published(
        status=file["status"], content_hash=file["segment"], recipe=file["recipe"], files=[written]
    )


def read_file(destination: Store, file: FileEntry) -> bytes:
    """Read one of a result's files. Raises `Unusable` unless it is as it was written."""
    try:
        data = destination.read(file["name"])
    except InputError:
        raise Unusable("unreadable", file["name"]) from None
    if data is None:
        raise Unusable("missing", file["name"])
    if hashlib.sha256(data).hexdigest() != file["sha256"]:
        raise Unusable("altered", file["name"])
    return data


def read_files(destination: Store, files: Iterable[FileEntry]) -> dict[str, bytes] | None:
    """Read the files, by name. None unless every one is as it was written."""
    try:
        return {file["name"]: read_file(destination, file) for file in files}
    except Unusable:
        return None
