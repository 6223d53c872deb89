"""An `ocr` job's DEST as another job's source, with each KEY.json under the name KEY."""

import builtins
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from pagemill.core import jsontext
from pagemill.core.errors import InputError
from pagemill.core.types import LocalFile
from pagemill.storage.store import Entry, Skip, SourceView, Store

_JOB_FILE = "_pagemill/job.json"
_SIDECAR = ".json"
_MARK = "result:"


def holds_ocr_results(store: Store) -> bool:
    with suppress(InputError, ValueError, LookupError, TypeError):
        if store.only is None and store.stat(_JOB_FILE):
            return bool(jsontext.loads(store.read(_JOB_FILE) or b"")["kind"] == "ocr")
    return False


def is_ocr_result(entry: Entry) -> bool:
    """Whether an entry stands for a KEY.json."""
    return entry.stamp.startswith(_MARK)


class OcrResults(SourceView):
    """Hides the results' Markdown and figures. Any other file keeps its own name."""

    def _list(self, prefix: str, skip: Skip | None) -> Iterator[builtins.list[Entry]]:
        def skips(folder: str) -> bool:
            return folder.endswith(".figures") or bool(skip and skip(folder))

        for batch in self._store.list(prefix, skips):
            if entries := [_shown(entry) for entry in batch if not entry.key.endswith(".md")]:
                yield entries

    def stat(self, key: str) -> Entry | None:
        result = self._store.stat(key + _SIDECAR)
        return _shown(result) if result else self._store.stat(key)

    def read(self, key: str) -> bytes | None:
        return self._store.read(key + _SIDECAR) or self._store.read(key)

    def open(self, entry: Entry) -> BinaryIO:
        return self._store.open(_stored(entry))

    def fetch(self, entry: Entry, scratch: Path) -> LocalFile:
        return self._store.fetch(_stored(entry), scratch)


def _shown(entry: Entry) -> Entry:
    if not entry.key.endswith(_SIDECAR):
        return entry
    return replace(entry, key=entry.key.removesuffix(_SIDECAR), stamp=_MARK + entry.stamp)


def _stored(entry: Entry) -> Entry:
    if not is_ocr_result(entry):
        return entry
    return replace(entry, key=entry.key + _SIDECAR, stamp=entry.stamp.removeprefix(_MARK))
