"""Checks quickly whether a text layer as a whole says what its page shows."""

from pagemill.documents.layer import proofreading
from pagemill.documents.layer.layer import Layer
from pagemill.documents.layer.plausibility import noise
from pagemill.documents.layer.symbols import UNKNOWN, cleaned
from pagemill.documents.types import Reason
from pagemill.documents.writing_systems import word_count

_MOST_NOISE = 0.06
_MOST_WRONG = 0.3
"""Up to this share of wrong glyphs, the reader mends them or names them in a doubt."""


def flaw(layer: Layer) -> Reason | None:
    """Say why the layer cannot be trusted."""
    if layer.scanned:
        if layer.text.count(UNKNOWN) > 0.1 * layer.characters:
            return Reason.UNMAPPED_GLYPHS
        poor = word_count(layer.text) < 5 or noise(layer.text) > _MOST_NOISE
        return Reason.POOR_OCR if poor else None
    most = _MOST_WRONG * layer.characters
    odd = [face for face, font in layer.fonts.items() if not font.is_language]
    if sum(layer.claims[face].total() for face in odd) <= most:
        return None
    unmapped = mended = suspect = 0
    for face in odd:
        for claim, verdict in layer.fonts[face].verdicts.items():
            count = layer.claims[face][claim] * verdict.is_wrong
            mended += count * verdict.mended
            suspect += count * verdict.suspect
            unmapped += count * (UNKNOWN in cleaned(claim[1]))
    if mended + suspect <= most:
        return None
    # A map's symbols do not count, nor do glyphs whose text the PDF gives for a whole syllable.
    words = proofreading.suspect_words(layer)
    if mended + sum(glyph.suspect is not None for word in words for glyph in word) <= most:
        return None
    if unmapped > (mended + suspect) / 2:
        return Reason.UNMAPPED_GLYPHS
    return None if mended <= most and proofreading.confirms(layer, words) else Reason.WRONG_LETTERS
