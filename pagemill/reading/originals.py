"""The source files that results were made from."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pagemill.core.errors import OutageError, PagemillError, SourceChanged
from pagemill.core.types import LocalFile
from pagemill.destination.sidecar_format import SourceEntry
from pagemill.source.records import formats
from pagemill.storage import Store


class Originals:
    """Fetches source files and packages' members. It opens SOURCE only on first use."""

    def __init__(self, open_store: Callable[[], Store], encoding: str | None) -> None:
        self._open_store = open_store
        self._encoding = encoding
        self._opened: Store | PagemillError | None = None
        self._lock = threading.Lock()

    @contextmanager
    def fetch(self, key: str, sha256: str | None) -> Iterator[Path]:
        """Give a local copy of the file. Raises `PagemillError` if it has changed or is gone."""
        with TemporaryDirectory(prefix="pagemill-") as folder:
            file = self._download(key, Path(folder, "original"))
            if sha256 not in (None, file.sha256):
                raise SourceChanged("the source file has changed since it was read")
            yield file.path

    def text(self, source: SourceEntry) -> str | None:
        """Read a text file, or return None if it has changed or cannot be read."""
        try:
            with self.fetch(source["key"], source.get("sha256")) as path:
                return formats.read_text(source["key"], path, self._encoding)
        except PagemillError:
            return None

    def _download(self, key: str, scratch: Path) -> LocalFile:
        store = self._store()
        try:
            if entry := store.stat(key):
                return store.fetch(entry, scratch)
        except OutageError as error:
            self._opened = error  # Wait for an outage once, and not again for every file.
            raise
        raise SourceChanged(f"it is no longer in {store.location}")

    def _store(self) -> Store:
        with self._lock:
            if self._opened is None:
                try:
                    self._opened = self._open_store()
                except PagemillError as error:
                    self._opened = error
        if isinstance(self._opened, PagemillError):
            raise type(self._opened)(*self._opened.args)
        return self._opened
