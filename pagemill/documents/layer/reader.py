"""Reads a page from its text layer, and finds what the layer lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import tee

from pagemill.core.blocks import Block
from pagemill.core.doubts import Doubt
from pagemill.documents.builtin import words as recognised
from pagemill.documents.builtin.lines import Line
from pagemill.documents.builtin.scan import Scan
from pagemill.documents.formats.page import Pixels, turned_box
from pagemill.documents.formats.painting import THIN
from pagemill.documents.imaging.pixels import grey
from pagemill.documents.layer.layer import Layer
from pagemill.documents.layer.neighbours import Neighbours
from pagemill.documents.layer.proofreading import ocr_agreement
from pagemill.documents.layer.visible import VisibleText
from pagemill.documents.layout.bullets import with_drawn_bullets
from pagemill.documents.layout.edges import straight_edges
from pagemill.documents.layout.furniture import MARGIN
from pagemill.documents.layout.graphics import Graphics, drawing_scale
from pagemill.documents.layout.pieces import PageWords, Rect, Text, merged, usual_size
from pagemill.documents.layout.rows import phrases
from pagemill.documents.writing_systems import word_count

_LEAST_AGREEMENT = 0.96
_FORMULA_CHARACTERS = 10
_MOST_LABELS = 120
"""More words than this in pictures are more than a figure's labels."""
_SURE_LABEL = 0.9
_MOST_UNSURE = 80
"""Letters. Unsure labels are left out, but so many of them are writing that needs a doubt."""
_MOST_PLAIN_RULES = 30
_UNKNOWN_GLYPHS = (
    "The page's fonts do not say what some glyphs are, or say it wrongly. "
    "Words or symbols affected: {}."
)


