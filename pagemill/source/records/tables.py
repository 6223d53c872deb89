"""Records from CSV and TSV files, as spreadsheets and scripts write them."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

from pagemill.core.errors import InputError
from pagemill.core.types import BadLine
from pagemill.core.unicode import first_surrogate, printable
from pagemill.source.records.encoding import TOO_LONG
from pagemill.source.records.record import (
    LONGEST,
    Numbered,
    Record,
    Wanted,
    bad_line,
    too_long_line,
    undecodable_line,
)

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\uffff"
"""For a table of one column, whose commas are text."""
_LINES_TO_HEADER = 30
_CUT_ROW: list[str] = []
"""Stands for a row whose quote is still open where the file ends in mid-line."""

_Row = tuple[int, list[str] | None]
"""The line that a row starts on, and its cells unless its quotes are broken."""


@dataclass(frozen=True)
class _Header:
    line: int
    cells: list[str]
    delimiter: str

    @property
    def padded(self) -> bool:
        """Whether the file has a space after each delimiter."""
        return len(self.cells) > 1 and all(cell.startswith(" ") for cell in self.cells[1:])


def read(lines: Iterator[str], wanted: Wanted) -> Iterator[Numbered | BadLine]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST))
    head, damage = _head(lines)
    if header := _find_header(head, wanted):
        rows = _rows(chain(head, lines), header.delimiter, header.padded)
        yield from _records((row for row in rows if row[0] >= header.line), wanted)
    if damage:
        raise damage


def _head(lines: Iterator[str]) -> tuple[list[str], InputError | None]:
    """The lines to look for a header in, and the error that cut them short."""
    head: list[str] = []
    try:
        head.extend(islice(lines, _LINES_TO_HEADER))
    except InputError as damage:
        return head, damage
    return head, None


def _find_header(head: list[str], wanted: Wanted) -> _Header | None:
    """The first row that names the wanted field, else the widest, in the delimiter that fits."""
    named, others = [], []
    for delimiter in _DELIMITERS:
        above = 0
        for number, cells in _rows(head, delimiter, padded=False):
            names = [name for cell in cells or () if (name := _name(cell).strip('"'))]
            header = _Header(number, cells or [], delimiter)
            # Under a row as full as itself it is data that happens to hold the field's name.
            if wanted(dict.fromkeys(names, "")) and above < max(len(names), 2):
                named.append(header)
                break
            if names and not re.match("sep=.?$", names[0]):
                others.append(header)
            above = len(names)
    if not named:
        return min(others, key=lambda row: (len(row.cells) < 2, row.line), default=None)
    header = min(named, key=lambda row: (row.line, -len(row.cells)))
    return header if len(header.cells) > 1 else _Header(header.line, header.cells, _NO_DELIMITER)


def _rows(lines: Iterable[str], delimiter: str, padded: bool) -> Iterator[_Row]:
    """Split lines into rows, and go on at the next line after a row with broken quotes."""
    source = iter(lines)
    taken: list[str] = []
    returned: deque[str] = deque()

    def next_line() -> str:
        taken.append(returned.popleft() if returned else next(source, ""))
        return taken[-1]

    number = 1
    while True:
        reader = csv.reader(
            iter(next_line, ""), delimiter=delimiter, skipinitialspace=padded, strict=True
        )
        try:
            for cells in reader:
                yield number, cells
                number += len(taken)
                taken.clear()
        except csv.Error:
            # A stray quote costs one line, not all the lines that it swallowed.
            first, *swallowed = taken
            returned.extendleft(filter(None, reversed(swallowed)))
            is_cut = not taken[-1] and not taken[-2].endswith(("\r", "\n"))
            taken.clear()
            if delimiter in ("\t", _NO_DELIMITER):  # Quotes are text in these.
                yield number, first.rstrip("\r\n").split(delimiter)
            else:
                yield number, _CUT_ROW if is_cut else None
            number += 1
        else:
            return


def _records(rows: Iterator[_Row], wanted: Wanted) -> Iterator[Numbered | BadLine]:
    header = [_name(cell) for cell in next(rows)[1] or ()]
    names = _distinct(header, wanted)
    for number, cells in rows:
        if cells is None or cells is _CUT_ROW:
            problem = 'has a stray quote; put the cell in quotes, with "" for each "'
            yield replace(bad_line(number, problem), breaks_off=cells is _CUT_ROW)
        elif any(TOO_LONG in cell for cell in cells):
            yield too_long_line(number)
        elif any(map(str.strip, cells[len(names) :])):
            problem = f"has {len(cells)} cells under a header of {len(names)}"
            yield bad_line(number, f"{problem}; put quotes around cells that hold the delimiter")
        elif any(map(str.strip, cells)) and list(map(_name, cells)) != header:
            fields = dict(zip(names, cells, strict=False))
            if len(cells) < len(names) and wanted(fields):
                fields = dict.fromkeys(names, "") | fields
            # Spreadsheets save empty columns without a name.
            for name, given in zip(names, header, strict=True):
                if not given and not fields.get(name):
                    fields.pop(name, None)
            record = Record.of(fields)
            decoded = first_surrogate(record.line) is None
            yield (number, record) if decoded else undecodable_line(number)


def _name(cell: str) -> str:
    return cell.lstrip("\ufeff").strip()


def _distinct(header: list[str], wanted: Wanted) -> list[str]:
    """A name for every column, so that none is lost in a JSON object."""
    names: list[str] = []
    for place, name in enumerate(header, 1):
        if name in names and wanted({name: ""}):
            message = f"two columns are named {printable(name, 40)!r}; rename one of them"
            raise InputError("ambiguous-field", message)
        unique = name
        while not unique or unique in names or (unique != name and unique in header):
            unique = f"{unique or 'column'}_{place}"
        names.append(unique)
    return names
