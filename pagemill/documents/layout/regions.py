"""Cuts a page into regions in reading order: single columns of text, tables and figures."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from pagemill.documents.layout import gutters
from pagemill.documents.layout.columns import Columns
from pagemill.documents.layout.gutters import Band, Channel, Span
from pagemill.documents.layout.labels import CAPTION
from pagemill.documents.layout.pieces import AtomicBlock, Piece, Rect, Text, texts, usual_size
from pagemill.documents.layout.tables import Tables
from pagemill.documents.writing_systems import is_right_to_left, word_count

Region = list[Text] | AtomicBlock
Part = list[Piece]


def regions(pieces: Sequence[Piece], tables: Tables, digital: bool) -> Iterator[Region]:
    backwards = is_right_to_left("".join(piece.text for piece in texts(pieces)))
    waiting: list[Part] = [list(pieces)]
    while waiting:
        part = waiting.pop()
        if parts := _cut(part, tables, digital, backwards):
            waiting += reversed([part for part in parts if part])
        else:
            yield from _stacked(part)


def _cut(part: Part, tables: Tables, digital: bool, backwards: bool) -> list[Part] | None:
    """Smaller parts in reading order, or None for a single column."""
    em = usual_size(texts(part))
    stack = gutters.bands(part)
    channel = gutters.tallest_channel(stack, em, digital)
    if channel is None:
        return None
    above, below = _flat(stack[: channel.first]), _flat(stack[channel.last + 1 :])
    inside = stack[channel.first : channel.last + 1]
    columns = Columns(_flat(inside), em, digital)
    if (gutter := columns.parting()) is None:
        return _across(stack, channel, tables, em)
    sections = gutters.at_breaks(inside, em)
    if len(sections) > 1 and all(_precedes(a, b, digital) for a, b in pairwise(sections)):
        # The outer sections' own gutters may be wider, and run further than the shared one.
        return [above + sections[0], *sections[1:-1], sections[-1] + below]
    sections = gutters.at_breaks(inside, em, least=1)
    for place, section in enumerate(sections if len(sections) > 1 and not digital else ()):
        if _is_table_across(section, gutter, tables, em):
            return [above + _flat(sections[:place]), section, _flat(sections[place + 1 :]) + below]
    sides = gutters.divided(_flat(inside), [gutter])
    return [above, *sides[:: -1 if backwards else 1], below]


def _is_table_across(section: Part, gutter: Span, tables: Tables, em: float) -> bool:
    """A wide table may have a gap just where the columns above and below it have their gutter."""
    words, stack = texts(section), gutters.bands(section)
    spanning = sum(all(gutters.divided(band, [gutter])) for band in stack)
    if len(words) < len(section) or spanning < max(3, 0.8 * len(stack)):
        return False
    return Columns(section, em, False).parting() is None and tables.aligned(words) is not None


def _across(
    stack: Sequence[Band], channel: Channel, tables: Tables, em: float
) -> list[Part] | None:
    """The parts of a stack whose rows run across the channel, as a table's do."""
    first, last = _table_extent(stack, channel, em)
    above, below = _flat(stack[:first]), _flat(stack[last + 1 :])
    middle = stack[first : last + 1]
    # Two tables may share a gutter by chance.
    sections = gutters.at_breaks(middle, em)
    if len(sections) > 1 and len(middle) > 2.5 * len(sections):
        return [above, *sections, below]
    for place, band in enumerate(middle[1:], 1):
        if len(band) == 1 and CAPTION.match(band[0].text):
            return [above, _flat(middle[:place]), _flat(middle[place:]), below]
    pieces = _flat(middle)
    if len(texts(pieces)) == len(pieces) and (table := tables.aligned(texts(pieces))):
        return [above, [table], below]
    return [above, pieces, below] if above or below else _halves(stack)


def _halves(stack: Sequence[Band]) -> list[Part] | None:
    """Split what is neither columns nor a table at a figure, or at its widest vertical gap."""
    if len(stack) < 2:
        return None
    for place, band in enumerate(stack):
        if len(texts(band)) < len(band):
            return [_flat(stack[:place]), band, _flat(stack[place + 1 :])]
    white = [Rect.around(b).y0 - Rect.around(a).y1 for a, b in pairwise(stack)]
    if max(white) < 1.5 * median(white) + 1:
        return None
    cut = white.index(max(white)) + 1
    return [_flat(stack[:cut]), _flat(stack[cut:])]


def _precedes(above: Part, below: Part, digital: bool) -> bool:
    """Whether all columns end at a break, and do not merely have white space at one height."""
    upper, lower = texts(above), texts(below)
    if not upper or not lower:
        return True
    if digital:
        return max(text.order for text in upper) < min(text.order for text in lower)
    sizes = len(gutters.bands(above)), len(gutters.bands(below))
    return min(sizes) <= 3 or Rect.around(below).y0 - Rect.around(above).y1 > 4 * usual_size(upper)


def _table_extent(stack: Sequence[Band], channel: Channel, em: float) -> tuple[int, int]:
    """Find a table's first and last band: with its headings, and without its caption."""
    indices = range(channel.first, channel.last + 1)
    full = [index for index in indices if gutters.gaps(stack[index], 0.45 * em)] or list(indices)
    first, last = full[0], full[-1]
    extent = Rect.around(_flat(stack[first : last + 1]))
    white = [Rect.around(b).y0 - Rect.around(a).y1 for a, b in pairwise(stack[first : last + 1])]
    usual = median(white) if white else 0

    def belongs(band: Band, gap: float) -> bool:
        rect = Rect.around(band)
        inside = rect.x0 > extent.x0 - em and rect.x1 < extent.x1 + 2 * em
        return inside and gap < usual + 0.6 * em and len(texts(band)) == len(band)

    while last < channel.last:
        band = stack[last + 1]
        indented = Rect.around(band).x0 > extent.x0 + 0.5 * em or band[0].text[:1].islower()
        if not (indented and belongs(band, Rect.around(band).y0 - Rect.around(stack[last]).y1)):
            break
        last += 1
    for _ in range(3 if first else 0):
        band = stack[first - 1]
        brief = all(word_count(piece.text) <= 5 and not CAPTION.match(piece.text) for piece in band)
        heading = len(band) > 1 or Rect.around(band).x0 > extent.x0 + 0.2 * extent.width
        gap = Rect.around(stack[first]).y0 - Rect.around(band).y1
        if not (first and brief and heading and belongs(band, gap)):
            break
        first -= 1
    return first, last


def _stacked(part: Part) -> Iterator[Region]:
    run: list[Text] = []
    for piece in sorted(part, key=lambda piece: piece.y0):
        if isinstance(piece, Text):
            run.append(piece)
            continue
        if run:
            yield run
        run = []
        yield piece
    if run:
        yield run


def _flat(stack: Sequence[Band]) -> Part:
    return [piece for band in stack for piece in band]