class LayerReader:
    """Takes a layer's visible words, and compares them with a drawing of the page."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        self.warnings: list[str] = []
        self.labels: list[Line] = []
        self._text = VisibleText(layer)
        self._words = self._text.words
        self._em = usual_size(self._words)
        self._graphics = None
        self._rules = _plain_rules(layer, self._words, self._em)
        if self._rules is None:
            scale = drawing_scale(*layer.frame.size, self._em)
            self._graphics = self._find_graphics(
                layer.frame.image(grey(layer.page.draw(scale))), []
            )
            if not layer.scanned:
                self._drop_hidden_words(self._graphics)
        self._pictured = self._read_regions()

    @property
    def watermarks(self) -> list[Block]:
        """One block for each wording, however often it is repeated."""
        lines = self._text.watermarks
        wordings = {line.text for line in lines}
        return [
            Block("footer", Rect.around(line for line in lines if line.text in text).box, text)
            for text in sorted(wordings)
            if not any(text in other for other in wordings - {text})
        ]

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        if not (unsure := self._text.unsure):
            return ()
        layer = self._layer
        box = turned_box(layer.frame.on_page(Rect.around(unsure).box), layer.rotation)
        return (Doubt("unknown-glyphs", _UNKNOWN_GLYPHS.format(len(unsure)), box),)

    @property
    def characters(self) -> int:
        return sum(len(word.text) for word in self._words)

    @property
    def exact_share(self) -> float:
        """The share of the characters that are neither in formulas nor in words in doubt."""
        unsure = sum(len(word.text) for word in self._text.unsure)
        maths = sum(word.maths for word in self._words) * self.has_formulas
        return max(0.0, 1 - (unsure + maths) / max(1, self.characters))

    @property
    def has_formulas(self) -> bool:
        return sum(word.maths for word in self._words) >= _FORMULA_CHARACTERS

    def is_poor_ocr(self) -> bool:
        if not self._layer.scanned:
            return False
        score = ocr_agreement(self._layer, phrases(self._words, ()))
        return score is not None and score < _LEAST_AGREEMENT

    def lacks_text(self) -> bool:
        """Whether pictures or outlines on the page hold real text, and not only a few labels.

        If they do not, the labels are left in `labels`.
        """
        own = sum(word_count(word.text) for word in self._words)
        allowed, words, foreign, unsure = min(_MOST_LABELS, max(2, 0.5 * own)), 0.0, 0, 0
        for line in self.pictured_lines():
            words += line.legible * word_count(line.text)
            # A slanted line that cannot be read is more likely a chart's curve.
            foreign += line.foreign and line.inked > 10 and abs((line.angle + 45) % 90 - 45) < 6
            unsure += len(line.text) * (line.legible and line.confidence <= _SURE_LABEL)
            if (line.legible and line.wordy) or words > allowed:
                return True
            if foreign > 1 or unsure > _MOST_UNSURE:
                return True
            if line.legible and line.confidence > _SURE_LABEL and len(line.text) > 1:
                self.labels.append(line)
        return False

    def pictured_lines(self) -> Iterator[Line]:
        """Read by OCR the parts of the page whose ink the layer does not explain, each once."""
        self._pictured, lines = tee(self._pictured)
        return lines

    def page_words(self, nearby: Neighbours, lines: Sequence[Line]) -> PageWords:
        """The layer's words, and those of lines that were read from the image."""
        layer = self._layer
        extra = recognised.placed_words(lines, layer.frame, first=len(self._words) * 2)
        words = self._words + extra
        graphics = self._graphics
        if graphics and extra:
            graphics = self._find_graphics(graphics.pixels, extra)
        digital = not layer.scanned and len(extra) < len(self._words)
        width, height = layer.frame.size
        drawn = graphics.pictures() if graphics else []
        # An image's own edges are truer than those of its ink.
        images = [
            image
            for image in self._images()
            if image.area < 0.7 * width * height and any(map(image.holds, drawn))
        ]
        sparse = layer.characters < 200 and nearby.body_size
        body = nearby.body_size if sparse else max(self._em, min(nearby.body_size, 1.5 * self._em))
        size = body if digital else None
        rules = self._rules or []
        if graphics:
            inked = [*self._words, *map(_tightened, extra)]
            rules = straight_edges(graphics.pixels, width, inked) if digital else graphics.rules
            words = with_drawn_bullets(graphics.pixels, width, words) if digital else words
        return PageWords(width, height, words, digital, rules, drawn + images, nearby.margins, size)

    def _images(self) -> list[Rect]:
        return [Rect(*self._layer.frame.box(image.box)) for image in self._layer.pictures]

    def _find_graphics(self, pixels: Pixels, extra: list[Text]) -> Graphics:
        words = self._words + extra + self._text.watermarks
        return Graphics(pixels, self._layer.frame.size[0], words, not self._layer.scanned)

    def _drop_hidden_words(self, graphics: Graphics) -> None:
        unseen = graphics.hidden()
        shown = [word for word in self._words if word not in unseen]
        hidden = _count(self._words) - _count(shown)
        if shown and hidden:
            self.warnings.append(f"Words that are not visible on the page were left out: {hidden}.")
            self._words = shown

    def _read_regions(self) -> Iterator[Line]:
        for region in self._unread_regions():
            yield from self._read(region)

    def _unread_regions(self) -> list[Rect]:
        width, height = self._layer.frame.size
        patches = merged(self._graphics.patches() if self._graphics else (), 2 * self._em)
        # A short word counts beside others in its image, where it may be a table's column.
        written = [
            image
            for image in (self._images() if len(patches) > 1 else ())
            if image.area < 0.7 * width * height and sum(map(image.holds, patches)) > 1
        ]
        regions = []
        for patch in patches:
            marginal = min(patch.y1, height - patch.y0) < MARGIN * height
            logo = marginal and patch.width < 0.3 * width
            counts = patch.width > 3 * self._em or any(image.holds(patch) for image in written)
            if counts and not logo:
                regions.append(patch)
        return regions if len(regions) < 8 else [Rect.around(regions)]

    def _read(self, region: Rect) -> Iterator[Line]:
        frame, page, em = self._layer.frame, self._layer.page, self._em
        padded = Rect(region.x0 - em, region.y0 - em, region.x1 + em, region.y1 + em)
        glyph = min(0.5 * em, max(page.width, page.height) / 160)
        scan = Scan(page, frame.on_page(padded.box), self._layer.rotation, glyph, least_side=0)
        known = [
            frame.on_page(word.box)
            for word in self._words
            if padded.shared_area(word) and not word.tilt % 90
        ]
        scan.hide(
            (x0 * page.width, y0 * page.height, x1 * page.width, y1 * page.height)
            for x0, y0, x1, y1 in known
        )
        return scan.lines()


def _tightened(word: Text) -> Text:
    """A recognised word's box is loose, and would hide the rules of a tight table."""
    return replace(word, y0=word.y0 + 0.15 * word.height, y1=word.y1 - 0.15 * word.height)


def _count(words: list[Text]) -> int:
    return sum(any(map(str.isalnum, word.text)) for word in words)


def _plain_rules(layer: Layer, words: Sequence[Text], em: float) -> list[Rect] | None:
    """The rules of a page with only dark text and a few level lines, which needs no drawing."""
    painting = layer.painting
    inked = [shape for shape in painting.shapes if shape.kind == "image" or shape.shade <= 0.98]
    if len(inked) > _MOST_PLAIN_RULES or any(shape.kind in ("image", "pattern") for shape in inked):
        return None
    if not all(run.pen.visible and run.pen.shade < 0.9 for run in painting.runs):
        return None
    rects = [Rect(*layer.frame.box(shape.box)) for shape in inked]
    if any(rect.height > THIN or rect.width < 0.5 * em for rect in rects):
        return None
    rules = []
    for rect in merged(rects, 0.2 * em):
        # An underline is no rule.
        under = sum(max(0, word.shared_width(rect)) for word in words if word.y0 < rect.y < word.y1)
        if rect.width >= 2 * em and under < 0.5 * rect.width:
            rules.append(rect)
    return rules
