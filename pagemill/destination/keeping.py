"""When a published result stays in DEST, so that it never gets worse by accident.

`pagemill.kinds.best_units` applies the same rule to a document's pages and chunks.
"""

from pagemill.core.errors import Fault, InputError, NotADocument
from pagemill.destination.result import Result
from pagemill.destination.sidecar import Published

_WORST_FIRST = ("failed", "partial", "done")


def stays_despite(error: Fault | None, published: Published | None) -> bool:
    """Whether what is published stays, now that its whole document has failed with this error."""
    is_failure = error is not None and not isinstance(error, NotADocument)
    return is_failure and published is not None and bool(published["files"])


def is_worse(result: Result, content_hash: str | None, published: Published) -> bool:
    """Whether the same source now has a worse status, as when the earlier units are lost."""
    statuses = {result.status, published["status"]}
    if content_hash != published["content_hash"] or not statuses <= set(_WORST_FIRST):
        return False
    return _WORST_FIRST.index(result.status) < _WORST_FIRST.index(published["status"])


def emptied_file() -> InputError:
    """The failure of a source file that has results, and is now empty."""
    return InputError(
        "empty",
        "the file now has no bytes, so its results stay; copy it again, or delete it and prune",
    )
