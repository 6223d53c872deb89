"""Joins a paragraph or a table that runs over a page's end, for KEY.md."""

import html
import re
from collections.abc import Sequence
from typing import cast

from pagemill.core.blocks import FURNITURE, Block, Box
from pagemill.destination.sidecar_format import PageEntry
from pagemill.documents.layout.rows import is_number
from pagemill.documents.layout.wrapping import Unwrapper, ends_mid_word
from pagemill.documents.writing_systems import word_count
from pagemill.kinds.ocr.markdown import to_markdown
from pagemill.kinds.ocr.tables import without_tags

_FOOT = 0.72
"""What ends below this share of the page was cut off by its end."""
_FINISHED = re.compile(r"[.!?:;…。！？：；।؟][\W\d_⁰¹²³⁴-⁹]*$")
_OPEN = re.compile(r"(?:,|\b(?:the|an?|of|and|or|to|in|by|for|with|from|that|der|die|und|de|la))$")
_CONTINUED = re.compile(r"\b(?:continued|cont[.'’]?d?|fortsetzung|suite)\W*$|续表", re.IGNORECASE)
_ROW = re.compile(r"<tr>.*?</tr>")
_CELL = re.compile(r"<t[dh]( [^>]*)?>(.*?)</t[dh]>")
_PIPE = re.compile(r"(?<!\\)\|")
_PIPE_RULE = re.compile(r"[ |:]*-[ |:-]*")


class JoinedPages:
    """The Markdown of a document's pages, added in order."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._open: tuple[int, Block] | None = None
        """The part that ends with the last block of the page before, and that block."""
        self._last_text = ""

    @property
    def markdown(self) -> str:
        parts = list(filter(None, self._parts))
        return "\n\n".join(parts) + "\n" if parts else ""

    def add_apart(self, *texts: str) -> None:
        """Add text that nothing is joined to."""
        self._parts += texts
        self._open = None

    def add(self, page: PageEntry) -> None:
        text, blocks = page["text"], _body(page)
        joined = self._open
        if joined and blocks:
            rest = self._after_joining(*joined, text, blocks)
            joined, text = (None, text) if rest is None else (joined, rest)
        self._last_text = page["text"]
        notes = _trailing_notes(blocks)
        body = text.removesuffix(tail := to_markdown(notes)).removesuffix("\n\n" if notes else "")
        last = blocks[-len(notes) - 1] if len(blocks) > len(notes) else None
        if not last or not text.endswith(tail):
            self.add_apart(text)
        elif joined and not body:
            self._parts.append(tail)
            self._open = joined[0], last
        elif body.endswith(own := to_markdown([last])) and last.label == "table":
            self._parts += [body.removesuffix(own).removesuffix("\n\n"), own, tail]
            self._open = len(self._parts) - 2, last
        else:
            self._parts += [body, tail]
            self._open = (len(self._parts) - 2, last) if body.endswith(own) else None

    def _after_joining(self, place: int, last: Block, text: str, blocks: list[Block]) -> str | None:
        """Move the page's first block to the open part. Returns the rest, or None if it stays."""
        captioned = len(blocks) > 1 and last.label == blocks[1].label == "table"
        count = 2 if captioned and _CONTINUED.search(blocks[0].text[:200]) else 1
        first, opening = blocks[count - 1], to_markdown(blocks[:count])
        if not text.startswith(opening):
            return None
        whole = None
        if last.label == first.label == "table":
            cut_off = count > 1 or (last.box[3] > _FOOT and abs(last.box[0] - first.box[0]) < 0.1)
            whole = _one_table(self._parts[place], to_markdown([first]), cut_off)
        elif _runs_on(last, first):
            whole = Unwrapper([self._last_text, text]).join(self._parts[place], opening)
        if whole is None:
            return None
        self._parts[place] = whole
        return text.removeprefix(opening).lstrip("\n")


