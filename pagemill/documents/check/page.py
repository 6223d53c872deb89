"""Checks replies against the page that they claim to transcribe."""

from collections import Counter
from collections.abc import Sequence

from pagemill.core.blocks import WHOLE_PAGE, Block
from pagemill.core.doubts import Doubt
from pagemill.documents.builtin.scan import Scan
from pagemill.documents.check.types import Cause, Checked, CheckMode, Verdict
from pagemill.documents.formats.page import DocumentPage
from pagemill.documents.imaging import ink
from pagemill.documents.imaging.page_image import PageImage


def check_page(
    page: DocumentPage, rotation: int, replies: Sequence[Sequence[Block]], mode: CheckMode
) -> Checked:
    found = PageImage(page).ink
    glyph = max(5, ink.glyph_height(found) or 10) * page.width / found.shape[1]
    lines = Scan(page, WHOLE_PAGE, rotation, glyph, 900).lines()
    seen = _pieces(" ".join(line.text for line in lines if line.legible))
    return Checked([_verdict(seen, blocks) for blocks in replies], no_writing=not seen)


def _verdict(seen: Counter[str], blocks: Sequence[Block]) -> Verdict:
    said = _pieces(" ".join(block.text for block in blocks if block.label != "figure"))
    shared = (seen & said).total()
    doubts = []
    if shared < 0.7 * seen.total():
        doubts.append(Doubt(Cause.SKIPPED, "The page has print that the text lacks."))
    if shared < 0.7 * said.total():
        doubts.append(Doubt(Cause.INVENTED, "Some of the text is not on the page."))
    confidence = shared / max(1, seen.total(), said.total())
    return Verdict(confidence, tuple(doubts), confidence)


def _pieces(text: str) -> Counter[str]:
    letters = "".join(filter(str.isalnum, text.casefold()))
    return Counter(letters[start : start + 3] for start in range(len(letters) - 2))
