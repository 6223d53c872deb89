"""Which files are packages, and how their members' names become keys."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator

from pagemill.core import user_files

_SUFFIX = r"\.(?:zip|cbz|tar|cbt|t[gx]z|tbz2?|tzst|tar\.(?:gz|bz2|xz|zst))"
_PACKAGE = re.compile(rf"{_SUFFIX}\Z", re.IGNORECASE)
_PACKAGE_IN_PATH = re.compile(rf"{_SUFFIX}(?=/|\Z)", re.IGNORECASE)
_WESTERN = re.compile(rb"(?:[\0-\x7f]|(?:[\x80-\x9b\xa0-\xa5\xe1]{1,2})(?![\x80-\xff]))*")
"""Names whose only other bytes are accented letters of DOS, with ASCII between them."""


def is_package(key: str) -> bool:
    return _PACKAGE.search(key) is not None


def stem(key: str) -> str:
    """A package's key without its suffix."""
    return _PACKAGE.sub("", key)


def possible_packages(key: str) -> Iterator[str]:
    """Those starts of a key that are named like packages, the outermost first."""
    return (key[: match.end()] for match in _PACKAGE_IN_PATH.finditer(key))


def decoder(names: Iterable[bytes], encoding: str | None) -> Callable[[bytes], str]:
    """How to read the names of one package that does not say what their encoding is."""
    legacy = b"\n".join(name for name in names if not _is_utf8(name))
    if legacy and not encoding:
        is_western = _WESTERN.fullmatch(legacy)
        encoding = "cp850" if is_western else user_files.encoding_of(legacy[: 2**16])

    def decode(name: bytes) -> str:
        try:
            return name.decode("utf-8" if _is_utf8(name) else encoding or "cp850")
        except UnicodeError:
            return name.decode("cp850")

    return decode


def _is_utf8(name: bytes) -> bool:
    return name.decode(errors="ignore").encode() == name


def as_path(name: str) -> str:
    """A name as a path that stays inside its package. As in `unzip`, `..` is dropped."""
    name = re.sub(r"\A[A-Za-z]:(?=/)", "", unicodedata.normalize("NFC", name).replace("\\", "/"))
    return "/".join(part for part in name.split("/") if part not in ("", ".", "..")) or "_"


def unused(path: str, taken: set[str]) -> str:
    """Take this path, or one like `p1 (2).png` if another member has it."""
    start, suffix = posixpath.splitext(path)
    copy = len(taken) + 1 if f"{start} (9){suffix}" in taken else 2
    while path in taken:
        path, copy = f"{start} ({copy}){suffix}", copy + 1
    taken.add(path)
    return path
