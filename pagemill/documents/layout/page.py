"""A sheet's words as blocks in reading order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pagemill.documents.layout.figures import with_figures
from pagemill.documents.layout.furniture import Furniture
from pagemill.documents.layout.labels import Labeller
from pagemill.documents.layout.paragraphs import Column
from pagemill.documents.layout.pieces import Sheet, Solid
from pagemill.documents.layout.regions import regions
from pagemill.documents.layout.rows import phrases
from pagemill.documents.layout.tables import Tables
from pagemill.documents.layout.wrapping import SOFT_HYPHEN, Unwrapper, ends_mid_word
from pagemill.ocr.blocks import Block


@dataclass(frozen=True)
class Layout:
    blocks: list[Block]
    """With boxes in the sheet's own coordinates."""
    doubtful_tables: bool


def lay_out(sheet: Sheet) -> Layout:
    unwrapper = Unwrapper(word.text for word in sheet.words)
    tables = Tables(sheet, unwrapper)
    pieces = with_figures(sheet, tables.ruled(phrases(sheet.words, sheet.rules)))
    furniture = Furniture(sheet, pieces)
    labeller = Labeller(sheet)
    body: list[Block] = []
    doubtful = tables.irregular
    for region in regions(furniture.body, tables, sheet.digital):
        if isinstance(region, Solid):
            body.append(region.block())
            doubtful |= region.doubtful
        else:
            column = Column(region, sheet.digital)
            body += [
                labeller.block(lines, column.text(lines, unwrapper))
                for lines in column.paragraphs()
            ]
    blocks = [*furniture.before, *_with_whole_words(body, unwrapper), *furniture.after]
    return Layout(
        [replace(block, text=block.text.replace(SOFT_HYPHEN, "-")) for block in blocks], doubtful
    )


def _with_whole_words(blocks: list[Block], unwrapper: Unwrapper) -> Iterator[Block]:
    """A word that is broken at the foot of a column is finished there."""
    for place, block in enumerate(blocks):
        following = blocks[place + 1] if place + 1 < len(blocks) else None
        if (
            following
            and following.label == "text"
            and following.text[0].islower()
            and ends_mid_word(block.text)
        ):
            tail, *rest = following.text.split(maxsplit=1)
            if rest:
                block = replace(block, text=unwrapper.join(block.text, tail))
                blocks[place + 1] = replace(following, text=rest[0])
        yield block
