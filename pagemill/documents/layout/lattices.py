"""Rules that meet, and the cells that they enclose."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product, takewhile

from pagemill.documents.layout.cells import Cell
from pagemill.documents.layout.pieces import Rect, Text
from pagemill.documents.layout.rows import is_number
from pagemill.documents.layout.rows import rows as text_rows


@dataclass(frozen=True)
class Lattice:
    """A connected set of horizontal (`level`) and vertical (`upright`) rules."""

    level: list[Rect]
    upright: list[Rect]
    slack: float

    @property
    def rect(self) -> Rect:
        return Rect.around(self.level + self.upright)

    @cached_property
    def _xs(self) -> list[float]:
        return self._distinct([self.rect.x0, self.rect.x1, *(rule.x for rule in self.upright)])

    @cached_property
    def _ys(self) -> list[float]:
        return self._distinct([self.rect.y0, self.rect.y1, *(rule.y for rule in self.level)])

    def cells(self, phrases: Sequence[Text]) -> list[Cell]:
        """The phrases in their cells. A missing rule makes a cell span."""
        xs, ys = self._xs, self._ys
        rows, columns = len(ys) - 1, len(xs) - 1
        walls = [
            [(rule.y0, rule.y1) for rule in self.upright if abs(rule.x - x) < 2 * self.slack]
            for x in xs
        ]
        floors = [
            [(rule.x0, rule.x1) for rule in self.level if abs(rule.y - y) < 2 * self.slack]
            for y in ys
        ]
        owners: dict[tuple[int, int], Cell] = {}

        def opens_right(row: int, column: int) -> bool:
            free = column < columns and (row, column) not in owners
            return free and not _covers(walls[column], ys[row], ys[row + 1])

        def opens_down(row: int, span: range) -> bool:
            return row < rows and not any(
                (row, column) in owners
                or _covers(floors[row], xs[column], xs[column + 1])
                or (column > span.start and not opens_right(row, column))
                for column in span
            )

        for row, column in product(range(rows), range(columns)):
            if (row, column) in owners:
                continue
            cell = Cell(row, column)
            while opens_right(row, column + cell.columns):
                cell.columns += 1
            span = range(column, column + cell.columns)
            while opens_down(row + cell.rows, span):
                cell.rows += 1
            owners |= dict.fromkeys(product(range(row, row + cell.rows), span), cell)
        for phrase in phrases if owners else ():
            owners[bisect(ys[1:-1], phrase.y), bisect(xs[1:-1], phrase.x)].phrases.append(phrase)
        return list(dict.fromkeys(owners.values()))

    def completed(self, phrases: Sequence[Text]) -> "Lattice":
        """Add the rules that the text only implies. Many tables draw just some of them."""
        rect = self.rect
        floors, walls = [], []
        stacks: defaultdict[tuple[int, int], list[list[Text]]] = defaultdict(list)
        for cell in self.cells(phrases):
            if len(lines := cell.lines) > 1:
                stacks[cell.row, cell.rows].append(lines)
            if cell.columns > 1 and len(cell.phrases) > 1:
                floor, cell_walls = self._implied_walls(cell)
                floors += floor
                walls += cell_walls
        for row in stacks.values():
            floors += [Rect(rect.x0, line.y0, rect.x1, line.y0) for line in _entries(row)[1:]]
        return replace(self, level=self.level + floors, upright=self.upright + walls)

    def _implied_walls(self, cell: Cell) -> tuple[list[Rect], list[Rect]]:
        """Find rules that split a wide cell whose last lines keep to the columns."""
        left, *inner, right = self._xs[cell.column : cell.column + cell.columns + 1]
        lines = text_rows(cell.phrases)

        def keeps_to_columns(line: list[Text]) -> bool:
            places = [
                (bisect(inner, text.x0 + self.slack), bisect(inner, text.x1 - self.slack))
                for text in line
            ]
            return len(set(places)) > 1 and all(start == end for start, end in places)

        divided = list(takewhile(keeps_to_columns, reversed(lines)))
        if not divided:
            return [], []
        headed = len(divided) < len(lines)
        top = Rect.around(divided[-1]).y0 if headed else self._ys[cell.row]
        bottom = self._ys[cell.row + cell.rows]
        return [Rect(left, top, right, top)] * headed, [Rect(x, top, x, bottom) for x in inner]

    def _distinct(self, places: list[float]) -> list[float]:
        places = sorted(places)
        return [places[0], *(b for a, b in pairwise(places) if b - a > 1.5 * self.slack)]


def lattices(rules: Sequence[Rect], em: float) -> Iterator[Lattice]:
    slack = 0.3 * em
    level = [rule for rule in rules if rule.width >= rule.height]
    upright = [rule for rule in rules if rule.width < rule.height]
    while upright:
        found = Lattice([], [upright.pop()], slack)
        fresh = list(found.upright)
        while fresh:
            crossing, level = _meeting(level, fresh, slack)
            fresh, upright = _meeting(upright, crossing, slack)
            found.level.extend(crossing)
            found.upright.extend(fresh)
        if found.level:
            yield found


def _entries(stacks: list[list[Text]]) -> list[Text]:
    """Given the lines of each cell in a row: those that begin a row of their own, if any do."""
    numbers = [lines for lines in stacks if all(is_number(line.text) for line in lines)]
    if len(stacks) > 1 and numbers:
        longest = max(numbers, key=len)
        # A figure with its error in brackets below is one entry.
        return [line for line in longest if not line.text.startswith("(") or len(longest) > 2]
    listed = [
        lines
        for lines in stacks
        if len(lines) > 3 and not any(line.text[0].islower() for line in lines)
    ]
    return listed[0] if len(listed) > 1 and len(listed[0]) == len(listed[1]) else []


def _meeting(rules: list[Rect], others: list[Rect], slack: float) -> tuple[list[Rect], list[Rect]]:
    """The rules that touch one of the others, and the rest."""
    parts: tuple[list[Rect], list[Rect]] = [], []
    for rule in rules:
        meets = any(
            rule.shared_width(other) > -slack and rule.shared_height(other) > -slack
            for other in others
        )
        parts[not meets].append(rule)
    return parts


def _covers(spans: list[tuple[float, float]], start: float, end: float) -> bool:
    return sum(max(0, min(end, b) - max(start, a)) for a, b in spans) > 0.5 * (end - start)
