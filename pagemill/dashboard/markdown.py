"""Markdown in which names and messages stay text."""

import base64
import re
from collections.abc import Iterable, Sequence

LONGEST = 300

# No renderer finds markup in these, nor an address to link: a dot or a colon is only ever inside
# a number or at a word's end.
_PLAIN = re.compile(
    r"(?:[^\W_]|[ ,;%()'–-]|(?<=\d)[.:](?=\d)|(?<!www)[.:](?= |\Z)|#(?=\d)|(?<=[a-z])_(?=[a-z]))*",
    re.IGNORECASE,
)


def text(value: str) -> str:
    """For anywhere but the start of a line. Backslashes would not stop automatic links."""
    return value if _PLAIN.fullmatch(value) else code(value)


def code(value: str) -> str:
    shown = _visible(value if len(value) <= LONGEST else f"{value[:LONGEST]}…")
    # Renderers disagree on `\|`, and one that splits a cell there also ends the span.
    shown = shown.replace("|", r"\x7c")
    fence = _fence(shown, 1)
    return f"{fence} {shown} {fence}"


def commands(lines: Iterable[str]) -> str:
    """Exactly as they are, to be pasted."""
    body = "\n".join(lines)
    fence = _fence(body, 3)
    return f"{fence}\n{body}\n{fence}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Of cells that are Markdown already."""
    lines = (headings, [":--"] * len(headings), *rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def image(title: str, svg: str) -> str:
    return f"![{title}](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"


def _visible(value: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in value)


def _fence(value: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", value))])
