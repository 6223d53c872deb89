"""Turning a file's bytes into text, in the encoding that they show."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from pagemill.errors import InputError, SettingsError
from pagemill.records.record import LONGEST, too_large

_MARK_ERRORS = "pagemill-mark"
_UNDECODABLE = "\udcff"
codecs.register_error(_MARK_ERRORS, lambda error: (_UNDECODABLE, getattr(error, "end", 0)))

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ASCII = bytes(range(128))
_CONTROLS = bytes([*range(9), *range(14, 26), *range(28, 32)])
# What other scripts and Central European letters look like when read as Windows-1252.
_NOT_WESTERN = re.compile(
    rb"[\x81\x8d\x8f\x90\x9d]|([\x80-\xff])(?!\1)[\x80-\xff]{2,}"
    rb"|[a-z][\xb1\xb3\xb6\xb9\xbc\xbf][a-z]"
)
_WESTERN_UTF8 = re.compile("[\xa0-\u017f\u2010-\u203a]")


def check_name(encoding: str | None) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise SettingsError(
            f"--encoding {encoding!r} is not a text encoding; give one like cp1251 or shift_jis"
        ) from None


def decode(blocks: Iterable[bytes], fallback: str | None) -> Iterator[str]:
    """Blocks of text. Bytes that do not decode become lone surrogates, which no text holds.

    `fallback` is the encoding of a file that is neither UTF-8 nor marked as UTF-16 or UTF-32.
    """
    blocks = iter(blocks)
    for block in blocks:
        if not block.isascii() or b"\0" in block or b"\x1b" in block:
            break
        # ASCII reads alike in all the candidates, so the choice can wait for evidence.
        yield block.decode()
    else:
        return
    if block[:-4].isascii():
        block += next(blocks, b"")
    decoder = codecs.getincrementaldecoder(_choose(block, fallback))(_MARK_ERRORS)
    for data in chain([block], blocks):
        yield decoder.decode(data)
    yield decoder.decode(b"", final=True)


def lines(blocks: Iterable[str]) -> Iterator[str]:
    """Lines with their endings, which may be LF, CRLF or CR."""
    held: list[str] = []
    size = 0
    for block in blocks:
        held.append(block)
        size += len(block)
        if size > LONGEST:
            raise too_large("a line")
        if "\n" in block or "\r" in block:
            whole = io.StringIO("".join(held), newline="").readlines()
            held = [] if whole[-1].endswith("\n") else [whole.pop()]
            size = sum(map(len, held))
            yield from whole
    yield from io.StringIO("".join(held), newline="")


def _choose(sample: bytes, fallback: str | None) -> str:
    for mark, name in _BYTE_ORDER_MARKS.items():
        if sample.startswith(mark):
            return name
    # Nearly every other byte of UTF-16 is zero in Latin text, and at least its spaces' in others.
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if abs(even - odd) > max(len(sample) / 20, 8 * min(even, odd), 1):
        return "utf-16-be" if even > odd else "utf-16-le"
    as_utf8 = codecs.getincrementaldecoder("utf-8")(_MARK_ERRORS).decode(sample)
    wrong = as_utf8.count(_UNDECODABLE)
    right = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - wrong
    if fallback and (wrong or not right):
        return fallback
    if len(sample) - len(sample.translate(None, _CONTROLS)) > max(len(sample) / 20, 8):
        raise InputError("damaged", "the file holds binary data, not text; replace or exclude it")
    if right >= wrong and (right or sample.isascii()):
        return "utf-8"
    high = len(sample.translate(None, _ASCII))
    if sum(len(match[0]) for match in _NOT_WESTERN.finditer(sample)) > high / 3:
        raise InputError(
            "encoding",
            "the file is not UTF-8, UTF-16 or Windows-1252; name its encoding with --encoding",
        )
    # In a mix of the two, UTF-8 shows the other lines up as bad. Windows-1252 would hide them.
    return "utf-8" if _WESTERN_UTF8.search(as_utf8) else "cp1252"
