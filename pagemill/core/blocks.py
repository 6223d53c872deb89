"""`Block`: a piece of a page, which every way of reading a page produces."""

from dataclasses import dataclass

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the upright page."""

WHOLE_PAGE: Box = (0.0, 0.0, 1.0, 1.0)

FURNITURE = frozenset({"header", "footer", "page_number"})
"""Labels of blocks that stay out of a page's Markdown."""


@dataclass(frozen=True)
class Block:
    label: str
    """`title`, `text`, `list_item`, `table`, `formula`, `code`, `figure`, `caption`, `footnote`,
    or one of `FURNITURE`. A model's own label is kept where none of these fits."""
    box: Box
    text: str
    """Plain text, except: a table is an HTML or pipe table, and a formula is LaTeX."""
    level: int | None = None
    """A title's depth, from 1, or a nested list item's, from 2."""
    markdown: str | None = None
    """The block as Markdown, where its reader wrote that. Otherwise `text` is escaped."""
