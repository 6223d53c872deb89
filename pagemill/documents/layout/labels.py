"""What each paragraph is: a title, a list item, a caption, a footnote, code or plain text."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pagemill.core.blocks import Block
from pagemill.documents.layout.paragraphs import LIST_ITEM, Column
from pagemill.documents.layout.pieces import PageWords, Rect, Text, usual_size
from pagemill.documents.layout.rows import BULLET
from pagemill.documents.layout.wrapping import Unwrapper
from pagemill.documents.writing_systems import is_right_to_left, word_count

CAPTION = re.compile(
    r"(?:Fig(?:ure|ura|\.)?|Tab(?:le|leau|elle|la|\.)|Abb(?:ildung|\.)|Plate|Exhibit|Chart|Diagram"
    r"|[图圖図表])(?: ?[A-Z]?-?[\dIVX]+(?:[.-]\d+)*[a-z]?(?:\s*[.:|—–-]|\s+(?-i:[^a-z\s])|$)|: )",
    re.IGNORECASE,
)
_SECTION = re.compile(r"((?:(?:\d{1,2}|[A-H])\.)*\d{1,2}|[IVX]{1,4}(?=\.))\.? +[^\W\d_a-z]")
_NOTE = re.compile(r"[⁰¹²³⁴-⁹ᵃᵇᶜᵈᵉᶠᵍ*∗†‡§]|\d{1,3}\)? ?[^\d.,]")
_TITLE_NUMBER = re.compile(r"(?:[\d.]{1,6}|[IVX]{1,5}\.?)")
_NO_ITEM = re.compile(r"\[|[A-Z]\.|[pv]\. ")
"""References, initials and abbreviations, which look like a list's markers."""


class Labeller:
    def __init__(self, page: PageWords, regions: Sequence[Sequence[Text]], unwrapper: Unwrapper):
        """`regions` has the page's text outside tables, figures and furniture."""
        self._page = page
        self._unwrapper = unwrapper
        self._body = page.body_size or usual_size(page.words)
        # Small type in charts and tables may outweigh the text, but does not make it a title.
        prose = [line for lines in regions for line in lines if word_count(line.text) > 7]
        if page.digital and len(prose) > 3:
            self._body = max(self._body, min(usual_size(prose), 1.4 * self._body))
        letters = sum(len(word.text) for word in page.words)
        self._mostly_bold = sum(len(word.text) for word in page.words if word.bold) > 0.6 * letters

    def blocks(self, phrases: Sequence[Text]) -> list[Block]:
        """One column's paragraphs."""
        column = Column(phrases, self._page.digital)
        paragraphs = column.paragraphs()
        blocks = [self._block(lines, column) for lines in paragraphs]
        for place in range(len(blocks) - 1 if self._page.digital else 0):
            is_entry = column.is_entry(paragraphs[place][0])
            if not is_entry and self._heads_prose(blocks, paragraphs, place):
                section = _SECTION.match(blocks[place].text)
                level = min(6, 2 + section[1].count(".")) if section else 3
                blocks[place] = replace(blocks[place], label="title", level=level)
        return _with_whole_titles(_nested(blocks, paragraphs), paragraphs)

    def _block(self, lines: Sequence[Text], column: Column) -> Block:
        rect, text = Rect.around(lines), column.text(lines, self._unwrapper)
        size = usual_size(lines) / self._body
        if CAPTION.match(text):
            return Block("caption", rect.box, text)
        monospaced = all(line.monospaced for line in lines) and not self._page.typewritten
        if monospaced and re.search(r"[=(){}\\$]", text):
            return Block("code", rect.box, text)
        in_contents = column.is_entry(lines[-1]) and text[-1].isdigit()
        if not in_contents and (level := self._level(lines, text, size)):
            return Block("title", rect.box, " ".join(text.split()), level)
        low = rect.y0 / self._page.height
        if _NOTE.match(text) and ((size < 0.92 and low > 0.65) or (text[0] in "*†‡" and low > 0.8)):
            return Block("footnote", rect.box, text)
        is_item = LIST_ITEM.match(text) and not _NO_ITEM.match(text)
        return Block("list_item" if is_item else "text", rect.box, text)

    def _level(self, lines: Sequence[Text], text: str, size: float) -> int | None:
        """The paragraph's depth as a title by its type, or None if it is no title."""
        if len(lines) > 4 or not _may_be_title(lines, text):
            return None
        words, letters = word_count(text), sum(map(str.isalpha, text))
        section = _SECTION.match(text)
        depth = section[1].count(".") if section else 0
        longest = max(word_count(line.text) for line in lines)
        running = not self._page.digital and size < 1.8 and longest > 9
        sentence = text[-1] in ".。" and not text.isupper()
        large = size > (1.14 if self._page.digital else 1.3)
        longest_sentence = 14 if size > 1.3 and self._page.digital else 6
        if large and not (sentence and words > longest_sentence) and not running:
            return 1 if size > 1.55 and not depth else min(6, 2 + max(depth, size < 1.19))
        if len(lines) > 3 or words > 16 or sentence or size < 0.85 or letters < 3:
            return None
        if all(line.bold for line in lines) and not self._mostly_bold:
            return min(6, 2 + depth) if section else 3
        capitals = text.isupper() and len(lines) == 1 and letters > 4 and ":" not in text
        return min(6, 2 + depth) if capitals or (depth and words < 8 and len(lines) == 1) else None

    def _heads_prose(self, blocks: list[Block], paragraphs: list[list[Text]], place: int) -> bool:
        """Whether a line in the body's size is a title by its place: alone, above a paragraph."""
        (line, *more), below = paragraphs[place], paragraphs[place + 1]
        text = blocks[place].text
        if more or blocks[place].label not in ("text", "list_item") or below[0].bold:
            return False
        prose = blocks[place + 1].label == "text" and word_count(below[0].text) > 6
        if not prose or below[0].text[0].islower() or not _may_be_title([line], text):
            return False
        if word_count(text) > 10 or line.size < 0.98 * below[0].size or text[-1] in ":!)":
            return False
        if place:
            above = paragraphs[place - 1][-1]
            parted = line.y0 - above.y1 > max(0.5 * line.size, 0.95 * (below[0].y0 - line.y1))
            if not parted or blocks[place - 1].label in ("list_item", "caption"):
                return False
        if line.bold and not self._mostly_bold:
            return True
        words = [word for word in text.split() if len(word) > 3]
        capitalised = len(words) > 1 and not any(word[0].islower() for word in words)
        larger = line.size > 1.05 * below[0].size
        plain = (capitalised or larger) and not re.search(r"[\d,:.]", text)
        return len(below) > 1 and text[-1] != "." and (plain or bool(_SECTION.match(text)))


