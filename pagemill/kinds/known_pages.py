"""Typesets A4 pages whose true text is known, to prove that a model reads.

Each number gives another page, so that no cache in an engine can answer for it. `write_pdf`
uses MuPDF in the calling process, so only one thread may call it at a time.
"""

import random
from collections.abc import Iterable
from pathlib import Path

_PARAGRAPHS_ON_A_PAGE = 6
_PARAGRAPHS = (
    "The river rose by {} centimetres during the night, and the lower meadow was under water "
    "before breakfast. Nobody was hurt, but the footbridge has lost two planks and must stay "
    "closed until a carpenter has seen it. Walkers should take the lane behind the school.",
    "A barge brought {} sacks of barley from the coast on Tuesday. They were weighed at the "
    "quay, checked for damp, and carried to the upper floor of the granary. Three had split on "
    "the journey, and their price will be taken off the next account.",
    "The library has been given {} books by a retired surveyor. Most describe roads, canals and "
    "harbours, and several hold folded maps that need repair. They will be listed during the "
    "winter and may be borrowed from the first week of March.",
    "Work on the north wall is going more slowly than we hoped. The masons found loose rubble "
    "behind the facing stones, and have had to order {} more bricks. If the frost holds off, "
    "they expect to take the scaffolding down by the end of the month.",
    "Our orchard gave {} baskets of apples this year, although hail spoiled much of the early "
    "fruit. The best were wrapped in paper and laid on shelves in the cellar. Whatever was "
    "bruised went to the press, and the juice is now fermenting in oak barrels.",
    "The evening train was delayed by a fallen tree just beyond the tunnel. Its {} passengers "
    "waited in the station hall, where the porter lit the stove and made tea. The line was "
    "clear again shortly after midnight, and the morning service ran on time.",
    "Members of the bird club counted {} geese on the marsh last Sunday, together with a pair "
    "of herons and one young owl. Such numbers have not been seen since the old drains were "
    "blocked. Visitors are asked to keep their dogs away from the reeds.",
    "The clock in the market tower has been cleaned and given a new rope. It had been losing "
    "{} seconds a week, because a wheel was worn and the oil had turned thick. The bell will "
    "strike the hours again as soon as its hammer comes back from the forge.",
    "A public meeting about the water supply drew {} people to the town hall. Some wanted a "
    "deeper well, while others preferred a pipe from the lake. After a long discussion it was "
    "agreed to ask an engineer what each plan would cost.",
    "The bakery now opens at six, and sold {} loaves on its first Saturday. Flour comes from "
    "the mill across the valley, and the oven burns beech from the common wood. An apprentice "
    "is wanted, who must be willing to rise early and able to keep simple accounts.",
    "Lamps have been put up along the harbour road, at intervals of {} feet. Fishermen say that "
    "the steps are much safer after dark, but that the nearest light dazzles them as they steer "
    "for home. A shade will therefore be fitted on its seaward side.",
    "The weavers finished {} yards of blue cloth for the hospital, a fortnight sooner than "
    "promised. It has been washed twice to fix the colour. What remains after the curtains are "
    "cut will be made into aprons and sold at the spring fair.",
)


def known_text(number: int) -> str:
    """Return the text of a page: a heading and about 300 words, in paragraphs."""
    choose = random.Random(number)
    paragraphs = choose.sample(_PARAGRAPHS, _PARAGRAPHS_ON_A_PAGE)
    filled = [paragraph.format(choose.randrange(21, 480)) for paragraph in paragraphs]
    return "\n\n".join([f"Notes from the valley, week {number}", *filled])


def write_pdf(path: Path, numbers: Iterable[int]) -> None:
    """Write these pages as one PDF. It has a text layer, which a test of a model must ignore."""
    import pymupdf

    with pymupdf.open() as document:
        for number in numbers:
            heading, _, body = known_text(number).partition("\n\n")
            page = document.new_page(width=595, height=842)
            page.insert_text((85, 125), heading, fontname="Times-Bold", fontsize=18)
            box = (85, 150, 510, 770)
            page.insert_textbox(box, body, fontname="Times-Roman", fontsize=13, lineheight=1.35)
        document.save(path)
