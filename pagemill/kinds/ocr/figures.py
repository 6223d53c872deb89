"""Figures, cut out of their pages and saved beside the Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from pagemill.core.blocks import WHOLE_PAGE, Block
from pagemill.core.errors import Fault
from pagemill.documents.pool import DocumentPool
from pagemill.kinds.base import Finished, Source
from pagemill.kinds.ocr.page import Page
from pagemill.kinds.ocr.planning import locate

SUFFIX = ".figures"
_THINNEST = 0.005


@dataclass
class PageFigures:
    """The saved figures of one page."""

    files: dict[str, bytes] = field(default_factory=dict)
    """By path below DEST."""
    links: dict[int, str] = field(default_factory=dict)
    """URLs relative to KEY.md, by the place of the figure's block."""
    warnings: list[str] = field(default_factory=list)


async def crop_figures(pool: DocumentPool, source: Source, unit: Finished) -> PageFigures:
    page, figures = Page.from_json(unit.result), PageFigures()
    rotation = page.geometry.rotation if page.geometry else 0
    folder = quote(source.key.rpartition("/")[2] + SUFFIX, safe="", errors="surrogateescape")
    for count, place in enumerate(_places(page.blocks), 1):
        name = f"page-{unit.number:04}-{count}.png"
        try:
            path, index = await locate(source, unit.number, unit.spec)
            image = await pool.crop(path, index, rotation, page.blocks[place].box)
        except Fault as fault:
            figures.warnings.append(f"Figure {count} could not be saved ({fault.cause}).")
        else:
            figures.files[f"{source.key}{SUFFIX}/{name}"] = image.data
            figures.links[place] = f"{folder}/{name}"
    return figures


def _places(blocks: Sequence[Block]) -> list[int]:
    """The indices of the figures that have a box. Beside other blocks, `WHOLE_PAGE` means none."""
    return [
        place
        for place, block in enumerate(blocks)
        if block.label == "figure"
        and (block.box != WHOLE_PAGE or len(blocks) == 1)
        and min(block.box[2] - block.box[0], block.box[3] - block.box[1]) >= _THINNEST
    ]
