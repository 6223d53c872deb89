"""File names are bytes and keys are Unicode. This maps between them without loss.

A byte that is not UTF-8 becomes a private-use character from U+EF80 to U+EFFF. So does each byte
of a character that is already in that range, which keeps the mapping one to one.
"""

import os
import re

_BASE = 0xEF00
_NEEDS_ESCAPE = re.compile("[\udc80-\udcff\uef80-\uefff]")
_ESCAPES = {_BASE + byte: 0xDC00 + byte for byte in range(0x80, 0x100)}


def to_key(name: str) -> str:
    if name.isascii():
        return name
    return _NEEDS_ESCAPE.sub(_escape, os.fsencode(name).decode("utf-8", "surrogateescape"))


def to_name(key: str) -> str:
    if key.isascii():
        return key
    return os.fsdecode(key.translate(_ESCAPES).encode("utf-8", "surrogateescape"))


def _escape(match: re.Match[str]) -> str:
    return "".join(chr(_BASE + byte) for byte in match[0].encode("utf-8", "surrogateescape"))
