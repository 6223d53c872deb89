"""What the pages nearby tell about this one: its running heads, and the size of ordinary text."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import pymupdf

from pagemill.documents import clock
from pagemill.documents.formats.pdf import Pdf
from pagemill.documents.layer.layer import Layer
from pagemill.documents.layout.furniture import MARGIN
from pagemill.documents.layout.pieces import Text, usual_size


@dataclass(frozen=True)
class Neighbours:
    margins: tuple[Text, ...] = ()
    """The `order` of each line says how many pages after this one it is on."""
    body_size: float = 0


def neighbours(document: Pdf, number: int) -> Neighbours:
    """Survey two pages each way, because left and right pages have different heads."""
    others = [other for other in range(number - 2, number + 3) if other != number]
    found = {other: _summary(document, other) for other in others if 0 <= other < document.pages}
    sizes = sorted(summary.body_size for summary in found.values() if summary.body_size)
    margins = tuple(
        replace(line, order=other - number)
        for other, summary in found.items()
        for line in summary.margins
    )
    return Neighbours(margins, sizes[(len(sizes) - 1) // 2] if sizes else 0)


@lru_cache(maxsize=16)
def _summary(document: Pdf, number: int) -> Neighbours:
    clock.restart()
    with suppress(pymupdf.mupdf.FzErrorBase, RuntimeError, ValueError):
        layer = Layer(document.page(number), paths=False)
        lines = layer.lines
        height = layer.frame.size[1]
        margins = [line for line in lines if min(line.y, height - line.y) < MARGIN * height]
        return Neighbours(tuple(margins), usual_size(lines) if layer.characters > 200 else 0)
    return Neighbours()
