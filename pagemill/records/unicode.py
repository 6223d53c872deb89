"""Text that may hold lone surrogates, which JSON allows and UTF-8 does not."""

import hashlib
import re

_SURROGATE = re.compile("[\ud800-\udfff]")


def sendable(text: str) -> str:
    """The text as an engine can take it, at the same length."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text


def fingerprint(*texts: str) -> str:
    """A hash that tells sequences of texts apart."""
    digest = hashlib.sha256()
    for text in texts:
        digest.update(f"{len(text)}:{text}".encode(errors="surrogatepass"))
    return digest.hexdigest()
