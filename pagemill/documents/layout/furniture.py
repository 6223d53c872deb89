"""Finds furniture: running heads, footers and page numbers. In doubt it stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from pagemill.core.blocks import Block
from pagemill.documents.layout import gutters
from pagemill.documents.layout import running_heads as wording
from pagemill.documents.layout.labels import CAPTION
from pagemill.documents.layout.pieces import (
    AtomicBlock,
    PageWords,
    Piece,
    Rect,
    Text,
    texts,
    usual_size,
)
from pagemill.documents.layout.rows import joined, rows
from pagemill.documents.layout.running_heads import PAGE_NUMBER
from pagemill.documents.writing_systems import word_count

MARGIN = 0.16
"""Nothing further than this from the top or bottom is a running head."""
_SCANNED_MARGIN = 0.22
"""The same for a scan, which may show more than the page."""
_OUTER = 0.085
_FULL_PAGE = 20
"""Lines. A page with fewer, and no number, may well be the whole document."""
_NUMBERED_END = re.compile(r"^\d{1,4} \D|\D \d{1,4}$")
_ENTRY = re.compile("[0-9]{1,4}")
_DIVISION = re.compile("chap|part|book|kap|section|appendix|exhibit", re.IGNORECASE)


@dataclass(frozen=True)
class _Edge:
    """Where some rows at the top or bottom of a page stand."""

    top: bool
    gap: float
    """In ems, to the rest of the page."""
    reach: float
    """As a share of the page, from its edge."""
    others: int
    """How much else the page holds, in lines."""
    in_sentence: bool
    """The text below them goes on from the page before."""


class Furniture:
    """Takes the furniture out of a page's pieces, and leaves `body`."""

    def __init__(self, page: PageWords, pieces: Sequence[Piece]) -> None:
        self._page = page
        self._em = page.body_size or usual_size(page.words)
        self.body = list(pieces)
        self.before: list[Block] = []
        self.after: list[Block] = []
        self._take_stamps()
        # A page number at the foot makes a head likelier.
        self._take_edge("footer", self.after)
        self._take_edge("header", self.before)

    def _take(self, pieces: Sequence[Text]) -> None:
        taken = set(pieces)
        self.body = [piece for piece in self.body if piece not in taken]

    def _take_stamps(self) -> None:
        """Text that runs up a margin, and watermarks across the page."""
        level = [piece for piece in texts(self.body) if not piece.tilt]
        if len(level) < 3:
            return
        extent, width = Rect.around(level), self._page.width
        left, right = min(extent.x0, 0.1 * width), max(extent.x1, 0.9 * width)
        for piece in [piece for piece in texts(self.body) if piece.tilt]:
            marginal = piece.x1 < left or piece.x0 > right
            if marginal or (15 < piece.tilt % 90 < 75 and piece.size > 2 * self._em):
                self._take([piece])
                self.after.append(Block("footer", piece.box, piece.text))

    def _take_edge(self, label: str, blocks: list[Block]) -> None:
        """Peel off up to four rows, singly or in groups, from the top or the bottom."""
        top = label == "header"
        inwards = 1 if top else -1
        stack = rows(texts(self.body))[::inwards]
        taken = 0
        for count in range(1, min(5, len(stack) + 1)):
            lines = stack[taken:count]
            group = [piece for line in lines for piece in line]
            following = stack[count][0].text if top and count < len(stack) else ""
            edge = self._edge(group, top, following)
            if edge is None:
                return
            numbered = any(block.label == "page_number" for block in blocks)
            nearest = stack[count - 1 : count + 2]
            if self._is_one_of_a_series(nearest) or self._are_entries(nearest[::inwards]):
                return
            if self._is_furniture(lines, edge, numbered):
                taken = count
            elif count == 1 and (number := self._corner_number(lines[0], edge)):
                group, lines = [number], [[number]]
                stack[0].remove(number)
            else:
                continue
            lines = [self._without_facts(line) for line in lines]
            group = [piece for line in lines for piece in line]
            found = [block for line in lines[::inwards] for block in _blocks(line, label, self._em)]
            blocks[len(blocks) * top : len(blocks) * top] = found
            self._take(group)

    def _is_one_of_a_series(self, lines: list[list[Text]]) -> bool:
        """Whether the first of three rows is set like the next two, as in a table or a list."""
        if len(lines) < 3:
            return False
        first, second, third = map(joined, lines)
        step, usual = abs(second.y - first.y), abs(third.y - second.y)
        parts = [len(_parts(line, self._em)) for line in lines]
        alike = abs(parts[0] - parts[1]) < min(parts[:2]) and first.size == second.size
        aligned = parts[0] > 1 or abs(first.x0 - second.x0) < self._em
        return alike and aligned and 0.8 * usual < step < 1.2 * usual

    def _are_entries(self, lines: list[list[Text]]) -> bool:
        """Whether three rows end in a column of rising page numbers, as in a table of contents."""
        ends = [line[-1] for line in lines if len(line) > 1 and _ENTRY.fullmatch(line[-1].text)]
        return len(ends) == 3 and all(
            int(a.text) <= int(b.text) < int(a.text) + 50 and abs(a.x1 - b.x1) < 0.2 * self._em
            for a, b in pairwise(ends)
        )

    def _edge(self, group: list[Text], top: bool, following: str) -> _Edge | None:
        """Measure where a group stands. None if it is the whole page, or lies beyond a table."""
        rect = Rect.around(group)
        rest = [piece for piece in self.body if piece not in group]
        inner = [piece for piece in rest if (piece.y > rect.y1 if top else piece.y < rect.y0)]
        outer = set(rest).difference(inner)
        if not inner or any(
            isinstance(piece, AtomicBlock) and piece.label == "table" for piece in outer
        ):
            return None
        gap = min(-rect.shared_height(piece) for piece in inner) / self._em
        reach = (rect.y1 if top else self._page.height - rect.y0) / self._page.height
        others = sum(5 if isinstance(piece, AtomicBlock) else 1 for piece in inner)
        return _Edge(top, gap, reach, others, following[:1].islower())

    def _is_furniture(self, lines: list[list[Text]], edge: _Edge, number_taken: bool) -> bool:
        pieces = [piece for line in lines for piece in line]
        size = usual_size(pieces) / self._em
        text = " ".join(joined(line).text for line in lines)
        if PAGE_NUMBER.fullmatch(text):
            apart = edge.reach < 0.3 and edge.gap > 0.6 and edge.others > 4
            placed = size < 1.6 and (edge.reach < MARGIN or apart) and not number_taken
            return placed and self._may_be_page_number(joined(pieces))
        margin = MARGIN if self._page.digital else _SCANNED_MARGIN
        if edge.reach > margin or edge.gap < 0.35 or CAPTION.match(text):
            return False
        parts = [part.text for line in lines for part in _parts(line, self._em)]
        numbers = list(filter(PAGE_NUMBER.fullmatch, parts))
        numbered = len(numbers) == 1 and len(parts) <= 4 * len(lines) and not number_taken
        repeats = [self._repeats(piece) for piece in pieces]
        if self._page.digital and all(repeats):
            # A large title is kept where it first stands.
            seen = all(min(pages) < 0 for pages in repeats)
            outer = edge.reach < _OUTER and size < (1.7 if seen else 1.25)
            return outer or (edge.gap > 0.8 and (numbered or size < 0.96))
        parted = any(map(wording.PARTED_NUMBER.search, parts))
        large = size > (1.12 if self._page.digital and edge.top and not parted else 1.35)
        large |= any(p.size > 1.6 * self._em and len(wording.letters(p.text)) > 5 for p in pieces)
        note = not edge.top and not parted and any(map(wording.NOTE.match, parts))
        if large or note or edge.others < 4 or word_count(text) > 22 * len(lines):
            return False
        if numbered and edge.gap > 0.5 and self._is_numbered_head(lines, edge):
            return True
        if len(lines) == 1 and self._is_book_head(text, size, edge):
            return True
        small = size < 0.96 or (edge.gap > 2 and all(piece.smallish for piece in pieces))
        if edge.gap < 0.8 or (numbered and len(lines) == 1):
            return False
        if parted or (wording.IMPRINT.search(text) and edge.gap > (1 if edge.reach < 0.1 else 2)):
            titled = size > 1.05 or pieces[0].bold
            return parted or small or not (titled or wording.is_sentence(text))
        if len(lines) > 2 or wording.is_sentence(text) or text[0].islower() or edge.reach > 0.11:
            return False
        if wording.NUMBERED_END.search(text) and edge.others >= 8 and not number_taken:
            if not text.isupper() and max(wording.numbers(text), default=0) > 999:
                return False
            return small or not (edge.top and (pieces[0].bold or not text.isupper()))
        # With no number and no imprint, only small type on a page of a longer work is a head.
        feet = [block.text for block in self.after]
        paged = any(map(_is_page_number, feet))
        longer = paged or edge.others > _FULL_PAGE or (edge.top and not self._page.digital)
        aside = small or (size < 1.2 and len(parts) > len(lines) and edge.reach < _OUTER)
        plain = edge.top or (len(lines) == 1 and small and edge.reach < _OUTER)
        return longer and aside and plain and edge.gap > (0.9 if edge.reach < _OUTER else 1.5)

    def _without_facts(self, line: list[Text]) -> list[Text]:
        """What may leave the text, of a line of furniture. A fact stays where it first stands."""
        parts = _parts(line, self._em)
        imprint = any(wording.IMPRINT.search(piece.text) for piece in line)
        for part in parts:
            is_fact = wording.NOTICE.match(part.text) if imprint else self._is_fact(part, parts)
            if is_fact and min(self._repeats(part), default=0) >= 0:
                alone = [part.box for part in parts]
                return [p for p in line if p.box in alone and PAGE_NUMBER.fullmatch(p.text)]
        return line

    def _is_fact(self, part: Text, row: list[Text]) -> bool:
        """Whether it says something of this page alone, by its wording or by the pages nearby."""
        if wording.states_a_fact(part.text):
            return True
        if not self._page.digital or _is_page_number(part.text) or self._repeats(part):
            return False
        # Nothing runs on from an earlier page to page 1.
        beside = [other.text for other in row] + [block.text for block in self.after]
        if any(map(wording.FIRST_PAGE.fullmatch, beside)):
            return True
        words = wording.letters(part.text)
        return bool(wording.numbers(part.text) and words) and any(
            abs(other.y - part.y) < 0.6 * part.size and wording.letters(other.text) == words
            for other in self._page.running
        )

    def _may_be_page_number(self, number: Text) -> bool:
        """A long number is an identifier, unless it counts the pages."""
        return not (number.text.isdecimal() and len(number.text) > 4) or bool(self._repeats(number))

    def _is_numbered_head(self, lines: list[list[Text]], edge: _Edge) -> bool:
        """Whether a number is the page's, and not a section's beside its bold title."""
        if len(lines) > 1:
            return not edge.top and bool(PAGE_NUMBER.fullmatch(joined(lines[-1]).text))
        first, last = lines[0][0], lines[0][-1]
        return not (first.bold and last.bold and last.x0 - first.x1 < 3 * self._em)

    def _is_book_head(self, text: str, size: float, edge: _Edge) -> bool:
        """Whether a scan's top line is a head: it interrupts a sentence or is numbered."""
        if self._page.digital or not edge.top or not (text.isupper() or edge.gap > 0.9):
            return False
        if any(block.label == "header" for block in self.before):
            return False
        counted = _NUMBERED_END.search(text) and size <= 1 and not _DIVISION.match(text)
        return edge.in_sentence or bool(counted and edge.others > 12)

    def _corner_number(self, line: list[Text], edge: _Edge) -> Text | None:
        """A page number that shares its row with something else, as on a slide."""
        last = line[-1]
        cornered = edge.reach < _OUTER and last.x0 > 0.88 * self._page.width
        alone = len(line) == 2 and last.x0 - line[0].x1 > 2 * self._em
        counting = last.text.isdecimal() and self._repeats(last)
        return last if cornered and alone and counting else None

    def _repeats(self, piece: Text) -> list[int]:
        """The pages nearby, counted from this one, that have the same at this height.

        Its numbers must be the same too, except for a page number.
        """
        level = [other for other in self._page.running if abs(other.y - piece.y) < 0.6 * piece.size]
        counts = not wording.states_a_fact(piece.text)
        # Among words, a large number that counts up is more likely an invoice's than a page's.
        largest = 1000 if len(self.body) > _FULL_PAGE else 30
        plain = _is_page_number(piece.text)
        if not plain and any(block.label == "page_number" for block in self.after):
            counts = False
        found = []
        for distance in {other.order for other in level}:
            text = " ".join(other.text for other in level if other.order == distance)
            theirs = wording.numbers(text)
            if wording.letters(piece.text) in wording.letters(text) and all(
                number in theirs
                or (counts and (plain or number < largest) and number + distance in theirs)
                for number in wording.numbers(piece.text)
            ):
                found.append(distance)
        return found


def _is_page_number(text: str) -> bool:
    """Whether it is a page number, alone or parted by a sign from a title."""
    return bool(PAGE_NUMBER.fullmatch(text) or wording.PARTED_NUMBER.search(text))


def _parts(row: list[Text], em: float) -> list[Text]:
    edges = gutters.gaps(row, 1.2 * em)
    return [
        joined(list(part))
        for _, part in groupby(row, lambda piece: sum(piece.x > x for x, _ in edges))
    ]


def _blocks(row: list[Text], label: str, em: float) -> list[Block]:
    return [
        Block("page_number" if PAGE_NUMBER.fullmatch(part.text) else label, part.box, part.text)
        for part in _parts(row, em)
    ]
