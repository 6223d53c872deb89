"""Turns a page's placed words into blocks in reading order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from pagemill.core.blocks import Block, Box
from pagemill.documents.layout.figures import with_figures
from pagemill.documents.layout.furniture import Furniture
from pagemill.documents.layout.inline import with_marks
from pagemill.documents.layout.labels import Labeller
from pagemill.documents.layout.line_numbers import line_numbers
from pagemill.documents.layout.listings import with_listings
from pagemill.documents.layout.pieces import AtomicBlock, PageWords, Rect, Text, Trust, usual_size
from pagemill.documents.layout.proposals import Proposal
from pagemill.documents.layout.regions import Region, regions
from pagemill.documents.layout.rows import phrases
from pagemill.documents.layout.tables import Tables
from pagemill.documents.layout.wrapping import SOFT_HYPHEN, Unwrapper, ends_mid_word

_PROSE = ("text", "list_item", "footnote", "caption")


@dataclass(frozen=True)
class Layout:
    """A page's blocks, with boxes in the coordinates of `PageWords`."""

    blocks: list[Block]
    disputed_tables: bool
    """Whether an OCR model would probably read the tables better."""
    doubtful_tables: list[Box]


def lay_out(
    page: PageWords, propose: Callable[[list[Rect]], Sequence[Proposal]] | None = None
) -> Layout:
    """Take out tables, figures and furniture, then read the rest column by column.

    `propose` asks a layout model, which is slow. It is called only if the page shows signs of a
    table that its rules do not fully explain, and is told where they are.
    """
    unwrapper = Unwrapper(word.text for word in page.words)
    found = phrases(page.words, page.rules)
    counters = list(line_numbers(found, page.rules))
    counting = {number for run in counters for number in run}
    found = [phrase for phrase in found if phrase not in counting]
    tables = Tables(page, unwrapper)
    furniture, parts = _divided(page, found, tables)
    if propose and (signs := tables.signs(parts)) and (proposals := propose(signs)):
        charts = [region for region in proposals if region.label == "picture"]
        page = replace(page, pictures=[*page.pictures, *charts])
        tables = Tables(page, unwrapper, proposals)
        furniture, parts = _divided(page, found, tables)
    labeller = Labeller(page, [part for part in parts if isinstance(part, list)], unwrapper)
    body = [
        block
        for part in parts
        for block in (labeller.blocks(part) if isinstance(part, list) else [part.block()])
    ]
    body = _mended(_with_notes_last(body), unwrapper, usual_size(page.words))
    blocks = furniture.before + body + furniture.after
    blocks += [
        Block("page_number", Rect.around(run).box, " ".join(number.text for number in run))
        for run in counters
    ]
    blocks = [replace(block, text=block.text.replace(SOFT_HYPHEN, "-")) for block in blocks]
    trusts = [(part.box, part.trust) for part in parts if isinstance(part, AtomicBlock)]
    trusts += [(grid.box, Trust.DOUBTFUL) for grid in tables.irregular]
    return Layout(
        with_marks(blocks, page.words),
        any(trust >= Trust.DISPUTED for _, trust in trusts),
        [box for box, trust in trusts if trust == Trust.DOUBTFUL],
    )


def _divided(page: PageWords, found: list[Text], tables: Tables) -> tuple[Furniture, list[Region]]:
    pieces = tables.framed(found)
    pieces = with_figures(replace(page, pictures=[*page.pictures, *tables.charts]), pieces)
    furniture = Furniture(page, with_listings(page, pieces))
    return furniture, list(regions(furniture.body, tables, page.digital))


def _with_notes_last(blocks: list[Block]) -> list[Block]:
    """Move notes from the foot of a column, where they would interrupt the text, to the end."""
    text = [Rect(*block.box) for block in blocks if block.label in ("title", "table", "figure")]

    def is_at_the_foot(block: Block) -> bool:
        note = Rect(*block.box)
        return not any(other.y0 > note.y0 and other.shared_width(note) > 0 for other in text)

    notes = {place for place, b in enumerate(blocks) if b.label == "footnote" and is_at_the_foot(b)}
    # A note's later paragraphs go with it.
    for place, (above, below) in enumerate(pairwise(blocks), 1):
        upper, lower = Rect(*above.box), Rect(*below.box)
        if place - 1 in notes and upper.shared_width(lower) > 0 and lower.y0 > upper.y0:
            notes.add(place)
    return [blocks[place] for place in sorted(range(len(blocks)), key=notes.__contains__)]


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
