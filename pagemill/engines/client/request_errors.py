"""The ways in which a request can fail to get a reply, before anyone knows whose fault it is."""

import json
import random
import re
import time
from collections.abc import Iterable
from email.utils import parsedate_to_datetime

import orjson

MESSAGE_LENGTH = 400
ECHO_LENGTH = 12
"""A run of this many characters that is also in the prompt counts as an echo of it."""

_ECHOED_FIELD = re.compile(r"""(input_value=|['"]input['"]: ).*""", re.DOTALL)
_ENCODED = re.compile(r"[A-Za-z0-9+/=]{48,}|(\\+u[0-9a-fA-F]{4})+|(?<=Bearer )\S+")


class RequestError(Exception):
    """A request got no reply. The message is safe to show and to store."""


class Busy(RequestError):
    """The server turned the request away for now."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unreachable(RequestError):
    """The request never got to the server."""


class AmbiguousError(RequestError):
    """It may be this request's fault, or the server's. A canary tells which."""

    cause = "server-error"


class Rejected(AmbiguousError):
    """The server answered with an error."""

    def __init__(self, message: str, status: int, server_text: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.server_text = server_text
        """The server's own message. It may quote the prompt, so it is never shown."""
        if 400 <= status < 500:
            self.cause = "rejected"

    def mentions(self, phrases: Iterable[str]) -> bool:
        return any(phrase in self.server_text for phrase in phrases)


class Unfinished(AmbiguousError):
    """The stream ended in good order, but with no finish reason."""

    cause = "cut-stream"


class ConnectionBroken(Unfinished):
    """The connection broke."""


class Silence(AmbiguousError):
    """No token came for too long."""

    cause = "silent-stream"


def backoff(tries: int, longest: float = 5.0) -> float:
    """Seconds to wait after this many tries in a row, with jitter."""
    return min(longest, 0.05 * 2.0 ** min(tries, 20)) * random.uniform(0.5, 1)


def retry_after(header: str | None) -> float:
    """Seconds, from either form of the Retry-After header."""
    if not header:
        return 0.0
    if re.fullmatch(r"\d+(\.\d+)?", header.strip()):
        return float(header)
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except ValueError:
        return 0.0


def read_error(error: object) -> tuple[str, int | None]:
    """The message and the status code in any engine's error body."""
    if isinstance(error, bytes):
        try:
            return read_error(orjson.loads(error))
        except orjson.JSONDecodeError:
            return error.decode(errors="replace"), None
    if isinstance(error, list):
        return "; ".join(read_error(item)[0] for item in error), None
    if not isinstance(error, dict):
        return str(error), None
    inner = next(filter(None, map(error.get, ("error", "detail", "message", "msg"))), "")
    message, code = read_error(inner)
    own = str(error.get("code"))
    return message, code or (int(own) if re.fullmatch(r"[45]\d\d", own) else None)


def scrub(message: str, key: str | None, texts: Iterable[str] = ()) -> str:
    """A server's message on one line, without the key or any echo of `texts`."""
    if key:
        message = message.replace(key, "…")
    message = " ".join(_ECHOED_FIELD.sub(r"\1…", message).split())[: MESSAGE_LENGTH + ECHO_LENGTH]
    hidden = bytearray(len(message))
    for form in {form for text in texts for form in _forms(text)}:
        size = max(4, min(ECHO_LENGTH, len(form)))
        for start in range(len(message) - size + 1):
            if message[start : start + size] in form:
                hidden[start : start + size] = b"\1" * size
    shown = "".join("…" if hide else letter for letter, hide in zip(message, hidden, strict=True))
    return re.sub("…+", "…", _ENCODED.sub("…", shown[:MESSAGE_LENGTH]))


def _forms(text: str) -> list[str]:
    """The ways in which a server may quote a text."""
    quoted = (repr(text), ascii(text), json.dumps(text), json.dumps(text, ensure_ascii=False))
    return [" ".join(form.split()) for form in (text, *(form[1:-1] for form in quoted))]
