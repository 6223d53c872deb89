"""Divides a table's phrases into cells, by weighing where each row begins."""

import re
from bisect import bisect
from collections.abc import Sequence
from itertools import groupby, pairwise

from pagemill.documents.layout.cells import Cell
from pagemill.documents.layout.pieces import Rect, Text, usual_size
from pagemill.documents.layout.proposals import Proposal
from pagemill.documents.layout.rows import BULLET, is_number, rows
from pagemill.documents.layout.table_columns import Line, TableColumns

_UNFINISHED = re.compile(r"(?:\w[-–/,\u00ad]|[ ](?:&|of|and|or|the|in|for|to|by|with|per|on))$")


class Division:
    """A table's `cells`. Rules decide first, then the text itself and a model's proposal."""

    def __init__(
        self, phrases: Sequence[Text], rules: Sequence[Rect], proposal: Proposal | None = None
    ) -> None:
        self._em = em = usual_size(phrases)
        self._proposal = proposal
        extent = Rect.around(phrases)
        rules = [r for r in rules if min(r.shared_width(extent), r.shared_height(extent)) > 0]
        self._columns = TableColumns(rows(phrases), rules, proposal.walls if proposal else None)
        self._floors = [rule for rule in rules if rule.width > rule.height]
        slabs = self._slabs(phrases)
        lines = [[self._columns.line(row) for row in rows(slab)] for slab in slabs]
        self._widths = _widths([line for slab in lines for line in slab])
        white = sorted(_white(a, b) for slab in lines for a, b in pairwise(slab))
        white = [gap for gap in white if gap > -0.15 * em] or [0]
        self._tight, self._usual = min(white[len(white) // 10], 0.6 * em), white[len(white) // 2]
        self.drawn = self._columns.all_drawn
        """Whether rules part all the cells, and nothing in the text speaks for more of them."""
        self.drawn_columns = self._columns.all_drawn
        self.boxed, self.ruled_rows = self._columns.boxed, len(slabs)
        records: list[Line] = []
        ruled = []
        for place, slab in enumerate(lines):
            ruled.append(len(records))
            records += self._records(slab, _bias(lines, place, self.boxed))
        for number, record in enumerate(records):
            self._columns.widen(record)
            for cell in record:
                cell.row = number
        self.cells = self._with_row_spans(records, ruled[1:])

    def _slabs(self, phrases: Sequence[Text]) -> list[list[Text]]:
        """The phrases between one level rule and the next."""
        heights = sorted(rule.y for rule in self._floors if self._parts_rows(rule, phrases))
        ordered = sorted(phrases, key=lambda phrase: phrase.y)
        return [list(slab) for _, slab in groupby(ordered, lambda p: bisect(heights, p.y))]

    def _parts_rows(self, rule: Rect, phrases: Sequence[Text]) -> bool:
        """False for a rule that only underlines some words, or ends the shading behind them."""
        em = self._em
        near = [phrase for phrase in phrases if abs(rule.y - phrase.y) < 2 * em]
        if any(
            abs(rule.y - p.y) < p.size and p.x0 - em / 4 < rule.x0 and rule.x1 < p.x1 + em / 4
            for p in near
        ):
            return False
        below = [phrase for phrase in near if phrase.y > rule.y]
        goes_on = any(phrase.text[0].islower() and phrase.y0 - rule.y < em / 2 for phrase in below)
        return not goes_on or any(phrase.shared_width(rule) > 0 for phrase in below)

    def _records(self, lines: list[Line], bias: float) -> list[Line]:
        records = [lines[0]]
        heights = [Rect.around(_phrases(line)).y for line in lines]
        for line, (above, below) in zip(lines[1:], pairwise(heights), strict=True):
            evidence = self._evidence(records[-1], line)
            self.drawn &= evidence < 1.5 and evidence + bias <= 0
            if self._proposal and self._proposal.y0 < above and below < self._proposal.y1:
                evidence += 2.6 if any(above < y < below for y in self._proposal.floors) else -2.6
            if evidence + bias > 0 or not _fits(line, records[-1]):
                records.append(line)
                self.drawn = False
            else:
                _merge(line, records[-1])
        return records

    def _evidence(self, record: Line, line: Line) -> float:
        """How strongly the text says that a line begins a row. Below 0, it ends wrapped cells."""
        pairs = [(above, cell) for cell in line for above in record if _overlap(above, cell)]
        white = _white(record, line) / self._em
        if not pairs and white < 0:
            return -6
        figures = sum(_are_two_figures(above, cell) for above, cell in pairs)
        roomy = [cell for above, cell in pairs if self._has_room(above, cell)]
        wrapped = [cell for above, cell in pairs if _runs_on(above, cell, cell in roomy)]
        score = 0.5 + 3.5 * min(2, figures)
        if wrapped:
            most = 2 * len(wrapped) >= len(pairs) or wrapped[0].column == 0
            score -= 4.5 if len(wrapped) == len(pairs) > 1 else 3 if most else 1.5
        else:
            score += len(pairs) > max(1, 0.7 * len(record)) and line[0].column == 0
            score += len(roomy) == len(pairs) > 0
        if pairs and all(above.phrases[-1].bold > cell.phrases[0].bold for above, cell in pairs):
            score += 1.5
        if line[0].column > record[0].column and len(pairs) == len(line):
            score -= 1.5
        spare = white - self._tight / self._em
        if spare > 0.3 and not (wrapped and len(wrapped) == len(pairs)):
            score += 3 if spare > 0.8 else 1.5
        elif white < 0 or white < self._usual / self._em - 0.25:
            score -= 2
        return score

    def _has_room(self, above: Cell, below: Cell) -> bool:
        """Whether the lower cell's first word would have fitted on the line above."""
        last, first = above.phrases[-1], below.phrases[0]
        word = first.width * (len(first.text.split()[0]) + 1) / len(first.text)
        return last.width + word < self._widths.get(above.column, 0)

    def _with_row_spans(self, records: list[Line], ruled: list[int]) -> list[Cell]:
        """Let cells span a rule that leaves their column out. `ruled` are the rows below rules."""
        cells = [cell for record in records for cell in record]
        heights = [Rect.around(_phrases(record)).y for record in records]
        floors = {
            row: [rule for rule in self._floors if heights[row - 1] < rule.y < heights[row]]
            for row in ruled
            if self._columns.boxed or row < min(3, len(records) - 2)
        }

        def neighbours(cell: Cell, row: int) -> list[Cell]:
            return [c for c in cells if c.row <= row < c.row + c.rows and _overlap(c, cell)]

        def is_open(cell: Cell, row: int) -> bool:
            x = Rect.around(cell.phrases).x
            return bool(floors.get(row)) and not any(r.x0 < x < r.x1 for r in floors[row])

        for cell in list(cells):
            while cell.phrases and is_open(cell, row := cell.row + cell.rows):
                below = neighbours(cell, row)
                if below and not (len(below) == 1 and self._is_one_text(cell, below[0])):
                    break
                for other in below:
                    cell.phrases, other.phrases = cell.phrases + other.phrases, []
                    cells.remove(other)
                cell.rows += 1
            while cell.phrases and is_open(cell, cell.row) and not neighbours(cell, cell.row - 1):
                cell.row, cell.rows = cell.row - 1, cell.rows + 1
        return cells

    def _is_one_text(self, above: Cell, below: Cell) -> bool:
        close = _white([above], [below]) < max(0.45 * self._em, self._tight + 0.1 * self._em)
        return close and _fits([below], [above]) and not _are_two_figures(above, below)


def _bias(slabs: list[list[Line]], place: int, boxed: bool) -> float:
    """How far the rules speak against more rows between two of them."""
    sizes = [len(slab) for slab in slabs]
    if len(sizes) > 3 and sizes[place] < 0.6 * sum(sizes):
        return -3.5 - boxed * (2 if place == 0 else 0.5)
    in_head = place < min(2, len(sizes) - 1) and 2 * sum(sizes[: place + 1]) <= sum(sizes) + 1
    return -2.5 if in_head and sizes[place] < 7 else -1.5 * (boxed and len(sizes) == 3)


def _phrases(line: Line) -> list[Text]:
    return [phrase for cell in line for phrase in cell.phrases]


def _white(above: Line, below: Line) -> float:
    return min(p.y0 for p in _phrases(below)) - max(p.y1 for p in _phrases(above))


def _widths(lines: list[Line]) -> dict[int, float]:
    """The width of each column's longest line."""
    widths: dict[int, float] = {}
    for cell in (cell for line in lines for cell in line if cell.columns == 1):
        widths[cell.column] = max(widths.get(cell.column, 0), Rect.around(cell.phrases).width)
    return widths


def _overlap(one: Cell, other: Cell) -> bool:
    return one.column < other.column + other.columns and other.column < one.column + one.columns


def _are_two_figures(above: Cell, below: Cell) -> bool:
    """A figure with its error in brackets below it is one entry."""
    upper, lower = above.phrases[-1].text, below.phrases[0].text
    return is_number(upper) and is_number(lower) and (lower[0] != "(" or upper[0] == "(")


def _runs_on(above: Cell, below: Cell, had_room: bool) -> bool:
    """Whether the wording goes on from one line to the next."""
    first, last, text = above.phrases[0].text, above.phrases[-1].text, below.phrases[0].text
    if is_number(last) and text[0] != "(":
        return False
    lower_case = text[0].islower() and len(text) > 2 and not first[0].islower()
    lower_case &= (not had_room or below.column == 0) and last[-1] != ")"
    listed = re.match(BULLET, text) and len(text) > 2
    return bool(lower_case or listed or text[0] in "(&" or _UNFINISHED.search(last))


def _fits(line: Line, record: Line) -> bool:
    """Whether no cell has two others under it, or over it."""
    return all(
        sum(_overlap(cell, other) for other in others) < 2
        for cells, others in ((line, record), (record, line))
        for cell in cells
    )


def _merge(line: Line, record: Line) -> None:
    for cell in line:
        if above := next((other for other in record if _overlap(other, cell)), None):
            end = max(above.column + above.columns, cell.column + cell.columns)
            above.column = min(above.column, cell.column)
            above.columns = end - above.column
            above.phrases += cell.phrases
        else:
            record.append(cell)
    record.sort(key=lambda cell: cell.column)