def _body(page: PageEntry) -> list[Block]:
    blocks = (
        Block(b["label"], cast(Box, tuple(b["box"])), b["text"], b.get("level"), b.get("markdown"))
        for b in page["blocks"]
    )
    return [b for b in blocks if b.label not in FURNITURE and b.text.strip() and b.markdown != ""]


def _trailing_notes(blocks: Sequence[Block]) -> Sequence[Block]:
    start = len(blocks)
    while start and blocks[start - 1].label == "footnote":
        start -= 1
    return blocks[start:]


def _runs_on(last: Block, first: Block) -> bool:
    """Whether a sentence that is unfinished at a page's end goes on at the next one's top."""
    end, start = last.text.strip(), first.text.strip()
    if last.label not in ("text", "list_item") or first.label != "text" or not start[0].isalnum():
        return False
    if _FINISHED.search(end[-20:]) or word_count(end.rpartition("\n")[2]) < 5:
        return False
    if start[0].islower() or ends_mid_word(end) or _OPEN.search(end[-20:]):
        return True
    # A name, a German noun, or a script that has no capitals.
    return last.box[3] > _FOOT and word_count(end) > 25 and word_count(start) > 8


def _one_table(upper: str, lower: str, cut_off: bool) -> str | None:
    """The two as one table, with a repeated head left out. None if they are different tables."""
    above, below = _rows(upper), _rows(lower)
    if not above or not below or _width(above) != _width(below):
        return None
    repeated = 0
    while repeated < min(4, len(above), len(below)) and (
        _cells(above[repeated]) == _cells(below[repeated])
        and (not repeated or "span=" in above[repeated - 1])
    ):
        repeated += 1
    rows = below[repeated or not any(_cells(below[0])) :]
    if not rows:
        return None
    if not repeated:
        kinds = [[is_number(cell) for cell in _cells(row)] for row in (above[-1], *rows[:2])]
        # Words where the rows around have figures are the head of another table.
        columns = zip(kinds[0], kinds[1], kinds[-1], _cells(rows[0]), strict=False)
        worded = (not own and len(cell) > 3 and (a or b) for a, own, b, cell in columns)
        if any(worded) or not (cut_off or (any(kinds[0]) and kinds[0] == kinds[1])):
            return None
    if upper.startswith("|") and lower.startswith("|"):
        return "\n".join([upper, *rows])
    # Markdown inside cells would show as signs in HTML.
    if any(re.search(r"[*~`\[<&\\$]", row) for row in above + rows if row.startswith("|")):
        return None
    opened = upper if upper.startswith("<") else f"<table>{''.join(map(_as_html, above))}"
    added = "".join(re.sub(r"(</?)th\b", r"\1td", _as_html(row)) for row in rows)
    closing = "</tbody></table>" if opened.endswith("</tbody></table>") else "</table>"
    return opened.removesuffix(closing) + added + closing


def _rows(table: str) -> list[str]:
    """The rows of a pipe table or of an HTML table. There are none if it is anything else."""
    if table.startswith("<table>"):
        return _ROW.findall(table) if table.count("<table>") == 1 else []
    lines = table.split("\n")
    piped = len(lines) > 1 and all(line.startswith("|") for line in lines)
    return [lines[0], *lines[2:]] if piped and _PIPE_RULE.fullmatch(lines[1]) else []


def _cells(row: str) -> list[str]:
    if row.startswith("|"):
        return [cell.strip() for cell in _PIPE.split(row.strip().removesuffix("|"))[1:]]
    return [without_tags(text).strip() for _, text in _CELL.findall(row)]


def _width(rows: Sequence[str]) -> int:
    spans = re.findall(r'colspan="(\d+)"', rows[0])
    return len(_cells(rows[0])) + sum(int(span) - 1 for span in spans)


def _as_html(row: str) -> str:
    if not row.startswith("|"):
        return row
    cells = "".join(f"<td>{html.escape(cell, quote=False)}</td>" for cell in _cells(row))
    return f"<tr>{cells}</tr>"
