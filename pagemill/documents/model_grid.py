"""The grid of squares that a model such as Unlimited-OCR cuts an image into.

The model picks the grid whose shape is nearest the image's. Of grids with one shape, such as 2 by 3
and 4 by 6, it takes the largest that the image has more than half the pixels for.
"""

import math
from dataclasses import dataclass
from functools import cache

_FILL = 0.55
"""The share of a grid's pixels that we draw: a little over the half that selects it."""
_NUDGES = 32


@dataclass(frozen=True)
class TileGrid:
    square: int
    """A square's side in pixels."""
    most_squares: int
    dpi: int
    """The resolution at which the model's own client draws a PDF."""

    def squares(self, width: int, height: int) -> int:
        """Count the squares that the model cuts an image of this size into."""
        best, least_gap = 1, math.inf
        for columns, rows in _layouts(self.most_squares):
            gap = abs(width / height - columns / rows)
            is_filled = 2 * width * height > columns * rows * self.square**2
            if gap < least_gap or (gap == least_gap and is_filled):
                best, least_gap = columns * rows, gap
        return best

    def scale(self, width: float, height: float, *, least: float, full: float) -> float:
        """Find a low scale, from `least` up, that gives as many squares as `full` does."""

        def squares_at(scale: float) -> int:
            return self.squares(max(1, round(width * scale)), max(1, round(height * scale)))

        # MuPDF rounds a page's size up, but not for a thousandth of a pixel.
        wanted = self.squares(*(max(1, math.ceil(side * full - 0.001)) for side in (width, height)))
        if squares_at(least) >= wanted:
            return least
        enough = max(least, min(full, self.square * math.sqrt(_FILL * wanted / (width * height))))
        # Rounding to whole pixels can tip a page that lies between two shapes, as B5 does.
        nudged = (enough + pixels / max(width, height) for pixels in range(_NUDGES))
        return next((scale for scale in nudged if squares_at(scale) >= wanted), least)


@cache
def _layouts(most_squares: int) -> list[tuple[int, int]]:
    """Columns and rows, with the fewest squares first."""
    counts = range(2, most_squares + 1)
    return [(n // rows, rows) for n in counts for rows in range(1, n + 1) if not n % rows]
