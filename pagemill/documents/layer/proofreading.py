"""Proofreads a text layer against the page's image, with the built-in reader."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

from rapidfuzz.distance import Levenshtein

from pagemill.documents.builtin.recognition import HEIGHT, Transcript, recognise
from pagemill.documents.formats.page import Pixels
from pagemill.documents.formats.typeface import Typeface
from pagemill.documents.imaging.pixels import cut, turned
from pagemill.documents.layer import glyphs, symbols, words
from pagemill.documents.layer.fonts import Claim
from pagemill.documents.layer.glyphs import Glyph
from pagemill.documents.layer.layer import Layer
from pagemill.documents.layout.pieces import Rect, Text, usual_size
from pagemill.documents.writing_systems import script

Word = Sequence[Glyph]

_READABLE = ("LATIN", "CJK", "DIGIT", "FULLWIDTH")
_SAMPLES = 6
_MOST_READ = 40
"""How many words are read on one page to learn what its suspect glyphs are."""


def suspect_words(layer: Layer) -> list[Word]:
    """The words that hold a glyph which does not look like its text."""
    found = words.grouped(glyphs.lines(layer.glyphs), scanned=True)
    suspects: list[Word] = [word for word in found if any(glyph.suspect for glyph in word)]
    is_symbol = symbol_test(suspects)
    return [word for word in suspects if not is_symbol(word)]


def symbol_test(suspects: Sequence[Word]) -> Callable[[Word], bool]:
    """Make a test for those suspect words that are pictures, such as bullets and map symbols."""

    def stands_alone(word: Word) -> bool:
        return bool(word[0].suspect) and all(glyph.suspect == word[0].suspect for glyph in word)

    every = Counter(word[0].pen.face for word in suspects)
    alone = Counter(word[0].pen.face for word in suspects if stands_alone(word))

    def is_symbol(word: Word) -> bool:
        face = word[0].pen.face
        if symbols.PICTURE_FONT.search(face.name) or alone[face] > max(20, 0.7 * every[face]):
            return all(glyph.suspect for glyph in word)
        return stands_alone(word) and word[0].text == symbols.UNKNOWN

    return is_symbol


def confirms(layer: Layer, suspects: Sequence[Word]) -> bool:
    """Whether the longest suspect words read as their fonts claim, as those in ornate type do."""
    sample = sorted(suspects, key=lambda word: -len(word))[:3]
    seen = "".join(read.text for word in sample if (read := _read(layer, word)))
    claimed = "".join(
        glyph.suspect[1] if glyph.suspect else glyph.text for word in sample for glyph in word
    )
    return bool(seen) and Levenshtein.normalized_similarity(_letters(seen), _letters(claimed)) > 0.8


def mend(layer: Layer, found: Sequence[Word]) -> None:
    """Learn what each suspect glyph is from words that hold it, and correct it everywhere."""
    suspects = [word for word in found if any(glyph.suspect for glyph in word)]
    is_symbol = symbol_test(suspects)

    def is_passable(glyph: Glyph) -> bool:
        return not glyph.suspect or layer.verdicts[glyph.pen.face][glyph.suspect].passable

    votes: defaultdict[tuple[Typeface, Claim], Counter[str]] = defaultdict(Counter)
    spare = _MOST_READ
    for word in sorted(suspects, key=lambda word: -len(word)):
        keys = [(glyph.pen.face, glyph.suspect) for glyph in word if glyph.suspect]
        if is_symbol(word) or all(max(votes[key].values(), default=0) > 1 for key in keys):
            continue
        capitals = any(
            a.text.islower() and b.suspect and b.text.isupper() for a, b in pairwise(word)
        )
        if all(map(is_passable, word)) and not capitals:
            continue
        if (spare := spare - 1) < 0:
            break
        if (read := _read(layer, word)) and read.weakest > 0.6 and read.confidence > 0.9:
            for key, text in zip(keys, _aligned(word, read.text.replace(" ", "")), strict=False):
                votes[key][text] += 1
    for glyph in (glyph for word in suspects for glyph in word):
        if claim := glyph.suspect:
            seen = votes[glyph.pen.face, claim]
            text, count = max(seen.items(), key=lambda vote: vote[1], default=("", 0))
            if count > seen.total() / 2:
                # Out of its line, a letter such as `s` does not show its case.
                is_claim = text.lower() == glyph.text.lower()
                glyph.text, glyph.suspect = glyph.text if is_claim else text, None
            elif is_passable(glyph):
                glyph.suspect = None


def _aligned(word: Word, seen: str) -> Sequence[str]:
    """What was read in the place of each suspect glyph. Nothing, if the rest does not match."""
    sure = [glyph.text for glyph in word if not glyph.suspect]
    if any(script(text[0]) not in _READABLE for text in sure if text[0].isalpha()):
        return ()
    count = len(word) - len(sure)
    # A ligature stands for up to three letters, which can be told only among known ones.
    for unknown in ("(.)", "([a-zA-Z]{1,3}?)")[: 1 + (count <= len(sure))]:
        pattern = "".join(
            unknown if glyph.suspect else re.escape(glyph.text) if glyph.text.isalnum() else r"\W?"
            for glyph in word
        )
        if (count < 6 or unknown == "(.)") and (
            found := re.fullmatch(pattern, seen, re.IGNORECASE)
        ):
            return found.groups()
    return ()


def _read(layer: Layer, word: Word) -> Transcript | None:
    text = words.spelt(word, 0)
    pad = 0.12 * text.height
    box = layer.frame.on_page((text.x0 - pad, text.y0 - pad, text.x1 + pad, text.y1 + pad))
    if text.tilt or box[0] >= box[2] or box[1] >= box[3]:
        return None
    strip = turned(layer.page.draw(HEIGHT / max(1, text.height), box), layer.frame.turn)
    return recognise(strip, closely=True)


def ocr_agreement(layer: Layer, lines: Sequence[Text]) -> float | None:
    """Score from 0 to 1 how well lines from all parts of an OCR layer match their image."""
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
