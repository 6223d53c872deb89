"""Putting a finished temporary file in its place, durably."""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


def remove_earlier_staged(temporary: Path, number: int) -> None:
    """Delete earlier publishers' temporary files, so that a stalled one cannot publish."""
    for name in os.listdir(temporary.parent):  # noqa: PTH208
        stem, _, suffix = name.partition(".")
        if stem == temporary.stem and suffix.isdecimal() and int(suffix) < number:
            temporary.with_name(name).unlink(missing_ok=True)


def place(temporary: Path, path: Path, move: Callable[[Path, Path], None]) -> None:
    """Move a temporary file to `path`, making its folder if need be, and sync that folder."""
    while True:
        try:
            make_folder(path.parent)
            move(temporary, path)
        except FileNotFoundError:
            # Either a later publisher removed our file, or a delete pruned the new folder.
            if not temporary.exists():
                raise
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
