"""A page's embedded text as a whole: which way it runs, and whether OCR made it."""

from collections import Counter, defaultdict
from functools import cached_property
from itertools import pairwise

from pagemill.documents.formats.painting import Run
from pagemill.documents.formats.pdf import PdfPage
from pagemill.documents.formats.typeface import Typeface
from pagemill.documents.layer import glyphs, paint_order, symbols, words
from pagemill.documents.layer.fonts import Claim, FontCheck, Verdict
from pagemill.documents.layer.glyphs import Glyph
from pagemill.documents.layout.frame import Frame
from pagemill.documents.layout.pieces import Rect, Text
from pagemill.documents.writing_systems import is_unspaced


class Layer:
    """The text that is embedded in one PDF page."""

    def __init__(self, page: PdfPage, paths: bool = True) -> None:
        """Without `paths` it is quicker on a drawing, but does not know what covers text."""
        self.page = page
        self.painting = page.painting(paths)
        self.claims: defaultdict[Typeface, Counter[Claim]] = defaultdict(Counter)
        self._runs = [glyphs.claimed(run) for run in self.painting.runs]
        for run, _, claims in self._runs:
            self.claims[run.pen.face].update(claims)
        self.characters = sum(len(run.items) for run in self.painting.runs) * any(
            text.strip() for claims in self.claims.values() for _, text in claims
        )

    @cached_property
    def fonts(self) -> dict[Typeface, FontCheck]:
        """A check for each font that the page draws with."""
        drawn = {run.pen.face for run in self.painting.runs if run.pen.visible and not self.scanned}
        return {face: FontCheck(face, self.claims[face]) for face in drawn}

    @cached_property
    def verdicts(self) -> dict[Typeface, dict[Claim, Verdict]]:
        """What each glyph stands for. Text that is not drawn is taken at its word."""
        return {
            face: self.fonts[face].verdicts
            if face in self.fonts
            else {claim: Verdict(symbols.cleaned(claim[1])) for claim in claims}
            for face, claims in self.claims.items()
        }

    @cached_property
    def glyphs(self) -> list[Glyph]:
        """Those that are not painted over, each once, in the order of painting."""
        found = glyphs.placed(self._runs, self.verdicts, self.frame, self.vertical)
        if self.scanned:
            return paint_order.once(found)
        found = paint_order.uncovered(found, self.painting.shapes, self.frame)
        # First, or a digit that the old and the new text share would count as painted twice.
        found = paint_order.without_retyped(found, self.painting.shapes, self.frame)
        return paint_order.once(found)

    @cached_property
    def lines(self) -> list[Text]:
        """Stretches of text as they are painted, in the frame, with no layout."""
        return words.plain_lines(self.glyphs, self.scanned)

    @cached_property
    def text(self) -> str:
        """The plain text, in the order that it is painted."""
        return ("" if self.vertical else "\n").join(line.text for line in self.lines)

    @cached_property
    def vertical(self) -> bool:
        """Whether it is Chinese or Japanese in columns, declared so or placed one by one."""
        runs = self.painting.runs
        stacked = sum(len(run.items) for run in runs if run.pen.in_columns)
        if any(is_unspaced(text) for claims in self.claims.values() for _, text in claims):
            places = [
                (*run.place(item), run.pen.size)
                for run, items, claims in self._runs
                for item, (_, text) in zip(items, claims, strict=True)
                if is_unspaced(text) and not run.pen.in_columns and abs(run.pen.angle) < 45
            ]
            stacked += sum(
                abs(next_x - x) < 0.5 * size < next_y - y < 2 * size
                for (x, y, size), (next_x, next_y, _) in pairwise(places)
            )
        return stacked > 0.55 * self.characters

    @cached_property
    def frame(self) -> Frame:
        """The turn and skew that make most of the text level."""
        # A tiled watermark may have more letters than the page's text.
        angles = [
            (self._angle(run), len(run.items) * (1 if paint_order.is_pale(run.pen) else 10))
            for run in self.painting.runs
        ]
        votes: Counter[int] = Counter()
        for angle, count in angles:
            votes[round(-angle / 90) % 4 * 90] += count * (abs((angle + 45) % 90 - 45) < 15)
        turn = max(votes, key=lambda turn: votes[turn] * (1.5 if turn == 0 else 1), default=0)
        skews = sorted(((angle + turn + 180) % 360 - 180, count) for angle, count in angles)
        # Anything steeper is a watermark, unless the page has nothing else.
        skews = [skew for skew in skews if abs(skew[0]) < (15 if votes[turn] else 45)]
        skew, remaining = 0.0, sum(count for _, count in skews) / 2
        while remaining > 0:
            skew, count = skews.pop()
            remaining -= count
        return Frame(self.page.width, self.page.height, turn, -skew if abs(skew) > 0.1 else 0)

    @property
    def rotation(self) -> int:
        """Clockwise degrees that make the page upright. Columns then run down it."""
        return (self.frame.turn + 90 * self.vertical) % 360

    @cached_property
    def pictures(self) -> list[Rect]:
        return [Rect(*shape.box) for shape in self.painting.shapes if shape.kind == "image"]

    @cached_property
    def pictured(self) -> float:
        """The share of the page that images cover, roughly."""
        page = Rect(0, 0, self.page.width, self.page.height)
        return min(1, sum(map(page.shared_area, self.pictures)) / page.area)

    @cached_property
    def scanned(self) -> bool:
        """Whether the text is hidden behind or over a scan, as OCR programs leave it."""
        large = [
            (step, Rect(*shape.box))
            for step, shape in enumerate(self.painting.shapes)
            if shape.kind == "image"
            and Rect(*shape.box).area > 0.02 * self.page.width * self.page.height
        ]

        def is_hidden(run: Run) -> bool:
            middle = Rect(*run.place(run.items[len(run.items) // 2]) * 2)
            later = (image for step, image in large if step >= run.step)
            return not run.pen.visible or any(image.holds(middle) for image in later)

        runs = self.painting.runs if self.pictures else []
        return sum(len(run.items) for run in runs if is_hidden(run)) > 0.5 * self.characters

    def _angle(self, run: Run) -> float:
        """Clockwise degrees from left to right, along the run's line."""
        in_column = run.pen.in_columns or (self.vertical and abs(run.pen.angle) < 45)
        return run.pen.angle + 90 * in_column
