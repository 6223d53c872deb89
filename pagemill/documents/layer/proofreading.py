"""Proofreads a line of a text layer against the page's image."""

import unicodedata
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from pagemill.documents.builtin.recognition import HEIGHT, recognise
from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging.pixels import cut, turned
from pagemill.documents.layer.layer import Layer
from pagemill.documents.layout.pieces import Rect, Text, usual_size
from pagemill.documents.writing_systems import script

_READABLE = ("LATIN", "CJK", "DIGIT", "FULLWIDTH")
_SAMPLES = 6


def agreement(layer: Layer, line: Text) -> float | None:
    """Score from 0 to 1 how well a line matches its image. None if that cannot be told."""
    box = layer.frame.on_page(_padded(line, 0.08).box)
    if box[0] >= box[2] or box[1] >= box[3]:
        return None
    strip = turned(layer.page.draw(HEIGHT / max(1, line.height), box), layer.frame.turn)
    return _compared(strip, line.text)


def ocr_agreement(layer: Layer, lines: Sequence[Text]) -> float | None:
    """Average `agreement` over lines from all parts of a page that has an OCR layer."""
    long = [line for line in lines if len(line.text) > 15 and not line.tilt] or list(lines)
    width, height = layer.frame.size
    scale = min(30 / usual_size(lines), 3000 / max(width, height))
    pixels = layer.frame.image(layer.page.draw(scale))
    scores = []
    for line in long[len(long) // (2 * _SAMPLES) :: max(1, len(long) // _SAMPLES)][:_SAMPLES]:
        x0, y0, x1, y1 = _padded(line, 0.18).box
        strip = cut(pixels, (x0 / width, y0 / height, x1 / width, y1 / height))
        scores.append(_compared(strip, line.text))
    known = sorted(score for score in scores if score is not None)
    # One miss may be the recogniser's own.
    known = known[1:] if len(known) > 3 else known
    return sum(known) / len(known) if known else None


def _compared(strip: Pixels, text: str) -> float | None:
    if int(strip.max()) - int(strip.min()) < 6:
        return None
    transcript = recognise(strip)
    seen, claimed = _letters(transcript.text), _letters(text)
    if sum(script(letter) in _READABLE for letter in claimed) < 0.8 * len(claimed):
        # The model cannot confirm another script, but it can tell that this is plain Latin.
        plain = transcript.confidence > 0.97 and len(seen) > max(4, 0.8 * len(claimed))
        if not plain or text.isupper():
            return None
    elif transcript.confidence < 0.8 and len(claimed) < 12:
        return None
    return Levenshtein.normalized_similarity(seen, claimed)


def _letters(text: str) -> str:
    """Strip what two readers may fairly differ on: case, accents, spacing and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).lower()))


def _padded(rect: Rect, share: float) -> Rect:
    pad = share * rect.height
    return Rect(rect.x0 - pad, rect.y0 - pad, rect.x1 + pad, rect.y1 + pad)
