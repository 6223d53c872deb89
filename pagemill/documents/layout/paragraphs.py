"""The lines of one column as paragraphs."""

import re
from collections.abc import Sequence
from itertools import pairwise

from pagemill.documents.layout.gutters import gaps
from pagemill.documents.layout.pieces import Rect, Text
from pagemill.documents.layout.rows import BULLET, FORMULA_NUMBER, NUMBERING, joined, rows
from pagemill.documents.layout.wrapping import Unwrapper, ends_mid_word
from pagemill.documents.writing_systems import is_right_to_left, is_unspaced, word_count

LIST_ITEM = re.compile(rf"{BULLET}|(?:[-–*]|{NUMBERING}) +\S")
_NOTE_MARK = re.compile("[⁰¹²³⁴-⁹ᵃᵇᶜᵈᵉᶠᵍ*∗†‡§]")
_PAGE_REFERENCES = re.compile(r"[^\W\d]\S* +\d{1,4}(?:[-–,] ?\d{1,4}|[nf]{1,2}\.?)*$")
_SENTENCE_END = re.compile(r"[.!?:;。！？][\"'”’)\]」⁰¹²³⁴-⁹]*$")


class Column:
    def __init__(self, phrases: Sequence[Text], digital: bool) -> None:
        self._digital = digital
        lines = {joined(row): row for row in rows(phrases)}
        self._entries = {line for line, row in lines.items() if gaps(row, 3 * line.size)}
        """Lines with a wide gap in them, as in a form, and the entries of an index do not wrap."""
        self._lines = list(lines)
        indexed = {line for line in lines if _PAGE_REFERENCES.search(line.text)}
        self._indexed = indexed if len(indexed) > max(3, 0.5 * len(lines)) else set()
        self._entries |= self._indexed
        backwards = is_right_to_left("".join(line.text for line in self._lines))
        # Mirroring lets one set of rules serve both directions.
        self._places = {
            line: Rect(-line.x1, line.y0, -line.x0, line.y1) if backwards else line
            for line in self._lines
        }
        steps = sorted((b.y - a.y) / self._size(a, b) for a, b in pairwise(self._lines))
        self._leading = max(1.0, steps[len(steps) // 3]) if len(steps) > 2 else 1.3
        wrapped = sum(b.text[0].islower() for b in self._lines[1:])
        if wrapped < 0.3 * len(steps):
            self._leading = min(self._leading, 1.5)

    def paragraphs(self) -> list[list[Text]]:
        found: list[list[Text]] = []
        for place, line in enumerate(self._lines):
            following = self._lines[place + 1] if place + 1 < len(self._lines) else None
            if found and not self._begins(found[-1], line, following):
                found[-1].append(line)
            else:
                found.append([line])
        return found

    def text(self, paragraph: Sequence[Text], unwrapper: Unwrapper) -> str:
        """Join a paragraph's lines, but keep deliberate breaks, as in a poem or an address."""
        breaks = [
            a in self._indexed or (self._is_short(a, b) and not b.text[0].islower())
            for a, b in pairwise(paragraph)
        ]
        verse = len(breaks) > 1 and sum(breaks) >= 0.5 * len(breaks)
        # An address, whose lines are all of a length.
        verse |= len(breaks) > 1 and all(
            word_count(line.text) < 6 and not line.text[0].islower() for line in paragraph
        )
        text = paragraph[0].text
        for deliberate, line in zip(breaks, paragraph[1:], strict=True):
            if deliberate or (verse and not line.text[0].islower() and not ends_mid_word(text)):
                text += "\n" + line.text
            else:
                text = unwrapper.join(text, line.text)
        return text

    def _begins(self, paragraph: list[Text], line: Text, following: Text | None) -> bool:
        """Whether `line` begins a new paragraph."""
        above = paragraph[-1]
        step = (line.y - above.y) / self._size(above, line)
        marked = LIST_ITEM.match(line.text) or _NOTE_MARK.match(line.text)
        runs_on = ends_mid_word(above.text) or (line.text[0].islower() and not marked)
        if step > self._leading * (1.6 if runs_on else 1.28) or above.tilt or line.tilt:
            return True
        if above in self._entries and FORMULA_NUMBER.fullmatch(above.text.rpartition(" ")[2]):
            return True
        ended = bool(_SENTENCE_END.search(above.text))
        short = self._is_short(above, line)
        ratio = max(above.size, line.size) / min(above.size, line.size)
        if self._digital:
            closed = short or ended or above.bold != line.bold
            resized = ratio > 1.3 or (ratio > 1.08 and closed and not runs_on)
        else:
            resized = ratio > 1.3 and short and not runs_on
        if resized:
            return True
        if marked:
            first = paragraph[0]
            flush = self._places[line].x0 < self._places[first].x0 + 0.6 * line.size
            nested = line.text[0].isalpha() != first.text[0].isalpha() or line.text[0] == "("
            sibling = (flush or nested) and LIST_ITEM.match(first.text)
            return bool(short or ended or sibling or re.match(BULLET, line.text))
        heading = len(paragraph) == 1 and above.bold and not line.opens_bold
        if short and (above.monospaced != line.monospaced or (heading and not line.bold)):
            return True
        if runs_on:
            return False
        if above.bold != line.bold and (short or ended or heading):
            return True
        return self._is_indented(paragraph, line, following, short or ended) or (short and ended)

    def is_entry(self, line: Text) -> bool:
        return line in self._entries

    def _is_indented(
        self, paragraph: list[Text], line: Text, following: Text | None, closed: bool
    ) -> bool:
        """Whether an indent, or a hanging first line, marks a new paragraph."""
        above, here = self._places[paragraph[-1]], self._places[line]
        shift = (here.x0 - above.x0) / line.size
        if abs(shift) < 0.6 or (abs(here.x - above.x) < 0.3 * line.size and not closed):
            return False
        if len(paragraph) > 1:
            return closed
        returns = following is not None and self._places[following].x0 < here.x0 - 0.6 * line.size
        hanging = LIST_ITEM.match(paragraph[0].text)
        return closed and (bool(hanging) if shift < 0 else returns and not hanging)

    def _is_short(self, above: Text, below: Text) -> bool:
        """Whether the next line's first word would have fitted at the end of this one."""
        if above in self._entries:
            return True
        place = self._lines.index(above)
        edge = max(self._places[line].x1 for line in self._lines[max(0, place - 4) : place + 5])
        word = 2 if is_unspaced(below.text[0]) else len(below.text.split()[0])
        needed = below.width * (word + 1) / len(below.text) + below.size
        return edge - self._places[above].x1 > needed

    def _size(self, first: Text, second: Text) -> float:
        return (first.size + second.size) / 2
