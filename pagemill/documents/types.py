"""What goes into the document pool and what comes out. Light enough for any process to import."""

from dataclasses import dataclass
from typing import Literal

from pagemill.core.blocks import Block, Box
from pagemill.core.messages import Image
from pagemill.documents.grid import Grid

TextLayerMode = Literal["auto", "never", "always"]
Route = Literal["blank", "text-layer", "image"]


@dataclass(frozen=True)
class DocumentInfo:
    pages: int
    format: str
    """`pdf`, `png`, `jpeg`, `tiff` and so on, told by content."""


@dataclass(frozen=True)
class View:
    """How a model wants to see a page."""

    longest_side: int
    max_pixels: int | None = None
    turn: int = 0
    """Extra clockwise degrees on top of what looks upright, for retries."""
    grid: Grid | None = None
    """Go past the limits above where that gives a page a larger grid with the model's client."""


@dataclass(frozen=True)
class Geometry:
    """The size of the upright page, which every box is a fraction of."""

    width: float
    height: float
    unit: Literal["pt", "px"]
    rotation: int = 0
    """Clockwise degrees that made the page upright, after /Rotate or EXIF and with `View.turn`."""


@dataclass(frozen=True)
class Tile:
    image: Image
    box: Box
    """The part of the upright page that the image shows. Tiles are in reading order."""


@dataclass(frozen=True)
class Prepared:
    route: Route
    reason: str
    geometry: Geometry
    """A scan's rotation is worked out only when it is rendered or read."""
    tiles: list[Tile]
    """Empty unless the route is `image` and a view was given. One for a normal page."""
    layer_text: str | None = None
    """The plain text of a sound text layer, to check a model's reply against."""
    has_print: bool = False
    """The image plainly shows lines of letters, so it cannot be a blank page with stains."""


@dataclass(frozen=True)
class Reading:
    blocks: list[Block]
    """In reading order, running heads included."""
    geometry: Geometry
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reroute:
    """On a closer look, the page must be read from its image."""

    reason: str
