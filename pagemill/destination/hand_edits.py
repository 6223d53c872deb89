"""Saving a result that someone changed by hand in DEST, before pagemill replaces it."""

import hashlib
import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from pagemill.core.errors import InputError
from pagemill.destination import sidecar
from pagemill.destination.layout import SAVED_FOLDER, sidecar_path
from pagemill.destination.sidecar import Published
from pagemill.storage import Store

logger = logging.getLogger(__name__)


def save_aside(
    destination: Store,
    key: str,
    names: Collection[str],
    before: Published | None,
    new: Mapping[str, bytes],
) -> None:
    """Copy each of these files that is not as pagemill wrote it, nor as `new` will write it."""
    known = {file["sha256"] for file in before["files"]} if before else set()
    for name in names:
        if not (data := _read(destination, name)) or data == new.get(name):
            continue
        digest = hashlib.sha256(data).hexdigest()
        if digest not in known and not _is_vouched_for(destination, key, name, digest):
            copy = f"{SAVED_FOLDER}{digest[:12]}/{name}"
            destination.write(copy, data)
            logger.warning(
                "%s was changed by hand, and is being replaced. It is saved as %s. "
                "Text that you give to `pagemill edit` is never replaced.",
                name,
                copy,
            )


def _is_vouched_for(destination: Store, key: str, name: str, digest: str) -> bool:
    """Whether DEST's own KEY.json, which may be of another age than the ledger, accepts a file."""
    if not (fields := sidecar.read(destination, key)):
        return False
    if name != sidecar_path(key):
        return any(file["sha256"] == digest for file in fields["files"])
    if "text_sha256" in fields or "pages" not in fields:
        return True
    # An older KEY.json has no hash of its pages, so they are compared with KEY.md.
    markdown = (_read(destination, f"{key}.md") or b"").decode(errors="replace")
    return all(str(page.get("text")) in markdown for page in fields["pages"])


def saved(destination: Store) -> Iterator[tuple[str, str]]:
    """Yield each copy's path, with the name of the file that it was."""
    for batch in destination.list(SAVED_FOLDER):
        yield from ((e.key, e.key.removeprefix(SAVED_FOLDER).partition("/")[2]) for e in batch)


def _read(destination: Store, name: str) -> bytes | None:
    with suppress(InputError):  # Writing meets the same problem, and reports it.
        return destination.read(name)
    return None
