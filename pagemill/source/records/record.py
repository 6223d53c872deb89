"""A record, kept as the JSON that it came in so that no field changes on its way through."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pagemill.core import jsontext
from pagemill.core.errors import InputError
from pagemill.core.types import BadLine, Json

LONGEST = 128 * 2**20
"""The most characters in one record or text file."""

Wanted = Callable[[Json], bool]
"""Whether these field names include what the job reads. It tells a header from a title."""

_DECODER = json.JSONDecoder()
_BETWEEN_TOKENS = re.compile(r"[\s,:]*")


@dataclass(frozen=True, slots=True)
class Record:
    line: str
    """A JSON object on one line."""
    fields: Json

    @classmethod
    def of(cls, fields: Json) -> "Record":
        return cls(json.dumps(fields, ensure_ascii=False), fields)

    def extended(self, added: Json) -> bytes:
        """The line with more fields at its end, in place of any of the same name."""
        own = self.line[1:-1].strip()
        if not self.fields.keys().isdisjoint(added):
            spans = (span for span in members(self.line) if span.name not in added)
            own = ",".join(self.line[span.start : span.end] for span in spans)
        return b"{%b}" % b",".join(filter(None, (own.encode(), jsontext.encode(added)[1:-1])))


Numbered = tuple[int, Record]
"""A record and the line that it starts on."""


@dataclass(frozen=True)
class FieldSpan:
    """Where one field stands in the text of a JSON object."""

    name: str
    start: int
    value_start: int
    end: int


def members(line: str) -> Iterator[FieldSpan]:
    def skip(place: int) -> int:
        gap = _BETWEEN_TOKENS.match(line, place)
        return gap.end() if gap else place

    start = skip(1)
    while line[start] != "}":
        name, name_end = _DECODER.raw_decode(line, start)
        value_start = skip(name_end)
        _, end = _DECODER.raw_decode(line, value_start)
        yield FieldSpan(name, start, value_start, end)
        start = skip(end)


def bad_line(number: int, problem: str, cause: str = "bad-line") -> BadLine:
    return BadLine(number, InputError(cause, f"line {number} {problem}"))


def undecodable_line(number: int) -> BadLine:
    problem = "has bytes that do not fit the file's encoding; mend it, or give --encoding"
    return bad_line(number, problem, "encoding")


def too_long_line(number: int) -> BadLine:
    return BadLine(number, too_large(f"the record at line {number}"))


def too_large(what: str) -> InputError:
    limit = f"{LONGEST // 2**20} million characters"
    return InputError("too-large", f"{what} is longer than {limit}; split it up")
