"""Carries the marks on words, such as bold, a link or a line through them, into Markdown.

Layout works on plain text. Its result is then aligned with the words that it was made of.
"""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from urllib.parse import quote

from rapidfuzz.distance import Indel

from pagemill.core import markup
from pagemill.core.blocks import FURNITURE, Block
from pagemill.core.escaping import escape, escape_inline
from pagemill.documents.layout.pieces import Rect, Text
from pagemill.documents.layout.rows import joined, rows
from pagemill.documents.layout.wrapping import WORD_JOINER

_NESTING = ("link", "struck", "bold", "italic", "sup", "sub", "choice")
_EMPHASIS = ("bold", "italic")
_TAGS = {"struck": "s", "bold": "b", "italic": "i", "sup": "sup", "sub": "sub"}
_DELIMITERS = {"struck": "~~", "bold": "**", "italic": "*"}
_PLACEHOLDERS = 0x100000
"""Where the private characters begin that stand for markup while text is escaped."""


def with_marks(blocks: Sequence[Block], words: Sequence[Text]) -> list[Block]:
    """Give each block that holds marked words its Markdown."""
    marked = [word for word in words if word.marks]
    found = []
    for block in blocks:
        if WORD_JOINER in block.text:
            block = replace(block, text=block.text.replace(WORD_JOINER, ""))
        rect = Rect(*block.box)
        written = block.label in ("table", "code", "formula") or block.label in FURNITURE
        if block.text and not written and any(map(rect.holds, marked)):
            block = _marked(block, [joined(row) for row in rows(filter(rect.holds, words))])
        found.append(block)
    return found


def cell(text: str, lines: Sequence[Text], *, as_html: bool, is_head: bool) -> str:
    """A table cell's text, escaped and with its marks. A head is bold as a matter of course."""
    escaped = partial(html.escape, quote=False) if as_html else escape_inline
    if not any(line.marks for line in lines):
        return escaped(text)
    return _Marked(text, lines, _EMPHASIS * is_head).written(escaped, as_html)


def _marked(block: Block, lines: Sequence[Text]) -> Block:
    marked = _Marked(block.text, lines, _EMPHASIS * (block.label in ("title", "figure")))
    write: Callable[[str], str] = escape
    if block.label == "title":
        write = partial(markup.title, level=block.level)
    elif block.label == "list_item":
        write = markup.list_item
        if (marker := markup.LIST_MARKER.match(block.text)) and "choice" not in marked.marks[0]:
            marked.marks[: marker.end()] = [{}] * marker.end()
    if not any(marked.marks):
        return block
    return replace(block, text=marked.plain(), markdown=marked.written(write, as_html=False))


class _Marked:
    def __init__(self, text: str, lines: Sequence[Text], without: Sequence[str]) -> None:
        self._text = text
        source = " ".join(line.text for line in lines)
        found: list[dict[str, str]] = [{} for _ in source]
        start = 0
        for line in lines:
            for mark in line.marks:
                for marks in found[start + mark.start : start + min(mark.end, len(line.text))]:
                    if mark.kind not in without:
                        marks[mark.kind] = mark.target
            start += len(line.text) + 1
        self.marks: list[dict[str, str]] = [{} for _ in text]
        """For each character, its kinds of mark and their targets."""
        for same in Indel.opcodes(source, text).as_matching_blocks():
            self.marks[same.b : same.b + same.size] = found[same.a : same.a + same.size]
        for gap in re.finditer(r"(?<=\S)\s+(?=\S)", text):
            shared = dict(self.marks[gap.start() - 1].items() & self.marks[gap.end()].items())
            self.marks[gap.start() : gap.end()] = [shared] * len(gap[0])

    def plain(self) -> str:
        """The text with only the marks that it would be false without."""
        if self._kinds().isdisjoint(("struck", "sup", "sub")):
            return self._text
        parts = []
        for start, end, struck in self._runs("struck", 0, len(self._text)):
            text = "".join(map(self._plain_character, range(start, end)))
            parts.append(text if struck is None else f"~~{text}~~")
        return "".join(parts)

    def written(self, escaped: Callable[[str], str], as_html: bool) -> str:
        table: dict[str, str] = {}
        kinds = sorted(self._kinds(), key=_NESTING.index)

        def held(markdown: str) -> str:
            return table.setdefault(markdown, chr(_PLACEHOLDERS + len(table)))

        def write(start: int, end: int, depth: int) -> str:
            if depth == len(kinds) or not any(self.marks[start:end]):
                return self._text[start:end]
            parts, kind = [], kinds[depth]
            for first, last, target in self._runs(kind, start, end):
                inner = write(first, last, depth + 1)
                if target is not None:
                    opening, closing = self._around(kind, target, first, last, as_html)
                    if opening == "[":
                        inner = re.sub(r"[\[\]]", lambda bracket: held("\\" + bracket[0]), inner)
                    inner = held(opening) + re.sub(r"\\$", lambda _: held("&#92;"), inner)
                    inner += held(closing)
                parts.append(inner)
            return "".join(parts)

        text = escaped(write(0, len(self._text), 0))
        return text.translate({ord(holder): markdown for markdown, holder in table.items()})

    def _kinds(self) -> set[str]:
        return {kind for marks in self.marks for kind in marks}

    def _plain_character(self, place: int) -> str:
        before = self.marks[place - 1]
        for kind, sign in (("sup", "^"), ("sub", "_")):
            starts = place and kind in self.marks[place] and kind not in before
            if starts and self._text[place - 1].isdigit():
                return sign + self._text[place]
        return self._text[place]

    def _runs(self, kind: str, start: int, end: int) -> Iterator[tuple[int, int, str | None]]:
        """Stretches with one target for a kind of mark, or with None. Spaces stay outside."""
        for target, group in groupby(range(start, end), lambda place: self.marks[place].get(kind)):
            places = list(group)
            inked = [place for place in places if not self._text[place].isspace()]
            if target is None or not inked:
                yield places[0], places[-1] + 1, None
            else:
                yield places[0], inked[0], None
                yield inked[0], inked[-1] + 1, target
                yield inked[-1] + 1, places[-1] + 1, None

    def _around(
        self, kind: str, target: str, start: int, end: int, as_html: bool
    ) -> tuple[str, str]:
        text = self._text
        if kind == "choice":
            return "", ""
        if kind == "link":
            address = quote(target, safe="%/:?#@!$&'*+,;=~")
            if re.sub(r"^\w+:(//)?|/$", "", target) in "".join(text[start:end].split()):
                return "", ""
            return ("", f" ({html.escape(address)})") if as_html else ("[", f"]({address})")
        # Markdown's delimiters do not work inside a word, or among the text's own.
        outside = text[start - 1 : start] + text[end : end + 1]
        bare = not any(map(str.isalnum, outside)) and not re.search(r"[*~\\]", text)
        if bare and kind in _DELIMITERS and not as_html:
            return _DELIMITERS[kind], _DELIMITERS[kind]
        return f"<{_TAGS[kind]}>", f"</{_TAGS[kind]}>"
