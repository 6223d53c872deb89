"""HTML tables, which come from models and so cannot be trusted."""

import html
import re

from pagemill.core.escaping import INLINE_TAGS, storable

_STRUCTURE = "table|caption|thead|tbody|tfoot|tr|td|th"
_WRAPPERS = "html|body|div|span|p|center|font|colgroup|col|ul|ol|li"
_ATTRIBUTES = r"""(?:\s+[\w-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^\s"'<>]+))*\s*/?"""
_TAG = re.compile(rf"<(/?)({_STRUCTURE}|{INLINE_TAGS}|{_WRAPPERS})({_ATTRIBUTES})>", re.IGNORECASE)
_SPAN = re.compile(r"""\b(colspan|rowspan)\s*=\s*["']?([0-9]{1,3})\b""", re.IGNORECASE)
_BETWEEN_CELLS = re.compile(rf" ?(</?(?:{_STRUCTURE})\b[^>]*>) ?")
TABLE_START = re.compile(rf"<table{_ATTRIBUTES}>", re.IGNORECASE)


def clean_table(table: str) -> str:
    """The table on one line and closed, with structure, spans and styling as its only markup."""
    table = storable(table)
    parts, position, depth = [], 0, 0
    for tag in _TAG.finditer(table):
        parts += [_as_text(table[position : tag.start()]), _bare(tag)]
        position = tag.end()
        if tag[2].lower() == "table":
            depth = max(0, depth - 1) if tag[1] else depth + 1
    parts += [_as_text(table[position:]), "</table>" * depth]
    return _BETWEEN_CELLS.sub(r"\1", " ".join("".join(parts).split()))


def table_end(text: str, start: int) -> int:
    """Where the table that opens at `start` ends. One left open ends with its last line of tags."""
    depth, last = 0, start
    for tag in _TAG.finditer(text, start):
        last = tag.end()
        if tag[2].lower() == "table":
            depth += -1 if tag[1] else 1
            if not depth:
                return last
    return (text + "\n").index("\n", last)


def without_tags(text: str) -> str:
    """The words of HTML, as far as it uses the tags that a table may hold."""
    return html.unescape(_TAG.sub(lambda tag: "" if _is_styling(tag) else " ", text))


def _is_styling(tag: re.Match[str]) -> bool:
    return tag[2].lower() != "br" and tag[2].lower() in INLINE_TAGS.split("|")


def _bare(tag: re.Match[str]) -> str:
    name = tag[2].lower()
    if name in _WRAPPERS.split("|"):
        return " "
    spans = _SPAN.findall(tag[3]) if name in ("td", "th") and not tag[1] else []
    attributes = "".join(f' {key.lower()}="{value}"' for key, value in spans)
    return f"<{tag[1]}{name}{attributes}>"


def _as_text(text: str) -> str:
    return html.escape(storable(html.unescape(text)), quote=False)
