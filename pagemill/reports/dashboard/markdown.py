"""Writing Markdown so that users' names and messages are never taken for markup."""

import base64
import re
from collections.abc import Iterable, Sequence

LONGEST = 600

# No renderer finds markup in these, nor an address to link: a dot or a colon is only ever inside
# a number or at a word's end.
_PLAIN = re.compile(
    r"(?:[^\W_]|[ ,;%()'–-]|(?<=\d)[.:](?=\d)|(?<!www)[.:](?= |\Z)|#(?=\d)|(?<=[a-z])_(?=[a-z]))*",
    re.IGNORECASE,
)


def text(value: str) -> str:
    """Escape text for anywhere but the start of a line.

    Doubtful text becomes a code span, since backslashes would not stop automatic links.
    """
    return value if _PLAIN.fullmatch(value) else code(value)


def code(value: str) -> str:
    """Make a code span."""
    return _span(visible(value))


def visible(value: str) -> str:
    """Spell out what cannot be printed. A long text loses its middle, as each end says more."""
    if len(value) > LONGEST:
        value = f"{value[: LONGEST // 2]}…{value[-LONGEST // 2 :]}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in value)


def pasteable(command: str) -> str:
    """Format a command to end a paragraph: as a span, or a block if a span would change spaces."""
    if command.isprintable() and "  " not in command:
        return _span(command)
    fence = _fence(command, 3)
    return f"\n{fence}\n{command}\n{fence}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Make a table of cells that are Markdown already."""
    lines = (headings, [":--"] * len(headings), *rows)
    # Renderers disagree on `\|`, and one that splits a cell there also ends its code span.
    joined = (" | ".join(cell.replace("|", r"\x7c") for cell in cells) for cells in lines)
    return "\n".join(f"| {line} |" for line in joined)


def image(title: str, svg: str) -> str:
    return f"![{title}](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"


def _span(value: str) -> str:
    fence = _fence(value, 1)
    return f"{fence} {value} {fence}"


def _fence(value: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", value))])
