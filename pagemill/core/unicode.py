"""Helpers for text that may hold lone surrogates, which JSON allows and UTF-8 does not."""

import hashlib
import re

_SURROGATE = re.compile("[\ud800-\udfff]")


def first_surrogate(text: str) -> int | None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return error.start
    return None


def sendable(text: str) -> str:
    """Replace lone surrogates, which engines refuse, without changing the text's length."""
    return text if first_surrogate(text) is None else _SURROGATE.sub("\ufffd", text)


def printable(text: str, longest: int) -> str:
    """A name from a user's file, made fit for a message."""
    if len(text) > longest:
        text = text[: longest - 1] + "…"
    return text if text.isprintable() else repr(text)[1:-1]


def fingerprint(*texts: str) -> str:
    """A hash that tells sequences of texts apart."""
    digest = hashlib.sha256()
    for text in texts:
        digest.update(f"{len(text)}:{text}".encode(errors="surrogatepass"))
    return digest.hexdigest()
