"""What goes into the document pool and what comes out. Light enough for any process to import."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from pagemill.core.blocks import Block, Box
from pagemill.core.doubts import Doubt
from pagemill.core.messages import Image
from pagemill.documents.model_grid import TileGrid

TextLayerMode = Literal["auto", "never", "always"]
Route = Literal["blank", "text-layer", "image"]
ATTACHMENTS = "attachments"
"""The cause of the doubt that names a PDF's attached files."""


class Reason(StrEnum):
    """Why a page took its route. The ledger and KEY.json store the values, so never reword one."""

    BLANK = "nothing is on the page"
    LAYERS_OFF = "text layers are turned off"
    NO_LAYER = "no text layer"
    LAYERS_FORCED = "text layers are always used"
    SOUND_LAYER = "sound text layer"
    SOUND_OCR = "sound OCR layer"
    POOR_OCR = "the text layer is poor OCR"
    UNMAPPED_GLYPHS = "the text layer has characters that its fonts do not map to Unicode"
    WRONG_LETTERS = "the text layer's letters are not those on the page"
    STAMPED_SCAN = "most of the page's text is in pictures"
    TEXT_IN_PICTURES = "the page has text in pictures or outlines"
    FORMULAS = "the page has formulas, which its text layer would mangle"
    TABLES = "the page has tables that its text layer would mangle"
    RENDERED = "rendered on request"
    FIRST_MODEL_FAILED = "the first model failed"
    NO_WRITING = "the page has no writing on it"
    REPLY_DOUBTED = "an earlier reply was doubtful"


@dataclass(frozen=True)
class DocumentInfo:
    pages: int
    format: str
    """`pdf`, `png`, `jpeg`, `tiff` and so on, told by content."""
    labels: tuple[str | None, ...] = ()
    """Each page's printed label, if the file says what they are."""


@dataclass(frozen=True)
class View:
    """How a model wants to see a page."""

    longest_side: int
    max_pixels: int | None = None
    turn: int = 0
    """Extra clockwise degrees on top of what looks upright, for retries."""
    grid: TileGrid | None = None
    """If set, exceed the limits above to get as many squares as the model's own client does."""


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
    """A page's route, and its images if a model is to read it."""

    route: Route
    reason: str
    """A `Reason`, followed by a remark if part of the page could not be drawn."""
    geometry: Geometry
    """A scan's rotation is worked out only when it is rendered or read."""
    tiles: list[Tile]
    """Empty unless the route is `image` and a view was given. One for a normal page."""
    layer_text: str | None = None
    """The plain text of a sound text layer, to check a model's reply against."""
    has_print: bool = False
    """The image plainly shows lines of letters, so it cannot be a blank page with stains."""
    doubts: tuple[Doubt, ...] = ()
    """Those that hold whoever reads the page."""


@dataclass(frozen=True)
class Reading:
    """A page as the CPU has read it."""

    blocks: list[Block]
    """In reading order, running heads included."""
    geometry: Geometry
    warnings: tuple[str, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    confidence: float | None = None
    """The estimated share of the text that is right. None if nothing could judge it."""


@dataclass(frozen=True)
class Reroute:
    """On a closer look, the page must be read from its image."""

    reason: Reason
    reading: Reading | None = field(default=None, compare=False)
    """What the built-in reader makes of the page, if finding the reason did half of that work."""
