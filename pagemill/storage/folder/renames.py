"""Putting a finished temporary file in its place, durably."""

import errno
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)
_BUFFER = 8192
_MOST_TRIED = 16
"""Up to this fence, trying each earlier one's name is quicker than listing the folder."""


def new_file(temporary: Path) -> BinaryIO:
    """Open a temporary file for writing, in place of any that a killed writer left."""
    try:
        return temporary.open("xb", _BUFFER)
    except (FileNotFoundError, FileExistsError):
        make_folder(temporary.parent)
        temporary.unlink(missing_ok=True)
        return temporary.open("xb", _BUFFER)


def remove_earlier_staged(temporary: Path, number: int) -> None:
    """Delete earlier publishers' temporary files, so that a stalled one cannot publish."""
    folder, _, name = str(temporary).rpartition("/")
    stem = name.partition(".")[0]
    earlier: Iterable[int] = range(1, number)
    if number > _MOST_TRIED:
        names = (name.partition(".") for name in os.listdir(folder))  # noqa: PTH208
        found = (int(end) for start, _, end in names if start == stem and end.isdecimal())
        earlier = (other for other in found if other < number)
    for other in earlier:
        with suppress(FileNotFoundError):
            os.unlink(f"{folder}/{stem}.{other}")  # noqa: PTH108


def place(temporary: Path, path: Path, move: Callable[[Path, Path], None]) -> None:
    """Move a temporary file to `path`, making its folder if need be, and sync that folder."""
    while True:
        try:
            move(temporary, path)
        except FileNotFoundError:
            # Either a later publisher removed our file, or the folder is new or was just pruned.
            if not temporary.exists():
                raise
            with suppress(FileNotFoundError):
                make_folder(path.parent)
        else:
            _sync(path.parent)
            return


def link(temporary: Path, path: Path) -> None:
    """Publish a file only if `path` is free, as a rename that never replaces would."""
    try:
        path.hardlink_to(temporary)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        from filelock import FileLock

        with FileLock(temporary.with_name("create.lock")):
            if path.exists():
                raise FileExistsError(errno.EEXIST, "File exists") from None
            temporary.rename(path)


def make_folder(folder: Path) -> None:
    missing = []
    while not folder.is_dir():
        missing.append(folder)
        folder = folder.parent
    for folder in reversed(missing):
        try:
            folder.mkdir()
        except FileExistsError:
            # Another writer made it, and a third may have pruned it again: neither blocks us.
            if folder.is_symlink() or folder.is_file():
                raise
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    # Some network file systems cannot sync a folder, and have no need to.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
