"""Turning a file's bytes into text, in the encoding that they show."""

import codecs
import io
from collections.abc import Callable, Iterable, Iterator

from pagemill.core import user_files
from pagemill.core.errors import InputError, SettingsError
from pagemill.source.records.record import LONGEST

_MARK_ERRORS = "pagemill-mark"
_UNDECODABLE = "\udcff"
codecs.register_error(_MARK_ERRORS, lambda error: (_UNDECODABLE, getattr(error, "end", 0)))

TOO_LONG = "\udcfe"
"""What `lines` gives in place of a line that is over the limit. No decoded text holds it."""

Note = Callable[[str], object] | None
"""Called with a file's encoding before any text comes, and again if later bytes change it."""

_ASCII = bytes(range(128))
_ENOUGH_EVIDENCE, _MOST_HELD = 200, 8 * 2**20


def check_name(encoding: str | None) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise SettingsError(
            f"--encoding {encoding!r} is not a text encoding; give one like cp1251 or shift_jis"
        ) from None


def decode(blocks: Iterable[bytes], fallback: str | None, note: Note = None) -> Iterator[str]:
    """Decode blocks. Bytes that do not decode become lone surrogates, which no text holds.

    `fallback` is the encoding of a file that is neither UTF-8 nor marked as UTF-16 or UTF-32.
    """
    note = note or (lambda name: None)
    note("utf-8")
    blocks = iter(blocks)
    for block in blocks:
        if not block.isascii() or b"\0" in block or b"\x1b" in block:
            break
        # ASCII reads alike in all the candidates, so the choice can wait for evidence.
        yield block.decode()
    else:
        return
    sample, damage = _read_ahead(block, blocks)
    if not (name := user_files.encoding_of(sample, fallback)):
        raise InputError("damaged", "the file holds binary data, not text; replace or exclude it")
    note(name)
    decoder = codecs.getincrementaldecoder(name)(_MARK_ERRORS)
    yield decoder.decode(sample)
    if damage:
        raise damage
    for data in blocks:
        yield decoder.decode(data)
    yield decoder.decode(b"", final=True)


def lines(blocks: Iterable[str]) -> Iterator[str]:
    """Lines with their endings, which may be LF, CRLF or CR. See also `TOO_LONG`."""
    held: list[str] = []
    size = 0
    for block in blocks:
        end = min(at for at in (block.find("\n"), block.find("\r"), len(block)) if at >= 0)
        if held and held[-1].endswith("\r") and block and not block.startswith("\n"):
            yield "".join(held)
            held, size = [], 0
        if size + end > LONGEST:
            held = [TOO_LONG, block[end:]]
        elif block:
            held.append(block)
        size += len(block)
        if end < len(block):
            whole = io.StringIO("".join(held), newline="").readlines()
            held = [] if whole[-1].endswith("\n") else [whole.pop()]
            size = sum(map(len, held))
            yield from whole
    yield from io.StringIO("".join(held), newline="")


def _read_ahead(block: bytes, blocks: Iterator[bytes]) -> tuple[bytes, InputError | None]:
    """The block and enough of the next to tell their encoding, and any error that cut it short."""
    held, size, evidence = [block], len(block), len(block.translate(None, _ASCII))
    try:
        while evidence < _ENOUGH_EVIDENCE and size < _MOST_HELD:
            if (more := next(blocks, None)) is None:
                break
            held.append(more)
            size, evidence = size + len(more), evidence + len(more.translate(None, _ASCII))
    except InputError as damage:
        return b"".join(held), damage
    return b"".join(held), None
