"""What the readers of ZIP and TAR share."""

import io
from typing import BinaryIO, NamedTuple

from pagemill.core.errors import InputError
from pagemill.storage.packages import limits
from pagemill.storage.packages.spans import Span
from pagemill.storage.store import Step

__all__ = ["LINK", "Member", "Step", "damaged", "header_stream"]

LINK = "unsupported-format", "the member is a link, which is not followed; pack the file itself"
_HEADER_BUFFER = 2**16


class Member(NamedTuple):
    """A file in a package, as the package's index holds it."""

    path: str
    size: int
    steps: tuple[Step, ...]
    fault: tuple[str, str] | None = None
    """Why it cannot be read: a cause and a message."""
    container: str = ""
    """The path of the nested package that holds it, if one does."""


def damaged(problem: str) -> InputError:
    return InputError("damaged", f"the package {problem}; copy or download it again")


def header_stream(package: Span) -> BinaryIO:
    """A stream for `zipfile` and `tarfile`, which read as much as a header tells them to."""
    return _Bounded(package.open(_HEADER_BUFFER).detach(), _HEADER_BUFFER)  # type: ignore[attr-defined]


class _Bounded(io.BufferedReader):
    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > limits.DIRECTORY_BYTES:
            most = limits.DIRECTORY_BYTES // 2**20
            raise limits.OverLimit(f"lists its members in over the limit of {most} MB")
        return super().read(size)
