"""The few documents that a child keeps open."""

import stat
from collections.abc import Sequence
from pathlib import Path

from pagemill.core.errors import InputError, NotADocument, SourceChanged
from pagemill.documents import limits
from pagemill.documents.formats.page import OpenDocument
from pagemill.documents.formats.pdf import Pdf, release_caches
from pagemill.documents.formats.raster import Raster
from pagemill.documents.formats.signatures import HEAD_BYTES, identify

_OPEN_DOCUMENTS = 4


class OpenDocumentCache:
    def __init__(self, passwords: Sequence[str]) -> None:
        self.passwords = passwords
        self._open: dict[tuple[int, ...], OpenDocument] = {}
        """By the file's identity and version, with the most recently used last."""

    def get(self, path: Path) -> OpenDocument:
        try:
            status = path.stat()
            version = status.st_size, status.st_mtime_ns, status.st_ctime_ns
            key = status.st_dev, status.st_ino, hash(path), *version
            if not stat.S_ISREG(status.st_mode):
                raise NotADocument("not-a-document", "It is not a regular file.")
            limits.check_file(status.st_size)
            document = self._open.pop(key, None) or self._load(path)
        except FileNotFoundError:
            raise SourceChanged(f"{path.name} disappeared while it was being read.") from None
        except PermissionError:
            raise InputError(
                "unreadable", "The file may not be read. Check its permissions."
            ) from None
        self._open[key] = document
        if len(self._open) > _OPEN_DOCUMENTS:
            self._open.pop(next(iter(self._open))).close()
        return document

    def clear(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
        release_caches()

    def _load(self, path: Path) -> OpenDocument:
        with path.open("rb") as file:
            kind = identify(file.read(HEAD_BYTES), path.suffix)
        return Pdf(path, self.passwords) if kind == "pdf" else Raster(path, kind)
