"""Trying out a store's rights, for `doctor`."""

import uuid
from collections.abc import Callable

from pagemill.core.checks import Check
from pagemill.core.errors import PagemillError
from pagemill.storage.store import UNFENCED, Fence, Store

_Finding = tuple[bool | None, str, str | None]


def diagnose(store: Store, writable: bool) -> list[Check]:
    if not writable:
        return [_attempt(f"read {store.location}", lambda: _try_reading(store))]
    return [_attempt(f"write to {store.location}", lambda: _try_writing(store))]


def _attempt(name: str, trial: Callable[[], _Finding]) -> Check:
    try:
        return Check(name, *trial())
    except PagemillError as error:
        # Storage words every problem as "cause; remedy", also those that the ledger keeps as text.
        detail, separator, remedy = str(error).rpartition("; ")
        return Check(name, False, *((detail, remedy) if separator else (remedy, None)))


def _try_reading(store: Store) -> _Finding:
    batch = next(store.list(), None)
    if not batch:
        return None, "it can be listed, and is empty", "check the location"
    entry = next((entry for entry in batch if not entry.problem), batch[0])
    with store.open(entry) as stream:
        stream.read(1)
    return True, "listed it and read a file", None


def _try_writing(store: Store) -> _Finding:
    key = f"_pagemill/doctor-{uuid.uuid4().hex}"
    store.create(key, b"first")
    try:
        exclusive = not store.create(key, b"second") and store.read(key) == b"first"
        store.write(key, b"third", Fence(1, lambda: True))
    finally:
        store.delete(key)
    if not exclusive or store.refuses_conditions:
        return None, UNFENCED, "upgrade the server, or run one worker"
    return True, "wrote, read and deleted a file", None
