"""Where a table's columns part: at rules, in white space, and where a model proposes."""

from bisect import bisect, insort
from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import inf

from pagemill.documents.layout.cells import Cell
from pagemill.documents.layout.gutters import gaps
from pagemill.documents.layout.pieces import Rect, Text, usual_size
from pagemill.documents.layout.rows import is_number

Line = list[Cell]


class TableColumns:
    def __init__(
        self, table: list[list[Text]], rules: Sequence[Rect], proposed: Sequence[float] | None
    ) -> None:
        """`table` has the lines of text, and `proposed` a model's edges if it was asked."""
        self._table = table
        self._phrases = [phrase for row in table for phrase in row]
        self._em = usual_size(self._phrases)
        self._floors = [rule for rule in rules if rule.width > rule.height]
        self._walls = self._drawn([rule for rule in rules if rule.width <= rule.height])
        self.edges = sorted(self._walls)
        self.boxed = bool(self._walls)
        """Whether rules run down between the columns."""
        self._add_white_edges(proposed)
        self.all_drawn = len(self.edges) == len(self._walls)

    def line(self, row: list[Text]) -> Line:
        """The phrases of one line of text as cells, each as wide as it reaches."""
        line: Line = []
        for phrase in row:
            reach = self._reach(phrase, row)
            slack = min((0.4 if reach is phrase else 1) * self._em, reach.width / 2)
            first, last = bisect(self.edges, reach.x0 + slack), bisect(self.edges, reach.x1 - slack)
            if line and first < line[-1].column + line[-1].columns:
                line[-1].phrases.append(phrase)
                line[-1].columns = max(line[-1].columns, last + 1 - line[-1].column)
            else:
                line.append(Cell(0, first, columns=max(1, last + 1 - first), phrases=[phrase]))
        return line

    def widen(self, record: Line) -> None:
        """Let cells span the empty places beside them where a drawn wall leaves off."""
        taken = {cell.column + step for cell in record for step in range(cell.columns)}
        for cell in record:
            y = Rect.around(cell.phrases).y
            while cell.column - 1 not in taken and self._is_open(cell.column - 1, y):
                cell.column, cell.columns = cell.column - 1, cell.columns + 1
                taken.add(cell.column)
            while (end := cell.column + cell.columns) not in taken and self._is_open(end - 1, y):
                cell.columns += 1
                taken.add(end)

    def _is_open(self, edge: int, y: float) -> bool:
        walls = self._walls.get(self.edges[edge], []) if 0 <= edge < len(self.edges) else []
        mostly = sum(wall.height for wall in walls) > 0.5 * Rect.around(self._phrases).height
        return mostly and not any(wall.y0 < y < wall.y1 for wall in walls)

    def _drawn(self, upright: list[Rect]) -> dict[float, list[Rect]]:
        """The rules that part text, by their place. Those with no text between them are one."""
        middles = sorted(phrase.x for phrase in self._phrases)
        places: dict[int, list[Rect]] = {}
        for rule in upright:
            beside = (phrase for phrase in self._phrases if rule.y0 < phrase.y < rule.y1)
            if 0 < (place := bisect(middles, rule.x)) < len(middles) and any(beside):
                places.setdefault(place, []).append(rule)
        walls: dict[float, list[Rect]] = {}
        for rules in sorted(places.values(), key=lambda rules: -sum(r.height for r in rules)):
            x = max(rules, key=lambda rule: rule.height).x
            same = [other for other in walls if not self._holds_phrase(x, other)]
            crossed = sum(phrase.x0 < x < phrase.x1 for phrase in self._phrases)
            along = sum(any(r.y0 < row[0].y < r.y1 for r in rules) for row in self._table)
            if same:
                walls[same[0]] += rules
            elif along >= crossed / 2:
                walls[x] = rules
        return walls

    def _add_white_edges(self, proposed: Sequence[float] | None) -> None:
        for crossed, _, x, parted in sorted(self._stretches()):
            backed = any(not self._holds_phrase(x, other) for other in proposed or ())
            if parted <= (1 if backed else 2) * crossed:
                continue
            place = bisect(self.edges, x)
            left = self.edges[place - 1] if place else -inf
            right = self.edges[place] if place < len(self.edges) else inf
            pairs = [
                (a, b)
                for row in self._table
                for a, b in pairwise(row)
                if left < a.x0 and a.x1 <= x <= b.x0 and b.x1 < right
            ]
            figures = sum(is_number(a.text) or is_number(b.text) for a, b in pairs)
            if self.boxed:
                # Inside a drawn column, a gap is more often justified text than another column.
                often = len(pairs) >= max(2, 0.4 * len(self._table))
                worthy = (backed and len(pairs) > 1) or (often and 2 * figures > len(pairs))
            elif proposed is not None and not backed:
                worthy = figures > 1 or len(pairs) >= max(2, 0.3 * len(self._table))
            else:
                worthy = bool(pairs) or self._parts_columns(left, x, right, 1 if backed else 2)
            if worthy:
                insort(self.edges, x)

    def _stretches(self) -> list[tuple[int, float, float, int]]:
        """White strips, as (lines that cross it, minus its width, its middle, lines it parts)."""
        events = [
            (x, 0, step)
            for phrase in self._phrases
            for x, step in ((phrase.x0, 1), (phrase.x1, -1))
        ]
        events += [
            (x, 1, step)
            for row in self._table
            for gap in gaps(row, 0)
            for x, step in zip(gap, (1, -1), strict=True)
        ]
        events.sort()
        crossing = accumulate(step * (kind == 0) for _, kind, step in events)
        parting = accumulate(step * (kind == 1) for _, kind, step in events)
        return [
            (crossed, left - right, (left + right) / 2, parted)
            for ((left, _, _), (right, _, _)), crossed, parted in zip(
                pairwise(events), crossing, parting, strict=False
            )
            if right - left > 0.1 * self._em and parted > crossed
        ]

    def _holds_phrase(self, one: float, other: float) -> bool:
        """Whether a whole phrase stands between two places, which are then different edges."""
        left, right = min(one, other) - 0.3 * self._em, max(one, other) + 0.3 * self._em
        return any(left < phrase.x0 and phrase.x1 < right for phrase in self._phrases)

    def _parts_columns(self, left: float, x: float, right: float, least: int) -> bool:
        """Whether `x` divides columns that never share a row, such as debit and credit."""
        inside = [phrase for phrase in self._phrases if left < phrase.x0 and phrase.x1 < right]
        before = sum(phrase.x1 <= x for phrase in inside)
        after = sum(phrase.x0 >= x for phrase in inside)
        return (
            min(before, after) >= least
            and max(before, after) > 1
            and before + after == len(inside)
            and any(a <= x <= b for a, b in gaps(inside, self._em))
        )

    def _reach(self, phrase: Text, row: list[Text]) -> Rect:
        """The width that a heading covers: a short rule under it, or two columns it is between."""
        table = self._table
        place = next((n for n, line in enumerate(table[:5]) if phrase in line), len(table))
        if place + 2 >= len(table) or self.boxed:
            return phrase
        for rule in self._floors:
            under = 0 < rule.y - phrase.y < 1.5 * phrase.size and rule.x0 > table[-1][0].x1
            own = [other for other in row if rule.x0 < other.x < rule.x1] == [phrase]
            if under and own and rule.width > phrase.width:
                return rule
        if all(phrase.shared_width(other) < 0 for lower in table[place + 1 :] for other in lower):
            for left, right in pairwise(table[place + 1]):
                if left.x1 < phrase.x < right.x0 and len(row) < len(table[place + 1]):
                    return Rect.around([left, right])
        return phrase
