"""Filling a local copy of a source file."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pagemill.core.errors import OutageError
from pagemill.core.types import LocalFile


def download(blocks: Iterable[bytes], scratch: Path) -> LocalFile:
    """Write the blocks to `scratch`, which is removed unless it is filled to the end."""
    digest = hashlib.sha256()
    try:
        scratch.parent.mkdir(parents=True, exist_ok=True)
        with scratch.open("wb") as file:
            for block in blocks:
                digest.update(block)
                file.write(block)
    except BaseException as error:
        with suppress(OSError):
            scratch.unlink()
        if isinstance(error, OSError):
            raise OutageError(
                f"cannot download to {scratch.parent} ({error.strerror}); free some space there "
                "or check its permissions, then run again"
            ) from None
        raise
    return LocalFile(scratch, digest.hexdigest())
