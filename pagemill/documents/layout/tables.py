"""Finds tables: by their grid, by their level rules, or by alignment alone."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from pagemill.documents.layout import gutters
from pagemill.documents.layout.alignment import aligned_cells
from pagemill.documents.layout.columns import Columns
from pagemill.documents.layout.grid import Cell, Grid
from pagemill.documents.layout.lattices import Lattice, lattices
from pagemill.documents.layout.pieces import Piece, Rect, Sheet, Solid, Text, usual_size
from pagemill.documents.layout.rows import is_number, rows
from pagemill.documents.layout.wrapping import Unwrapper
from pagemill.documents.scripts import is_right_to_left, word_count


class Tables:
    def __init__(self, sheet: Sheet, unwrapper: Unwrapper) -> None:
        self._sheet = sheet
        self._unwrapper = unwrapper
        self._em = usual_size(sheet.words)
        self.irregular = False
        """Whether the page has a grid, such as a form's, that no table could be made of."""

    def ruled(self, phrases: Sequence[Text]) -> list[Piece]:
        """The phrases, with those in ruled tables replaced by their tables."""
        found: list[Piece] = []
        loose = list(phrases)
        grids = sorted(lattices(self._sheet.rules, self._em), key=lambda lattice: lattice.rect.area)
        for frame in [*grids, *self._slabs(phrases)]:
            rect = frame.rect if isinstance(frame, Lattice) else frame
            inside = [phrase for phrase in loose if rect.holds(phrase)]
            if len(inside) < 3 or any(
                rect.shared_area(table) > 0.2 * table.area for table in found
            ):
                continue
            if (
                table := self._gridded(frame, inside)
                if isinstance(frame, Lattice)
                else self._between_rules(inside)
            ):
                found.append(table)
                loose = [phrase for phrase in loose if not rect.holds(phrase)]
        return [*found, *loose]

    def aligned(self, phrases: Sequence[Text]) -> Solid | None:
        if not phrases:
            return None
        grid = Grid(aligned_cells(phrases, self._sheet.rules))
        formula = sum(phrase.maths for phrase in phrases) > 0.25 * sum(
            len(phrase.text) for phrase in phrases
        )
        if not grid.is_table or grid.fill < 0.4 or formula or _is_numbered_text(grid):
            return None
        if grid.rows == grid.columns == 2 and not any(is_number(phrase.text) for phrase in phrases):
            return None
        return self._solid(grid, phrases, doubtful=grid.spanning > 0 or grid.fill < 0.75)

    def _gridded(self, lattice: Lattice, phrases: list[Text]) -> Solid | None:
        grid = Grid(lattice.cells(phrases))
        if len(grid.cells) < 3:
            return None
        if any(
            len(cell.phrases) > 12
            and sum(word_count(p.text) for p in cell.phrases) > 150
            and _is_wordy(cell)
            for cell in grid.cells
        ):
            self.irregular |= len(grid.cells) > 12
            return None
        if sum(len(cell.phrases) for cell in grid.cells if self._is_crowded(cell)) > 0.3 * len(
            phrases
        ):
            table = self._between_rules(phrases)
        elif grid.spanning > max(4, 0.5 * len(grid.cells)):
            table = None
        else:
            one_row = grid.rows == 1 or not grid.is_table
            return (
                None
                if one_row and grid.columns < 3 or grid.rows < 2
                else self._solid(grid, phrases, doubtful=False)
            )
        self.irregular |= table is None and len(grid.cells) > 12
        return table

    def _is_crowded(self, cell: Cell) -> bool:
        """Whether a cell holds rows or columns that have no rules between them."""
        lines = rows(cell.phrases)
        numbers = sum(all(is_number(phrase.text) for phrase in line) for line in lines)
        return numbers >= 2 or sum(bool(gutters.gaps(line, 1.5 * self._em)) for line in lines) >= 2

    def _between_rules(self, phrases: list[Text]) -> Solid | None:
        lines = rows(phrases)
        divided = [line for line in lines if gutters.gaps(line, 0.45 * self._em)]
        if len(divided) < max(2, 0.3 * len(lines)):
            return None
        # Rules also run above and below columns of prose, and between lines of it.
        body = [phrase for line in divided for phrase in line]
        if gutters.gaps(body, 0.45 * self._em):
            if Columns(body, self._em, self._sheet.digital).has_prose_apart():
                return None
        elif sum(word_count(phrase.text) > 4 for phrase in body) > 0.3 * len(body):
            return None
        return self.aligned(phrases)

    def _slabs(self, phrases: Sequence[Text]) -> Iterator[Rect]:
        """Stretches between level rules of one width, as far as they hold no paragraph."""
        level = sorted(
            (rule for rule in self._sheet.rules if rule.width > 8 * self._em),
            key=lambda rule: rule.y,
        )
        while level:
            top = level[0]
            alike = [
                rule
                for rule in level
                if max(abs(rule.x0 - top.x0), abs(rule.x1 - top.x1)) < self._em
            ]
            level = [rule for rule in level if rule not in alike]
            run = [top]
            for above, below in pairwise(alike):
                slab = Rect.around([above, below])
                if not self._may_be_rows(
                    [
                        phrase
                        for phrase in phrases
                        if slab.shared_width(phrase) > 0 and slab.y0 < phrase.y < slab.y1
                    ],
                    slab,
                ):
                    if len(run) > 2:
                        yield Rect.around(run)
                    run = []
                run.append(below)
            if len(run) > 2:
                yield Rect.around(run)

    def _may_be_rows(self, phrases: list[Text], slab: Rect) -> bool:
        if any(
            phrase.x0 < slab.x0 - self._em or phrase.x1 > slab.x1 + self._em for phrase in phrases
        ):
            return False
        lines = rows(phrases)
        single = [line for line in lines if not gutters.gaps(line, 0.7 * self._em)]
        wide = sum(Rect.around(line).width > 0.7 * slab.width for line in single)
        caption = any(line[0].text.lower().startswith(("table ", "figure ")) for line in single)
        airy = slab.height > 3.5 * self._em * (len(lines) + 0.5)
        return (
            wide < 2 and not caption and not airy and (len(single) < len(lines) or len(lines) < 2)
        )

    def _solid(self, grid: Grid, phrases: Sequence[Text], doubtful: bool) -> Solid:
        backwards = is_right_to_left("".join(phrase.text for phrase in phrases))
        return Solid(
            *Rect.around(phrases).box, "table", grid.markup(self._unwrapper, backwards), doubtful
        )


def _is_wordy(cell: Cell) -> bool:
    return sum(word_count(phrase.text) > 3 for phrase in cell.phrases) > len(cell.phrases) / 3


def _is_numbered_text(grid: Grid) -> bool:
    """Numbers that hang in the margin of clauses, notes or references."""
    if grid.columns != 2:
        return False
    numbers, clauses = (
        [cell.phrases for cell in grid.cells if cell.column == column] for column in (0, 1)
    )
    short = all(
        len(cell) == 1 and len(cell[0].text) <= 7 and not cell[0].text[-2:].isalpha()
        for cell in numbers
    )
    return short and sum(word_count(phrase.text) for cell in clauses for phrase in cell) > 5 * len(
        clauses
    )
