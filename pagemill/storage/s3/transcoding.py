"""Getting an object as it is stored from Google Cloud Storage, which unpacks gzip on the way.

An unpacked reply has no length and ignores ranges. Asking for gzip prevents it, but is done only
after such a reply, since other servers would take it as permission to compress any object.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

_wants_gzip = ContextVar("wants_gzip", default=False)


def accept_gzip(request: Any, **_: object) -> None:
    """A `before-send` handler. Google alters this header in transit, so it must not be signed."""
    if _wants_gzip.get():
        request.headers["Accept-Encoding"] = "gzip"


def as_stored(operation: Callable[..., Any], **parameters: Any) -> Any:
    """The reply to a GET or a HEAD, asked for again if the server unpacked the object."""
    reply = operation(**parameters)
    if not is_unpacked(reply):
        return reply
    if "Body" in reply:
        reply["Body"].close()
    token = _wants_gzip.set(True)
    try:
        return operation(**parameters)
    finally:
        _wants_gzip.reset(token)


def is_unpacked(reply: Any) -> bool:
    stored = reply["ResponseMetadata"]["HTTPHeaders"].get("x-goog-stored-content-encoding")
    return bool(stored == "gzip" and reply.get("ContentEncoding") != "gzip")


def stored_size(reply: Any) -> int | None:
    """The whole object's size, if the reply gives it."""
    size = (
        reply["ResponseMetadata"]["HTTPHeaders"].get("x-goog-stored-content-length")
        or reply.get("ContentRange", "").rpartition("/")[2]
        or reply.get("ContentLength")
    )
    return None if size is None else int(size)
