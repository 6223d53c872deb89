"""What a script can tell the scripted engine to do with a request, besides answering it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Say:
    """A reply with more to it than text."""

    text: str
    finish_reason: str = "stop"
    reasoning: str | None = None


@dataclass(frozen=True)
class Status:
    """An HTTP error in the dialect's shape."""

    code: int
    message: str = "scripted error"
    retry_after: float | str | None = None


@dataclass(frozen=True)
class StreamError:
    """An error event inside a 200 stream, after `text`."""

    code: int = 500
    message: str = "scripted error"
    text: str = ""


@dataclass(frozen=True)
class Cut:
    """The stream ends after `text` with no finish reason: abruptly, or with a tidy [DONE]."""

    text: str = "half a "
    tidy: bool = False


@dataclass(frozen=True)
class Drop:
    """The connection closes before any byte of a reply."""


@dataclass(frozen=True)
class Hang:
    """This one stream sends `text` and then only pings, until the client leaves."""

    text: str = ""


@dataclass(frozen=True)
class Loop:
    """`text` again and again, until the client leaves or max_tokens is reached."""

    text: str = "and so on "


@dataclass(frozen=True)
class Freeze:
    """The whole engine stops generating, for good unless `seconds` is given. /health stays 200."""

    seconds: float | None = None


@dataclass(frozen=True)
class Die:
    """The engine dies with all that is in it, and is back on its port after `back_after` seconds.

    With None it stays dead; a process exits.
    """

    back_after: float | None = None
