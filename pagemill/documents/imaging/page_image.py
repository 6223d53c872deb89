"""A page's pixels, and what they tell: whether it is blank, which way is up, and its tiles."""

import math
from functools import cached_property

from pagemill.core.blocks import WHOLE_PAGE, Box
from pagemill.documents import clock
from pagemill.documents.formats.page import DocumentPage, Pixels, extent, turned_box
from pagemill.documents.imaging import ink, png, tiling
from pagemill.documents.imaging.blank import is_blank
from pagemill.documents.imaging.letters import Letters, survey
from pagemill.documents.imaging.orientation import upright_turn
from pagemill.documents.imaging.pixels import cut, grey, scaled, turned, without_idle_colour
from pagemill.documents.types import Tile, View

_SIDE = 1288
_USABLE_SIDES = range(1000, 1700)
_MOST_ENLARGED = 3


class PageImage:
    """Draws a page on demand, and caches what is measured from it."""

    def __init__(self, page: DocumentPage, view: View | None = None) -> None:
        self.page = page
        self._drawn: dict[tuple[float, Box], Pixels] = {}
        self._own_scale = self._scale(View(_SIDE), WHOLE_PAGE)
        self._view_scale = self._scale(view, WHOLE_PAGE) if view else self._own_scale

    @cached_property
    def pixels(self) -> Pixels:
        """The page in grey. The model's image serves if it can, so that the page is drawn once."""
        side = self._view_scale * max(self.page.width, self.page.height)
        if side < _USABLE_SIDES.start:
            return grey(self._draw(self._own_scale))
        pixels = grey(self._draw(self._view_scale))
        return pixels if side < _USABLE_SIDES.stop else scaled(pixels, _SIDE / side)

    @cached_property
    def ink(self) -> Pixels:
        return ink.mask(ink.darkness(self.pixels))

    @cached_property
    def has_print(self) -> bool:
        """Whether the page plainly shows level lines of letters."""
        return self.letters.level and (self.letters.baseline > 4 or self.letters.beside > 150)

    @cached_property
    def blank(self) -> bool:
        if self.has_print:
            return False
        return is_blank(self.pixels) and (not self._crowded or self._blank_close_up())

    @cached_property
    def rotation(self) -> int:
        """Clockwise degrees that make the page upright."""
        if self.letters.upright or not self._crowded:
            return upright_turn(self.pixels, self.ink, self.letters)
        # The text is too small to judge from afar, so look at the piece that has most of it.
        box = max(self._tiles(0), key=lambda box: int(cut(self.overview_ink, box).sum()))
        piece = cut(self._overview, box)
        piece = scaled(piece, min(_MOST_ENLARGED, _SIDE / max(piece.shape)))
        found = ink.mask(ink.darkness(piece))
        return upright_turn(piece, found, survey(found))

    @cached_property
    def overview_ink(self) -> Pixels:
        """The ink at a scale where its letters can be measured."""
        return ink.mask(ink.darkness(self._overview)) if self._crowded else self.ink

    def tiles(self, view: View) -> list[Tile]:
        """The page as a model should see it, turned by `rotation` and the view's own turn."""
        rotation = self.rotation + view.turn
        tiles = []
        for upright_box in self._tiles(self.rotation):
            clock.restart()
            box = turned_box(upright_box, -self.rotation)
            image = png.encode(turned(self._draw(self._scale(view, box, rotation), box), rotation))
            tiles.append(Tile(image, turned_box(upright_box, view.turn)))
        return tiles

    @cached_property
    def letters(self) -> Letters:
        return survey(self.ink)

    @cached_property
    def _crowded(self) -> bool:
        """Whether the page is so large or long that its text needs a finer drawing."""
        finer = tiling.overview_scale(self.page) > 1.5 * self._own_scale
        return finer and tiling.may_hide_text(self.page, self.letters)

    @cached_property
    def _overview(self) -> Pixels:
        return grey(self.page.draw(tiling.overview_scale(self.page)))

    def _blank_close_up(self) -> bool:
        # Dust on an ordinary sheet scanned finely would look like writing from this close.
        sheet = not tiling.is_long(self.page) and max(self.page.width, self.page.height) < 8000
        return (sheet and self.page.unit == "px") or is_blank(self._overview)

    def _tiles(self, rotation: int) -> list[Box]:
        return tiling.tiles(turned(self.overview_ink, rotation)) if self._crowded else [WHOLE_PAGE]

    def _scale(self, view: View, box: Box, rotation: int = 0) -> float:
        """The scale at which to draw a box of the page for a model's view."""
        width, height = extent(self.page, box)
        scale = min(view.longest_side / max(width, height), _MOST_ENLARGED * self.page.finest_scale)
        if view.max_pixels and round(width * scale) * round(height * scale) > view.max_pixels:
            scale = math.sqrt(view.max_pixels / (width * height))
            scale = min(max(1, math.floor(side * scale)) / side for side in (width, height))
        if view.grid:
            full = view.grid.dpi / 72 if self.page.unit == "pt" else 1
            size = (height, width) if rotation % 180 else (width, height)
            return view.grid.scale(*size, least=scale, full=full)
        return scale

    def _draw(self, scale: float, box: Box = WHOLE_PAGE) -> Pixels:
        if (scale, box) in self._drawn:
            return self._drawn[scale, box]
        pixels = without_idle_colour(self.page.draw(scale, box))
        if box == WHOLE_PAGE:
            self._drawn[scale, box] = pixels
        return pixels
