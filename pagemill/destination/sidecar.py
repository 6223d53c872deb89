"""KEY.json: what a document's result is, and which files it vouches for."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, NotRequired, TypedDict

from pagemill.core import jsontext
from pagemill.core.errors import Fault, InputError
from pagemill.core.types import Json
from pagemill.destination.layout import FORMAT_VERSION, sidecar_path
from pagemill.storage import Store
from pagemill.storage.item import Item

Side = Literal["ledger", "destination"]


class FileRecord(TypedDict):
    name: str
    sha256: str
    size: int
    # The rest is for the parts of a record file.
    records: NotRequired[int]
    segment: NotRequired[str]
    status: NotRequired[str]
    recipe: NotRequired[str]


class Published(TypedDict):
    """What the ledger remembers of a result."""

    status: str
    content_hash: str | None
    recipe: str
    files: list[FileRecord]
    adopt: NotRequired[Side]
    """Set on a result that was found in DEST and is not among the ledger's units yet.

    It names the side whose text is kept where both have one.
    """


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def file_record(name: str, data: bytes) -> FileRecord:
    return {"name": name, "sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}


def describe(error: Fault) -> Json:
    return {"cause": error.cause, "message": error.message}


def build(kind: str, item: Item, published: Published, fields: Json) -> bytes:
    entry = item.entry
    source: Json = {"key": entry.key, "size": entry.size, "modified": timestamp(entry.modified)}
    if entry.etag:
        source["etag"] = entry.etag
    source["sha256"] = published["content_hash"]
    if item.members:
        source["members"] = [member.key for member in item.members]
    head = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "status": published["status"],
        "source": source,
        "written_at": timestamp(),
        "recipe": published["recipe"],
        "files": published["files"],
    }
    if "pages" in fields:
        head["text_sha256"] = _text_hash(fields["pages"])
    return jsontext.encode({**head, **fields, **head}) + b"\n"


def _text_hash(pages: Iterable[Json]) -> str:
    """A hash of the pages' and their blocks' text, however the JSON around it is laid out."""
    digest = hashlib.sha256()
    for page in pages:
        for holder in (page, *page.get("blocks", ())):
            for name in ("text", "markdown", "uncorrected"):
                digest.update(f"{holder.get(name) or ''}\0".encode(errors="surrogatepass"))
    return digest.hexdigest()


def is_edited(sidecar: Json) -> bool:
    """Whether its pages' text has changed since it was written. Older ones have no hash to tell."""
    expected = sidecar.get("text_sha256")
    return expected is not None and expected != _text_hash(sidecar.get("pages", ()))


def read(destination: Store, key: str) -> Json | None:
    """None if it is absent, edited, or not a KEY.json that this version wrote."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, InputError):
        sidecar: Json = jsontext.loads(destination.read(sidecar_path(key)) or b"")
        if sidecar["format_version"] == FORMAT_VERSION and sidecar["source"]["key"] == key:
            _check_files(key, summarize(sidecar)["files"])
            return None if is_edited(sidecar) else sidecar
    return None


def _check_files(key: str, files: Any) -> None:
    # These names are later deleted, so an edited sidecar must not reach another result.
    if not all(file["name"].startswith(key) and file["sha256"] for file in files):
        raise ValueError(key)


def summarize(sidecar: Json) -> Published:
    return {
        "status": sidecar["status"],
        "content_hash": sidecar["source"]["sha256"],
        "recipe": sidecar["recipe"],
        "files": sidecar["files"],
    }


def summarize_part(file: FileRecord) -> Published | None:
    """What is published for one part, from its entry in its record file's KEY.json."""
    if not {"segment", "status", "recipe"} <= file.keys():
        return None
    written = FileRecord(name=file["name"], sha256=file["sha256"], size=file["size"])
    return Published(
        status=file["status"], content_hash=file["segment"], recipe=file["recipe"], files=[written]
    )


def read_files(destination: Store, files: Iterable[FileRecord]) -> dict[str, bytes] | None:
    """The files, if every one is still as it was written."""
    found = {}
    for file in files:
        try:
            data = destination.read(file["name"])
        except InputError:
            return None
        if data is None or hashlib.sha256(data).hexdigest() != file["sha256"]:
            return None
        found[file["name"]] = data
    return found
