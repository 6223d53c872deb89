"""Records from JSON Lines, from a JSON array, or from objects that follow one another."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from pagemill.core.errors import InputError, NotADocument
from pagemill.core.types import BadLine
from pagemill.core.unicode import first_surrogate
from pagemill.source.records import encoding
from pagemill.source.records.record import (
    LONGEST,
    Numbered,
    Record,
    Wanted,
    bad_line,
    members,
    too_long_line,
    undecodable_line,
)

_DECODER = json.JSONDecoder()
_PADDING = " \t\r\n\ufeff\x1a\x1e"
"""Joined files bring byte order marks along, DOS an end mark, and RFC 7464 a record mark."""
_LINE_BREAK = re.compile(r"[\r\n][ \t\r\n]*")
_NEXT_TOKEN = re.compile(f"[^{_PADDING},]")
_LONGEST_TOKEN = 16
_LONGEST_INDENT = 1000


def read(blocks: Iterator[str], wanted: Wanted) -> Iterator[Numbered | BadLine]:
    """Read records in any of the three layouts. The content tells which, since suffixes do not."""
    head = next(blocks, "")
    blocks = chain([head], blocks)
    items = _lines(encoding.lines(blocks)) if _is_line_a_record(head) else _Values(blocks).read()
    first = list(islice(items, 1))
    if first and not isinstance(first[0], BadLine) and not wanted(first[0][1].fields):
        first += islice(items, 1)
        if len(first) == 1:
            yield from _unwrapped(*first[0])
            return
    yield from chain(first, items)


def _is_line_a_record(head: str) -> bool:
    lines = (line.rstrip() for line in head.lstrip(_PADDING).split("\n", 50))
    first, *others = list(filter(None, lines)) or [""]
    if not others:
        return not first.startswith("[")
    if not first.startswith(("[", "{")) or _is_json(first):
        return True
    # The first line either opens a value that spans lines, or is a broken record.
    opens = first.endswith(("[", "{")) or (first.startswith("[") and first.endswith(","))
    return not opens and any(line.startswith("{") and _is_json(line) for line in others)


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _unwrapped(number: int, record: Record) -> Iterator[Numbered | BadLine]:
    """Read the records inside a file's only object, unless that is one of our result files."""
    if "format_version" in record.fields:
        raise NotADocument("sidecar", "it is one of pagemill's own result files")
    lists = [
        member
        for member in members(record.line)
        if isinstance(value := record.fields[member.name], list)
        and any(isinstance(item, dict) for item in value)
    ]
    if len(lists) == 1:
        yield from _Values(iter([record.line[lists[0].value_start : lists[0].end]])).read()
    else:
        yield number, record


def _lines(lines: Iterable[str]) -> Iterator[Numbered | BadLine]:
    for number, line in enumerate(lines, 1):
        if line.startswith(encoding.TOO_LONG):
            yield too_long_line(number)
        elif line := line.strip(_PADDING).removesuffix(",").rstrip():
            try:
                yield _item(number, line, json.loads(line))
            except (ValueError, RecursionError) as error:
                yield _not_json(number, error)


def _item(number: int, line: str, value: object) -> Numbered | BadLine:
    if first_surrogate(line) is not None:
        return undecodable_line(number)
    if not isinstance(value, dict):
        return bad_line(number, 'holds JSON that is not an object like {"text": "..."}')
    return number, Record(line, value)


def _not_json(number: int, error: Exception) -> BadLine:
    if isinstance(error, json.JSONDecodeError):
        detail = error.msg.removesuffix(" at").removesuffix(" starting").lower()
    else:
        detail = "it is nested too deeply, or has a number of thousands of digits"
    return bad_line(number, f"is not valid JSON ({detail}); mend it or remove it")


class _ValueTooLong(Exception):
    pass


class _Values:
    """Reads values that may span lines, holding little more than one at a time."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self._text = ""
        self._place = 0
        self._line = 1
        self._indent: str | None = None
        """What stands before the value on its line, if that is only white space."""

    def read(self) -> Iterator[Numbered | BadLine]:
        in_array = False
        while token := self._next_token():
            if token == ("]" if in_array else "["):
                in_array = not in_array
                self._move(self._place + 1)
                continue
            number = self._line
            try:
                yield _item(number, *self._value())
            except (ValueError, RecursionError, _ValueTooLong) as error:
                is_long = isinstance(error, _ValueTooLong)
                broken = too_long_line(number) if is_long else _not_json(number, error)
                if self._indent is None or not self._skip_to(f"\n{self._indent}{{"):
                    message = f"{broken.error}, as no record was found after it"
                    raise InputError(broken.error.cause, message) from None
                yield broken
        if in_array:
            raise InputError("damaged", "the JSON array is not closed; the file may be cut off")

    def _next_token(self) -> str:
        while not (token := _NEXT_TOKEN.search(self._text, self._place)):
            self._move(max(self._place, len(self._text) - _LONGEST_INDENT))
            if not self._read_more():
                return ""
        _, new_line, indent = self._text[self._place : token.start()].rpartition("\n")
        self._indent = indent if new_line else None
        self._move(token.start())
        return token[0]

    def _value(self) -> tuple[str, object]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._place)
            except json.JSONDecodeError as error:
                at_end = error.pos + _LONGEST_TOKEN > len(self._text)
                if (at_end or error.msg.startswith("Unterminated")) and self._read_more():
                    continue
                raise
            line = _LINE_BREAK.sub("", self._text[self._place : end])
            self._move(end)
            return line, value

    def _skip_to(self, opening: str) -> bool:
        while (found := self._text.find(opening, self._place)) < 0:
            self._move(max(self._place, len(self._text) - len(opening)))
            if not self._read_more():
                return False
        self._move(found)
        return True

    def _move(self, place: int) -> None:
        self._line += self._text.count("\n", self._place, place)
        self._place = place

    def _read_more(self) -> bool:
        """At least double the buffer, so that a long value is not parsed over and over."""
        held = self._text[self._place :]
        if len(held) > LONGEST:
            raise _ValueTooLong
        pieces, added = [held], 0
        for block in self._blocks:
            pieces.append(block)
            added += len(block)
            if added > len(held):
                break
        if added:
            self._text, self._place = "".join(pieces), 0
        return added > 0