def _may_be_title(lines: Sequence[Text], text: str) -> bool:
    maths = sum(line.maths for line in lines) > 0.2 * len(text) or re.search(" [=×](?: |$)", text)
    wordy = sum(map(str.isalpha, text)) >= 0.4 * len(text) and word_count(text) <= 30
    opens = not re.match(rf"{BULLET}|[-–*]|[a-z]+(?:[ .]|$)|\(?[a-z]\) [a-z]", text)
    leads_in = text[-1] == ":" and word_count(text) > 8
    return wordy and opens and not (maths or lines[0].tilt or text[-1] in ",;" or leads_in)


def _with_whole_titles(blocks: list[Block], paragraphs: list[list[Text]]) -> list[Block]:
    """Join a title to its number above it, and demote a small line that only leads into it."""
    found: list[Block] = []
    for place, block in enumerate(blocks):
        if found and block.label == "title":
            last, above, below = found[-1], paragraphs[place - 1][-1], paragraphs[place][0]
            close = below.y0 - above.y1 < 1.5 * below.size
            if close and _TITLE_NUMBER.fullmatch(last.text) and above.size > 0.9 * below.size:
                box = Rect.around([Rect(*last.box), Rect(*block.box)]).box
                found[-1] = replace(block, box=box, text=f"{last.text} {block.text}")
                continue
            if close and last.label == "title" and below.size > 1.25 * above.size:
                found[-1] = replace(last, label="text", level=None)
        found.append(block)
    return found


def _nested(blocks: list[Block], paragraphs: list[list[Text]]) -> list[Block]:
    """Give a list item that is indented under another its depth."""
    margins: list[float] = []
    found = []
    for block, (line, *_) in zip(blocks, paragraphs, strict=True):
        x = -line.x1 if is_right_to_left(block.text) else line.x0
        if block.label != "list_item":
            margins = []
        else:
            margins = [*(margin for margin in margins if margin < x - 0.8 * line.size), x]
        found.append(replace(block, level=len(margins)) if len(margins) > 1 else block)
    return found
