"""Finds tables: where a model proposes them, by their rules, or by alignment alone."""

import re
from bisect import bisect
from collections.abc import Sequence
from itertools import groupby, pairwise
from statistics import median

from pagemill.documents.layout import gutters
from pagemill.documents.layout.cells import Cell, Grid
from pagemill.documents.layout.columns import Columns
from pagemill.documents.layout.labels import CAPTION
from pagemill.documents.layout.lattices import ladders, lattices
from pagemill.documents.layout.pieces import (
    AtomicBlock,
    PageWords,
    Piece,
    Rect,
    Text,
    Trust,
    usual_size,
)
from pagemill.documents.layout.proposals import Proposal, agreement
from pagemill.documents.layout.rows import FORMULA_NUMBER, is_number, rows
from pagemill.documents.layout.table_rows import Division
from pagemill.documents.layout.wrapping import Unwrapper
from pagemill.documents.writing_systems import is_right_to_left, word_count

_LEAST_AGREEMENT = 0.7
"""A table that shares less than this with the model's grid is a doubt."""
_PAGE = re.compile(r"\d{1,4}|[ivxl]{1,6}")


class Tables:
    def __init__(
        self, page: PageWords, unwrapper: Unwrapper, proposals: Sequence[Proposal] = ()
    ) -> None:
        self._page = page
        self._unwrapper = unwrapper
        self._proposals = proposals
        self._em = usual_size(page.words)
        self.irregular: list[Rect] = []
        """Grids, such as a form's, that no table could be made of."""
        self.charts: list[Rect] = []
        """Grids that are a chart's."""
        self._passed_over: list[Rect] = []
        self._phrases: Sequence[Text] = ()

    def framed(self, phrases: Sequence[Text]) -> list[Piece]:
        """The phrases, with those in proposed and ruled tables replaced by their tables."""
        found: list[AtomicBlock] = []
        self._phrases, loose = phrases, list(phrases)
        grids = lattices(self._page.rules, self._em)
        proposed = [proposal for proposal in self._proposals if proposal.label == "table"]
        frames = [*proposed, *grids, *ladders(self._page.rules, phrases, self._em)]
        for frame in frames:
            rect = _with_its_rules(frame, grids, proposed) if frame in proposed else frame
            inside = [phrase for phrase in loose if rect.holds(phrase)]
            if len(inside) < 3 or any(rect.shared_area(done) > 0.2 * done.area for done in found):
                continue
            inside = self._without_title_and_notes(inside)
            if isinstance(frame, Proposal):
                inside += self._heads_above(rect, frame, loose)
            if len(inside) < 3:
                continue
            if isinstance(frame, Proposal):
                table = self._proposed(inside, frame)
            elif self._is_chart(rect, inside):
                self.charts.append(rect)
                continue
            else:
                table = self._gridded(inside) if frame in grids else self._between_rules(inside)
                if table and not table.trust and self._has_a_row_beside(rect, loose):
                    table.trust = Trust.LIKELY
            if table:
                found.append(table)
                taken = set(inside)
                loose = [phrase for phrase in loose if phrase not in taken]
        return [*found, *loose]

    def aligned(self, phrases: Sequence[Text]) -> AtomicBlock | None:
        """Make a table of phrases by their alignment, or return None if they form none."""
        if self._is_other_matter(phrases) or self._is_taken_for(phrases, "picture", "formula"):
            return None
        grid = Grid(Division(phrases, self._page.rules).cells)
        if not grid.is_table or _is_list(grid) or _is_contents(phrases):
            return None
        if grid.columns == 2 and self._is_part_of_contents(phrases):
            return None
        if grid.fill < 0.4 or grid.spanning > max(3, 0.2 * len(grid.cells)):
            return None
        # Rows that were run together show that the columns were not understood.
        if sum(map(self._has_columns, grid.cells)) > 1:
            return None
        unconfirmed = bool(self._proposals) and len(grid.cells) < len(phrases)
        unclear = unconfirmed or grid.spanning > 0 or grid.fill < 0.75
        return self._as_block(grid, Trust.DISPUTED if unclear else Trust.LIKELY)

    def signs(self, regions: Sequence[list[Text] | AtomicBlock]) -> list[Rect]:
        """Where a page that was cut into these regions may hold a missed or misread table."""
        unsure = [part for part in regions if isinstance(part, AtomicBlock) and part.trust]
        loose = [phrase for part in regions if isinstance(part, list) for phrase in part]
        runs = (list(run) for is_row, run in groupby(rows(loose), self._looks_like_a_row) if is_row)
        held = ([phrase for line in run for phrase in line] for run in runs if len(run) > 2)
        missed = (run for run in held if not (self._is_other_matter(run) or _is_contents(run)))
        return [*unsure, *self._passed_over, *self.irregular, *map(Rect.around, missed)]

    def _is_part_of_contents(self, phrases: Sequence[Text]) -> bool:
        """Whether the lines are a few entries of a table of contents, and no table of their own."""
        if not all(_PAGE.fullmatch(line[-1].text) for line in rows(phrases)):
            return False
        edge = Rect.around(phrases).x1
        flush = (line for line in rows(self._phrases) if abs(line[-1].x1 - edge) < self._em / 2)
        return _is_contents([p for line in flush if _PAGE.fullmatch(line[-1].text) for p in line])

    def _looks_like_a_row(self, line: list[Text]) -> bool:
        parted = gutters.gaps(line, self._em)
        justified = 2 * sum(phrase.text[0].islower() for phrase in line) > len(line)
        brief = median(word_count(phrase.text) for phrase in line) < 4
        return bool(parted) and brief and not justified

    def _has_a_row_beside(self, rect: Rect, phrases: Sequence[Text]) -> bool:
        """Whether the table may go on above or below its rules."""
        near = [p for p in phrases if rect.x0 < p.x < rect.x1 and not rect.holds(p)]
        lines = rows(p for p in near if rect.shared_height(p) > -2 * self._em)
        return any(map(self._looks_like_a_row, lines))

    def _is_chart(self, rect: Rect, phrases: Sequence[Text]) -> bool:
        """Whether a frame holds a drawing, or scattered figures, with little text."""
        level = [phrase for phrase in phrases if not phrase.tilt]
        wordy = sum(word_count(phrase.text) > 5 for phrase in level) > 2
        if wordy or sum(phrase.area for phrase in level) > 0.1 * rect.area:
            return False
        drawn = any(p.shared_area(rect) > 0.3 * rect.area for p in self._page.pictures)
        if not drawn and sum(is_number(phrase.text) for phrase in phrases) < 0.7 * len(phrases):
            return False
        grid = Grid(Division(phrases, self._page.rules).cells)
        return grid.fill < 0.6 or not grid.is_table or grid.spanning > 0.25 * len(grid.cells)

    def _proposed(self, phrases: list[Text], proposal: Proposal) -> AtomicBlock | None:
        division = Division(phrases, self._page.rules, proposal)
        grid = Grid(division.cells)
        ruled = division.ruled_rows > 2
        if grid.rows < 2 or (grid.columns < 2 and not ruled) or self._is_other_matter(phrases):
            return None
        if not ruled and (_is_contents(phrases) or _is_list(grid)):
            return None
        theirs = proposal.cells(phrases)
        own = Division(phrases, self._page.rules)
        # A full grid with one line in each cell could hardly be divided otherwise.
        evident = grid.fill > 0.85 and len(grid.cells) > 0.95 * len(phrases)
        if own.drawn and len(own.cells) == len(division.cells):
            trust = Trust.SURE
        elif not evident and agreement(division.cells, theirs) < _LEAST_AGREEMENT:
            trust = Trust.DOUBTFUL
        else:
            trust = Trust.SURE if agreement(own.cells, theirs) == 1 else Trust.DISPUTED
        return self._as_block(grid, trust)

    def _gridded(self, phrases: list[Text]) -> AtomicBlock | None:
        division = Division(phrases, self._page.rules)
        grid = Grid(division.cells)
        if len(grid.cells) < 3 or grid.rows < 2:
            return None
        crowded = sum(len(c.phrases) for c in grid.cells if self._has_columns(c)) / len(phrases)
        prose = any(map(_is_page_of_prose, grid.cells))
        regular = grid.is_table and grid.fill > 0.7 and not (crowded or prose)
        regular &= grid.spanning < 0.15 * len(grid.cells)
        if regular and division.drawn:
            return self._as_block(grid, Trust.SURE)
        regular &= division.drawn_columns and division.ruled_rows > 2
        if not regular and self._is_taken_for(phrases, "picture"):
            return None
        if division.ruled_rows > 2:
            self._passed_over.append(Rect.around(phrases))
        if not division.boxed:
            if grid.columns == 1 and grid.rows == division.ruled_rows > 3:
                return self._as_block(grid, Trust.LIKELY)
            return self._between_rules(phrases)
        if prose:
            self.irregular += [Rect.around(phrases)] * (len(grid.cells) > 12)
            return None
        by_rules = division.ruled_rows > max(2, grid.rows / 2)
        if crowded > 0.6 or not (by_rules or len(grid.cells) > 1.4 * grid.rows):
            return None
        # A form is irregular, but its boxes still keep each label with its value.
        if crowded > 0.1 or grid.spanning > max(4, 0.3 * len(grid.cells)):
            return self._as_block(grid, Trust.DOUBTFUL)
        unseen = bool(self._proposals) and not division.drawn
        return self._as_block(grid, Trust.DISPUTED if unseen else Trust.LIKELY)

    def _between_rules(self, phrases: list[Text]) -> AtomicBlock | None:
        lines = rows(phrases)
        divided = [line for line in lines if gutters.gaps(line, 0.45 * self._em)]
        if divided and len(lines) > 2:
            self._passed_over.append(Rect.around(phrases))
        if len(divided) < max(2, 0.3 * len(lines)):
            return self._to_fill_in(phrases) if divided and divided[0] in lines[:2] else None
        # Rules also run above and below columns of prose, and between lines of it.
        body = [phrase for line in divided for phrase in line]
        if gutters.gaps(body, 0.45 * self._em):
            if Columns(body, self._em, self._page.digital).has_prose_apart():
                return None
        elif sum(word_count(phrase.text) > 4 for phrase in body) > 0.15 * len(body):
            return None
        return self.aligned(phrases)

    def _to_fill_in(self, phrases: list[Text]) -> AtomicBlock | None:
        """A table that is empty but for its heads, with a rule under every row."""
        division = Division(phrases, self._page.rules)
        grid = Grid(division.cells)
        ruled = grid.columns > 1 and grid.rows == division.ruled_rows > 2
        return self._as_block(grid, Trust.LIKELY) if ruled else None

    def _without_title_and_notes(self, phrases: list[Text]) -> list[Text]:
        """Drop a title, a caption and notes that stand inside the table's frame."""
        lines, size, extent = rows(phrases), usual_size(phrases), Rect.around(phrases)
        parted = [place for place, line in enumerate(lines) if len(line) > 1]
        if len(parted) < 2:
            return phrases

        first, last = parted[0], parted[-1] + 1
        second_column = median(lines[place][1].x0 for place in parted) - size

        def is_outside(line: Text) -> bool:
            wide = line.width > 0.75 * extent.width and line.x0 < second_column
            prose = wide and word_count(line.text) > 8
            return prose or line.size > 1.3 * size or bool(CAPTION.match(line.text))

        start = next((n for n in range(first, 0, -1) if is_outside(lines[n - 1][0])), 0)
        stop = next((n for n in range(last, len(lines)) if is_outside(lines[n][0])), None)
        # A title's further lines end at the next rule.
        while 0 < start < first and not self._is_ruled(lines[start - 1][0], lines[start][0]):
            start += 1
        return [phrase for line in lines[start:stop] for phrase in line]

    def _heads_above(self, rect: Rect, proposal: Proposal, phrases: list[Text]) -> list[Text]:
        """The column heads just above a proposed table, which the model sometimes leaves out."""
        above = Rect(rect.x0 - self._em, rect.y0 - 3.5 * self._em, rect.x1 + self._em, rect.y0)
        lines = rows(p for p in phrases if above.shared_area(p) and not rect.holds(p))
        if not lines or CAPTION.match(lines[-1][0].text):
            return []
        heads, walls = lines[-1], proposal.walls
        columns = {bisect(walls, x) for head in heads for x in (head.x0 + 2, head.x1 - 2)}
        fits = len(columns) == len(heads) >= max(2, len(walls))
        return heads if fits and all(word_count(head.text) < 6 for head in heads) else []

    def _is_ruled(self, above: Text, below: Text) -> bool:
        return any(above.y < r.y < below.y and r.x0 < above.x < r.x1 for r in self._page.rules)

    def _is_other_matter(self, phrases: Sequence[Text]) -> bool:
        """Whether the phrases are code or formulas, which line up too."""
        if all(phrase.monospaced for phrase in phrases) and not self._page.typewritten:
            return sum(is_number(phrase.text) for phrase in phrases) < 0.6 * len(phrases)
        maths = sum(phrase.maths for phrase in phrases)
        if maths > 0.25 * sum(len(phrase.text) for phrase in phrases):
            return True
        parted = [line for line in rows(phrases) if len(line) > 1] if maths else []
        return 2 * sum(map(_is_numbered_formula, parted)) > len(parted)

    def _is_taken_for(self, phrases: Sequence[Text], *labels: str) -> bool:
        regions = [proposal for proposal in self._proposals if proposal.label in labels]
        held = sum(any(region.holds(phrase) for region in regions) for phrase in phrases)
        return held > 0.6 * len(phrases)

    def _has_columns(self, cell: Cell) -> bool:
        """Whether a cell holds columns that have no rule between them."""
        if len(cell.phrases) < 2:
            return False
        parted = [line for line in rows(cell.phrases) if gutters.gaps(line, 0.45 * self._em)]
        numbers = any(sum(is_number(phrase.text) for phrase in line) > 1 for line in parted)
        return numbers or sum(bool(gutters.gaps(line, 1.5 * self._em)) for line in parted) > 1

    def _as_block(self, grid: Grid, trust: Trust) -> AtomicBlock:
        phrases = [phrase for cell in grid.cells for phrase in cell.phrases]
        backwards = is_right_to_left("".join(phrase.text for phrase in phrases))
        markup = grid.markup(self._unwrapper, backwards)
        return AtomicBlock(*Rect.around(phrases).box, "table", markup, trust)


