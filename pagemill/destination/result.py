"""Writing one document's result: its files, then KEY.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pagemill.core import jsontext
from pagemill.core.types import Json
from pagemill.destination import hand_edits, sidecar
from pagemill.destination.layout import OWN_FOLDER, sidecar_path
from pagemill.destination.sidecar import Published
from pagemill.destination.sidecar_format import FileEntry
from pagemill.storage import Fence, Store
from pagemill.storage.item import Item


@dataclass(frozen=True)
class Result:
    """What is to be written for one document or part."""

    status: str
    """`done`, `partial` or `failed`; or `skipped`, which leaves nothing in DEST."""
    recipe: str
    files: Mapping[str, bytes] = field(default_factory=dict)
    fields: Json = field(default_factory=dict)
    parts: Sequence[FileEntry] = ()
    """A record file's parts, which are in DEST already and only need listing in KEY.json."""
    stale: Sequence[str] = ()
    """To be removed, besides what the last result had and this one has not."""
    failed_records: int = 0


def change(action: str, key: str, files: Sequence[str], status: str | None = None) -> Json:
    """Make a line for `changes/`, the log that other programs follow."""
    line = {"action": action, "key": key, "files": list(files), "at": sidecar.timestamp()}
    return line | {"status": status} if status else line


def write_result(
    destination: Store,
    fence: Fence,
    kind: str,
    item: Item,
    content_hash: str | None,
    before: Published | None,
    result: Result,
    adopting: bool = False,
) -> tuple[Published | None, list[Json]]:
    """Write the files, remove the stale ones, and write KEY.json last.

    With `adopting`, DEST may have files of this result that `before` does not list.
    Returns what is now published, and the lines for `changes/`.
    """
    key = item.entry.key.rpartition("/")[0] if item.is_part else item.entry.key
    records = [sidecar.file_record(name, data) for name, data in result.files.items()]
    published = Published(
        status=result.status,
        content_hash=content_hash,
        recipe=result.recipe,
        files=[*records, *result.parts],
    )
    old = {file["name"] for file in before["files"]} if before else set()
    stale = sorted(old.union(result.stale) - {file["name"] for file in published["files"]})
    if result.status == "skipped":
        stale.append(sidecar_path(key))

    if before or adopting:
        replaced = old.intersection(stale).union(result.files)
        replaced |= set() if item.is_part else {sidecar_path(key)}
        hand_edits.save_aside(destination, key, sorted(replaced), before, result.files)
    written = list(result.files)
    for name, data in result.files.items():
        destination.write(name, data, fence)
    for name in stale:
        fence.check(name)
        destination.delete(name)
    if not item.is_part and result.status != "skipped":
        written.append(sidecar_path(key))
        destination.write(written[-1], sidecar.build(kind, item, published, result.fields), fence)

    removed = [name for name in stale if not name.startswith(f"{OWN_FOLDER}/")]
    changes = [change("removed", key, removed)] if removed else []
    if written:
        changes.append(change("written", key, written, result.status))
    return (None if result.status == "skipped" else published), changes


def write_metadata(destination: Store, fence: Fence, item: Item) -> list[Json] | None:
    """Give a document's KEY.json its present metadata, and leave the rest as it is.

    Returns the lines for `changes/`, or None if DEST has no sound KEY.json to change.
    """
    key = item.entry.key
    if not (fields := sidecar.read(destination, key)):
        return None
    if jsontext.encode(fields.pop("metadata", None)) == jsontext.encode(item.metadata):
        return []
    fields["written_at"] = sidecar.timestamp()
    if item.metadata is not None:
        fields["metadata"] = item.metadata
    destination.write(sidecar_path(key), jsontext.encode(fields) + b"\n", fence)
    return [change("written", key, [sidecar_path(key)], fields["status"])]
