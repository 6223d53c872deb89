"""What a listing must read from inside a file, such as a package's members or a book's pages."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pagemill.core import jsontext
from pagemill.core.batches import batched
from pagemill.core.errors import InputError, SourceChanged
from pagemill.storage.store import Entry

_AT_ONCE = 16


class Indexes:
    """Makes files' indexes. A subclass keeps them, so that an unchanged file is read only once."""

    def read(
        self, entries: Sequence[Entry], version: str, make: Callable[[Entry], Any]
    ) -> Iterator[Any]:
        """Yield the JSON value that `make` gives for each file, or the error that it raises.

        `version` changes when `make` would give something else for the same file.
        """

        def made(entry: Entry) -> str | Exception:
            try:
                return jsontext.dumps(make(entry))
            except (InputError, SourceChanged) as error:
                return error

        for batch in batched(entries, _AT_ONCE):
            stamps = {entry.key: f"{version}:{entry.stamp}" for entry in batch}
            found: dict[str, str | Exception] = dict(self._load(stamps))
            if unknown := [entry for entry in batch if entry.key not in found]:
                with ThreadPoolExecutor(_AT_ONCE, "index") as threads:
                    for entry, index in zip(unknown, threads.map(made, unknown), strict=True):
                        found[entry.key] = index
                        if isinstance(index, str):
                            self._save(entry.key, stamps[entry.key], index)
            for index in (found[entry.key] for entry in batch):
                yield jsontext.loads(index) if isinstance(index, str) else index

    def _load(self, stamps: Mapping[str, str]) -> Mapping[str, str]:
        """The indexes that were kept under these keys and stamps."""
        return {}

    def _save(self, key: str, stamp: str, index: str) -> None:
        pass
