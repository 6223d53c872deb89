"""Turns a page's placed words into blocks in reading order."""

from dataclasses import dataclass, replace

from pagemill.core.blocks import Block
from pagemill.documents.layout.figures import with_figures
from pagemill.documents.layout.furniture import Furniture
from pagemill.documents.layout.labels import Labeller
from pagemill.documents.layout.paragraphs import Column
from pagemill.documents.layout.pieces import AtomicBlock, PageWords, Rect, usual_size
from pagemill.documents.layout.regions import regions
from pagemill.documents.layout.rows import phrases
from pagemill.documents.layout.tables import Tables
from pagemill.documents.layout.wrapping import SOFT_HYPHEN, Unwrapper, ends_mid_word

_PROSE = ("text", "list_item", "footnote", "caption")


@dataclass(frozen=True)
class Layout:
    blocks: list[Block]
    """With boxes in the coordinates of `PageWords`."""
    doubtful_tables: bool


def lay_out(page: PageWords) -> Layout:
    """Take out tables, figures and furniture, then read the rest column by column."""
    unwrapper = Unwrapper(word.text for word in page.words)
    tables = Tables(page, unwrapper)
    pieces = with_figures(page, tables.ruled(phrases(page.words, page.rules)))
    furniture = Furniture(page, pieces)
    labeller = Labeller(page)
    body: list[Block] = []
    doubtful = tables.irregular
    for region in regions(furniture.body, tables, page.digital):
        if isinstance(region, AtomicBlock):
            body.append(region.block())
            doubtful |= region.doubtful
        else:
            column = Column(region, page.digital)
            body += [
                labeller.block(lines, column.text(lines, unwrapper))
                for lines in column.paragraphs()
            ]
    blocks = furniture.before + _mended(body, unwrapper, usual_size(page.words)) + furniture.after
    return Layout(
        [replace(block, text=block.text.replace(SOFT_HYPHEN, "-")) for block in blocks], doubtful
    )


def _mended(blocks: list[Block], unwrapper: Unwrapper, em: float) -> list[Block]:
    """Rejoin a paragraph that a cut went through, and a word broken at the foot of a column."""
    mended: list[Block] = []
    for block in blocks:
        last = mended[-1] if mended else None
        if last and last.label in _PROSE and block.label == "text" and block.text[0].islower():
            above, below = Rect(*last.box), Rect(*block.box)
            beneath = abs(below.y0 - above.y1) < 0.6 * em and abs(below.x0 - above.x0) < 2.5 * em
            tail, *rest = block.text.split(maxsplit=1)
            if beneath and (last.text[-1].isalpha() or last.text[-1] in ",-"):
                box = Rect.around([above, below]).box
                mended[-1] = replace(last, box=box, text=unwrapper.join(last.text, block.text))
                continue
            if rest and ends_mid_word(last.text):
                mended[-1] = replace(last, text=unwrapper.join(last.text, tail))
                block = replace(block, text=rest[0])
        mended.append(block)
    return mended
