"""Checks whether a text layer says what its page shows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pagemill.documents.layer import glyphs
from pagemill.documents.layer.layer import Layer, span_text
from pagemill.documents.layer.plausibility import looks_like_language, noise
from pagemill.documents.layer.proofreading import agreement
from pagemill.documents.layout.pieces import Text
from pagemill.documents.types import Reason
from pagemill.documents.writing_systems import has_right_to_left, word_count

Span = dict[str, Any]

_BROKEN_WORD = re.compile("[^\\W\\d]\ufffd|\ufffd[^\\W\\d]|\ufffd\ufffd")
_MOST_NOISE = 0.06
_MOST_FONTS_CHECKED = 4


def flaw(layer: Layer) -> Reason | None:
    """Say why the layer cannot be trusted. Only fonts whose text looks odd are checked by OCR."""
    fonts: defaultdict[str, list[Span]] = defaultdict(list)
    for line, _ in layer.lines:
        for span in line["spans"]:
            if not layer.tilt(line) and not glyphs.MATHS_FONT.search(span["font"]):
                fonts[span["font"]].append(span)
    texts = {font: " ".join(map(span_text, spans)) for font, spans in fonts.items()}
    if _is_unmapped(" ".join(texts.values()), layer):
        return Reason.UNMAPPED_GLYPHS
    if _has_reversed_ligatures(layer):
        return Reason.REVERSED_LIGATURES
    if layer.scanned:
        poor = word_count(layer.text) < 5 or noise(layer.text) > _MOST_NOISE
        return Reason.POOR_OCR if poor else None
    odd = [
        font
        for font, text in sorted(texts.items(), key=lambda item: -len(item[1]))
        if len(text) > min(24, 0.2 * layer.characters) and not looks_like_language(text)
    ]
    if any(_is_garbled(layer, fonts[font]) for font in odd[:_MOST_FONTS_CHECKED]):
        return Reason.WRONG_LETTERS
    return None


def _is_unmapped(text: str, layer: Layer) -> bool:
    """Whether unmapped glyphs stand for lost letters. A lone one is only an ornament."""
    unmapped, broken = text.count("\ufffd"), len(_BROKEN_WORD.findall(text))
    return broken > min(1, 0.01 * layer.characters) or unmapped > 0.1 * len(text)


def _has_reversed_ligatures(layer: Layer) -> bool:
    """Whether Arabic lam-alef is stored backwards, with its zero-width half first."""
    if not has_right_to_left(layer.text):
        return False
    characters = [
        c for line in layer.page.glyph_lines for span in line["spans"] for c in span["chars"]
    ]
    return any(
        first["c"] in "اأإآ" and second["c"] == "ل" and first["bbox"][2] - first["bbox"][0] < 0.01
        for first, second in pairwise(characters)
    )


def _is_garbled(layer: Layer, spans: Sequence[Span]) -> bool:
    """Whether OCR of a few of a font's spans disagrees with their embedded text."""
    errors = length = 0.0
    for sample in sorted(_runs(layer, spans), key=lambda run: -min(40, len(run.text)))[:3]:
        if (score := agreement(layer, sample)) is not None:
            if score > 0.8 and len(sample.text) > 12:
                return False
            errors += (1 - score) * len(sample.text)
            length += len(sample.text)
    return errors > 0.5 * length


def _runs(layer: Layer, spans: Sequence[Span]) -> list[Text]:
    """A font's spans, with those that follow each other joined."""
    runs: list[Text] = []
    for span in spans:
        run = Text(*layer.frame.box(span["bbox"]), span_text(span), span["size"])
        last = runs[-1] if runs else None
        if (
            last
            and abs(run.y - last.y) < 0.3 * run.height
            and -1 < run.x0 - last.x1 < run.height
            and len(last.text) < 30
        ):
            last.x1, last.text = run.x1, last.text + run.text
        elif run.text.strip() and run.width > 0.3 * run.height:
            runs.append(run)
    return runs
