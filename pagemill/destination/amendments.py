"""Amendments: a person's edits and withdrawals, as DEST keeps them. The ledger has a copy."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from pydantic import TypeAdapter

from pagemill.core.errors import InputError, NotADocument
from pagemill.destination.layout import AMENDMENTS_FOLDER
from pagemill.storage import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Amendment:
    kind: Literal["edit", "withdrawal"]
    id: str
    """The identity of the edited page, or a hash of the withdrawn key."""
    key: str
    at: str
    """When it was made or undone. Of two versions of one amendment, the later holds."""
    undone: bool = False
    """An undone amendment is kept, so that a restored backup cannot bring it back."""
    content: str | None = None
    """A hash of how the edited page looks, or of the withdrawn file's bytes."""
    page: int | None = None
    text: str | None = None


_ADAPTER = TypeAdapter(Amendment)


def withdrawn(key: str) -> NotADocument:
    """Why a withdrawn work, or a new copy of it, is skipped."""
    message = f"{key} has been withdrawn; `pagemill withdraw --undo` lets it in again"
    return NotADocument("withdrawn", message)


def write(destination: Store, amendment: Amendment) -> None:
    name = f"{AMENDMENTS_FOLDER}{amendment.kind}-{amendment.id}.json"
    destination.write(name, _ADAPTER.dump_json(amendment, indent=2) + b"\n")


def read_all(destination: Store) -> Iterator[Amendment]:
    def read(name: str) -> Amendment | None:
        try:
            return _ADAPTER.validate_json(destination.read(name) or b"")
        except (ValueError, InputError):
            logger.warning("%s in DEST is damaged, and is ignored. Restore it, then --adopt.", name)
            return None

    with ThreadPoolExecutor(16) as threads:
        for batch in destination.list(AMENDMENTS_FOLDER):
            yield from filter(None, threads.map(read, (entry.key for entry in batch)))
