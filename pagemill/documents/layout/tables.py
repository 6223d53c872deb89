"""Finds tables: by their grid, by their level rules, or by alignment alone."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from pagemill.documents.layout import gutters
from pagemill.documents.layout.cells import Cell, Grid
from pagemill.documents.layout.columns import Columns
from pagemill.documents.layout.labels import CAPTION
from pagemill.documents.layout.lattices import Lattice, lattices
from pagemill.documents.layout.pieces import AtomicBlock, PageWords, Piece, Rect, Text, usual_size
from pagemill.documents.layout.rows import is_number, rows
from pagemill.documents.layout.unruled_tables import aligned_cells
from pagemill.documents.layout.wrapping import Unwrapper
from pagemill.documents.writing_systems import is_right_to_left, word_count


class Tables:
    def __init__(self, page: PageWords, unwrapper: Unwrapper) -> None:
        self._page = page
        self._unwrapper = unwrapper
        self._em = usual_size(page.words)
        self.irregular = False
        """Whether the page has a grid, such as a form's, that no table could be made of."""

    def ruled(self, phrases: Sequence[Text]) -> list[Piece]:
        """The phrases, with those in ruled tables replaced by their tables."""
        found: list[AtomicBlock] = []
        loose = list(phrases)
        grids = sorted(lattices(self._page.rules, self._em), key=lambda grid: grid.rect.area)
        frames: list[tuple[Rect, Lattice | None]] = [(grid.rect, grid) for grid in grids]
        frames += [(slab, None) for slab in self._slabs(phrases)]
        for rect, lattice in frames:
            inside = self._without_title([phrase for phrase in loose if rect.holds(phrase)])
            if len(inside) < 3 or any(rect.shared_area(done) > 0.2 * done.area for done in found):
                continue
            if table := self._gridded(lattice, inside) if lattice else self._between_rules(inside):
                found.append(table)
                taken = set(inside)
                loose = [phrase for phrase in loose if phrase not in taken]
        return [*found, *loose]

    def aligned(self, phrases: Sequence[Text]) -> AtomicBlock | None:
        """Make a table of phrases by their alignment, or return None if they form none."""
        if all(phrase.monospaced for phrase in phrases) and not self._page.typewritten:
            return None
        grid = Grid(aligned_cells(phrases, self._page.rules))
        letters = sum(len(phrase.text) for phrase in phrases)
        if sum(phrase.maths for phrase in phrases) > 0.25 * letters or not grid.is_table:
            return None
        if grid.fill < 0.4 or grid.spanning > max(3, 0.2 * len(grid.cells)) or _is_list(grid):
            return None
        # Rows that were run together show that the columns were not understood.
        if sum(map(self._has_columns, grid.cells)) > 1:
            return None
        return self._as_block(grid, phrases, doubtful=grid.spanning > 0 or grid.fill < 0.75)

    def _without_title(self, phrases: list[Text]) -> list[Text]:
        """Drop a title or caption that stands inside the table's frame."""
        lines, size = rows(phrases), usual_size(phrases)
        while (
            lines
            and len(lines[0]) == 1
            and (lines[0][0].size > 1.3 * size or CAPTION.match(lines[0][0].text))
        ):
            del lines[0]
        return [phrase for line in lines for phrase in line]

    def _gridded(self, lattice: Lattice, phrases: list[Text]) -> AtomicBlock | None:
        grid = Grid(lattice.completed(phrases).cells(phrases))
        if len(grid.cells) < 3:
            return None
        if any(map(_is_page_of_prose, grid.cells)):
            self.irregular |= len(grid.cells) > 12
            return None
        undivided = filter(self._has_columns, grid.cells)
        crowded = sum(len(cell.phrases) for cell in undivided) / len(phrases)
        if crowded > 0.3 and (table := self._between_rules(phrases)):
            return table
        if crowded > 0.6 or grid.rows < 2 or not (grid.is_table or grid.columns > 2):
            return None
        # A form is irregular, but its boxes still keep each label with its value.
        doubtful = crowded > 0.1 or grid.spanning > max(4, 0.3 * len(grid.cells))
        return self._as_block(grid, phrases, doubtful)

    def _has_columns(self, cell: Cell) -> bool:
        """Whether a cell holds columns that have no rule between them."""
        if len(cell.phrases) < 2:
            return False
        parted = [line for line in rows(cell.phrases) if gutters.gaps(line, 0.45 * self._em)]
        numbers = any(sum(is_number(phrase.text) for phrase in line) > 1 for line in parted)
        return numbers or sum(bool(gutters.gaps(line, 1.5 * self._em)) for line in parted) > 1

    def _between_rules(self, phrases: list[Text]) -> AtomicBlock | None:
        lines = rows(phrases)
        divided = [line for line in lines if gutters.gaps(line, 0.45 * self._em)]
        if len(divided) < max(2, 0.3 * len(lines)):
            return None
        # Rules also run above and below columns of prose, and between lines of it.
        body = [phrase for line in divided for phrase in line]
        if gutters.gaps(body, 0.45 * self._em):
            if Columns(body, self._em, self._page.digital).has_prose_apart():
                return None
        elif sum(word_count(phrase.text) > 4 for phrase in body) > 0.15 * len(body):
            return None
        return self.aligned(phrases)

    def _slabs(self, phrases: Sequence[Text]) -> Iterator[Rect]:
        """Stretches between level rules of one width, as far as they hold no paragraph."""
        level = sorted(
            (rule for rule in self._page.rules if rule.width > 8 * self._em),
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
                inside = [
                    p for p in phrases if slab.shared_width(p) > 0 and slab.y0 < p.y < slab.y1
                ]
                if not self._may_be_rows(inside, slab):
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

    def _as_block(self, grid: Grid, phrases: Sequence[Text], doubtful: bool) -> AtomicBlock:
        backwards = is_right_to_left("".join(phrase.text for phrase in phrases))
        markup = grid.markup(self._unwrapper, backwards)
        return AtomicBlock(*Rect.around(phrases).box, "table", markup, doubtful)


def _is_page_of_prose(cell: Cell) -> bool:
    """Whether a cell is really a framed column of running text."""
    return sum(word_count(phrase.text) > 3 for phrase in cell.phrases) > 20


def _is_list(grid: Grid) -> bool:
    """Whether two columns are only scattered words, or numbers that hang before clauses."""
    if grid.columns != 2:
        return False
    left, right = (
        [phrase for cell in grid.cells if cell.column == column for phrase in cell.phrases]
        for column in (0, 1)
    )
    if grid.rows == 2 and not any(is_number(phrase.text) for phrase in left + right):
        return True
    marks = all(len(phrase.text) <= 7 and not phrase.text[-2:].isalpha() for phrase in left)
    close = Rect.around(right).x0 - Rect.around(left).x1 < 1.5 * usual_size(right)
    wordy = sum(word_count(phrase.text) for phrase in right) > 5 * grid.rows
    return marks and (wordy or (close and not all(is_number(phrase.text) for phrase in right)))
