"""Cutting a document's blocks into passages that follow its headings, paragraphs and tables."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from pagemill.core.blocks import FURNITURE, Block, Box
from pagemill.kinds.correct import chunks
from pagemill.kinds.ocr.markdown import to_markdown

_HTML_ROW = re.compile(r"<tr\b.*?</tr>", re.DOTALL)
_ROW_SPAN = re.compile(r'rowspan="([0-9]+)"')


@dataclass(frozen=True)
class Piece:
    """A block, or a part of a long one, as Markdown."""

    page: int
    box: Box
    label: str
    text: str


@dataclass
class Passage:
    headings: list[str]
    """The headings that it stands under, outermost first."""
    pieces: list[Piece] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join(piece.text for piece in self.pieces)


def passages(blocks: Iterable[tuple[int, Block]], words: int) -> Iterator[Passage]:
    """Group blocks, each with its page's number, into passages of about `words` words at most.

    A heading begins a passage. A table is a passage of its own, with the caption before it.
    """
    outline: list[tuple[int, str]] = []
    passage, size = Passage([]), 0
    for page, block in blocks:
        if block.label in FURNITURE or not (markdown := to_markdown([block])):
            continue
        if block.label == "title":
            level = block.level or 2
            outline = [entry for entry in outline if entry[0] < level]
            outline.append((level, " ".join(block.text.split())))
        for text in _parts(block, markdown, words):
            labels = {piece.label for piece in passage.pieces}
            is_lead_in = labels <= ({"title"} if block.label == "title" else {"title", "caption"})
            stands_apart = block.label in ("title", "table") or "table" in labels
            if not is_lead_in and (stands_apart or size + _count(text) > words):
                yield passage
                passage, size = Passage([]), 0
            passage.headings = [title for _, title in outline]
            passage.pieces.append(Piece(page, block.box, block.label, text))
            size += _count(text)
    if passage.pieces:
        yield passage


def _count(text: str) -> int:
    return len(chunks.WORD.findall(re.sub(r"</?t[a-z]+\b[^<>]*>|\|", " ", text)))


def _parts(block: Block, markdown: str, words: int) -> list[str]:
    """Cut a long block: prose between sentences, and a table between rows."""
    if _count(markdown) <= words or block.label in ("title", "formula"):
        return [markdown]
    if block.label == "table":
        return _table_parts(markdown, words)
    if block.label == "code":
        spans = chunks.split(block.text, words)
        return [to_markdown([replace(block, text=block.text[a:b])]) for a, b in spans]
    return [part for a, b in chunks.split(markdown, words) if (part := markdown[a:b].strip())]


def _table_parts(table: str, words: int) -> list[str]:
    """Groups of rows, each under the table's first row. Rows that share a cell stay together."""
    is_html = table.startswith("<table")
    rows = _HTML_ROW.findall(table) if is_html else table.split("\n")
    if is_html and (table.count("<table") > 1 or "<caption" in table):
        return [table]
    groups: list[list[str]] = []
    spanned = 0 if is_html else 2  # A pipe table's first row has a rule below it.
    for row in rows:
        if (
            not groups
            or (len(groups) == 1 and not spanned)
            or (not spanned and _count(" ".join([*groups[0], *groups[-1], row])) > words)
        ):
            groups.append([])
        groups[-1].append(row)
        spanned = max([spanned, 1, *map(int, _ROW_SPAN.findall(row))]) - 1
    if len(groups) < 2:
        return [table]
    parts = (groups[0] + group for group in groups[1:])
    return [f"<table>{''.join(part)}</table>" if is_html else "\n".join(part) for part in parts]