def _with_its_rules(proposal: Rect, grids: Sequence[Rect], proposed: Sequence[Rect]) -> Rect:
    """A proposed table, widened to the lattices that belong to it alone."""
    own = [
        grid
        for grid in grids
        if grid.shared_area(proposal) > 0.3 * grid.area
        and sum(grid.holds(other) or other is proposal for other in proposed) == 1
    ]
    return Rect.around([proposal, *own])


def _is_numbered_formula(line: Sequence[Text]) -> bool:
    return bool(FORMULA_NUMBER.fullmatch(line[-1].text)) and any("=" in p.text for p in line)


def _is_page_of_prose(cell: Cell) -> bool:
    """Whether a cell is really a framed column of running text."""
    return sum(word_count(phrase.text) > 3 for phrase in cell.phrases) > 20


def _is_contents(phrases: Sequence[Text]) -> bool:
    """Whether the lines are titles followed by rising page numbers, under no column heads."""
    lines = [line for line in rows(phrases) if len(line) > 1]
    entries = [line for line in lines if _PAGE.fullmatch(line[-1].text)]
    if len(entries) < max(3, 0.8 * len(lines)) or any(len(line) > 3 for line in lines):
        return False
    pages = [int(line[-1].text) for line in entries if line[-1].text.isdecimal()]
    rising = sum(a <= b for a, b in pairwise(pages)) >= 0.9 * (len(pages) - 1)
    titles = ["".join(filter(str.isalpha, line[-2].text)) for line in entries]
    titled = all(titles) and 2 * len(set(titles)) > len(titles)
    return rising and titled and (lines[0] is entries[0] or lines[0][-1].text.lower() == "page")


def _is_list(grid: Grid) -> bool:
    """Whether two columns are only scattered words, or marks that hang before clauses."""
    if grid.columns != 2:
        return False
    left, right = (
        [phrase for cell in grid.cells if cell.column == column for phrase in cell.phrases]
        for column in (0, 1)
    )
    if grid.rows == 2 and not any(is_number(phrase.text) for phrase in left + right):
        return True
    marks = all(
        len(phrase.text) == 1 or (len(phrase.text) <= 7 and not phrase.text[-2:].isalpha())
        for phrase in left
    )
    close = Rect.around(right).x0 - Rect.around(left).x1 < 1.5 * usual_size(right)
    wordy = sum(word_count(phrase.text) for phrase in right) > 5 * grid.rows
    return marks and (wordy or (close and not all(is_number(phrase.text) for phrase in right)))
