"""What each paragraph is: a title, a list item, a caption, a footnote, code or plain text."""

import re
from collections.abc import Sequence

from pagemill.core.blocks import Block
from pagemill.documents.layout.paragraphs import LIST_ITEM
from pagemill.documents.layout.pieces import PageWords, Rect, Text, usual_size
from pagemill.documents.layout.rows import BULLET
from pagemill.documents.writing_systems import word_count

CAPTION = re.compile(
    r"(?:Fig(?:ure|ura|\.)?|Tab(?:le|leau|elle|la|\.)|Abb(?:ildung|\.)|Plate|Exhibit|Chart|[图圖図表])"
    r" ?[A-Z]?[\dIVX]+(?:[.-]\d+)*[a-z]?(?:\s*[.:|—–-]|\s+(?-i:[^a-z\s])|$)",
    re.IGNORECASE,
)
_SECTION = re.compile(r"((?:\d{1,2}\.)*\d{1,2})\.? +[^\W\d_a-z]")
_NOTE = re.compile(r"[⁰¹²³⁴-⁹ᵃᵇᶜᵈᵉᶠᵍ*∗†‡§]|\d{1,3}\)? ?[^\d.,]")


class Labeller:
    def __init__(self, page: PageWords) -> None:
        self._page = page
        self._body = page.body_size or usual_size(page.words)
        letters = sum(len(word.text) for word in page.words)
        self._mostly_bold = sum(len(word.text) for word in page.words if word.bold) > 0.6 * letters

    def block(self, lines: Sequence[Text], text: str) -> Block:
        rect = Rect.around(lines)
        size = usual_size(lines) / self._body
        if CAPTION.match(text):
            return Block("caption", rect.box, text)
        monospaced = all(line.monospaced for line in lines) and not self._page.typewritten
        if monospaced and (len(lines) > 1 or re.search(r"[=(){}\\$]", text)):
            return Block("code", rect.box, _code(lines))
        if level := self._level(lines, text, size):
            return Block("title", rect.box, " ".join(text.split()), level)
        low = rect.y0 / self._page.height
        if _NOTE.match(text) and ((size < 0.92 and low > 0.65) or (text[0] in "*†‡" and low > 0.8)):
            return Block("footnote", rect.box, text)
        return Block("list_item" if _is_item(text) else "text", rect.box, text)

    def _level(self, lines: Sequence[Text], text: str, size: float) -> int | None:
        """The paragraph's depth as a title, or None if it is no title."""
        words, letters = word_count(text), sum(map(str.isalpha, text))
        maths = sum(line.maths for line in lines) > 0.2 * len(text)
        if len(lines) > 4 or words > 30 or letters < 0.4 * len(text) or maths or lines[0].tilt:
            return None
        if re.match(rf"{BULLET}|[-–*] |[a-z]+ ", text) or text[-1] in ",;":
            return None
        section = _SECTION.match(text)
        depth = section[1].count(".") if section else 0
        longest = max(word_count(line.text) for line in lines)
        running = not self._page.digital and size < 1.8 and longest > 9
        sentence = text[-1] in ".。" and not text.isupper()
        large = size > (1.14 if self._page.digital else 1.3)
        if large and not (sentence and words > 6) and not running:
            return 1 if size > 1.55 and not depth else min(6, 2 + max(depth, size < 1.19))
        if len(lines) > 3 or words > 16 or sentence or size < 0.85 or letters < 3:
            return None
        if all(line.bold for line in lines) and not self._mostly_bold:
            return min(6, 2 + depth) if section else 3
        capitals = text.isupper() and len(lines) == 1 and letters > 4 and ":" not in text
        return min(6, 2 + depth) if capitals or (depth and words < 8 and len(lines) == 1) else None


def _is_item(text: str) -> bool:
    """Whether it is a list item. Markdown numbers only with digits, so `(a)` stays text."""
    return bool(LIST_ITEM.match(text)) and not re.match(r"[(\[A-Za-z]", text)


def _code(lines: Sequence[Text]) -> str:
    left = min(line.x0 for line in lines)
    return "\n".join(
        " " * round((line.x0 - left) / (0.6 * line.size)) + line.text for line in lines
    )
