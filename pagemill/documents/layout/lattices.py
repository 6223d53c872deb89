"""Rules that meet, and the cells that they enclose."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

from pagemill.documents.layout.grid import Cell
from pagemill.documents.layout.pieces import Rect, Text


@dataclass(frozen=True)
class Lattice:
    level: list[Rect]
    upright: list[Rect]
    slack: float

    @property
    def rect(self) -> Rect:
        return Rect.around(self.level + self.upright)

    def cells(self, phrases: Sequence[Text]) -> list[Cell]:
        """The phrases in their cells. A missing rule makes a cell span."""
        rect = self.rect
        xs = self._distinct([rect.x0, rect.x1, *(rule.x for rule in self.upright)])
        ys = self._distinct([rect.y0, rect.y1, *(rule.y for rule in self.level)])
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
