"""Reads image files through Pillow. Sizes are in pixels, because dpi tags are often wrong."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import ExifTags, Image, ImageStat, TiffImagePlugin, UnidentifiedImageError

from pagemill.core.blocks import WHOLE_PAGE, Box
from pagemill.documents import limits
from pagemill.documents.formats import endings, jpeg2000
from pagemill.documents.formats.page import Pixels, damaged
from pagemill.documents.imaging.pixels import cut, resized

Image.MAX_IMAGE_PIXELS = None  # Our own limits apply.

_BAND_PIXELS = 16_000_000
_NEARLY = 0.95
"""A reduced decoding may fall this short of the size asked for."""
_REDUCED_COPY, _MASK = 1, 4
_TRANSPOSE = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DEEP_MODES = ("I", "F")


class Raster:
    """An open image file. Only a TIFF can have more than one page."""

    def __init__(self, path: Path, image_format: str) -> None:
        self.format = image_format
        self._path = path
        self._tiff: Image.Image | None = None
        self._frames: list[list[tuple[int, int]]] = []
        """For each page, the frame number and width of its image and of each smaller copy."""
        if image_format == "tiff":
            # Kept open, since finding a frame afresh means walking through all before it.
            self._tiff = self._open()
            self._list_frames(self._tiff)
        else:
            with self._open() as image:
                reducible = image_format in ("jpeg", "jpeg2000")
                limits.check_image(*image.size, 0 if reducible else _bytes_per_pixel(image.mode))
                self._frames = [[(0, image.width)]]
        self.pages = len(self._frames)

    def page(self, number: int) -> "RasterPage":
        image = self.frame(number, 1)
        # Pillow applies a TIFF's orientation itself.
        orientation = 1 if self._tiff else _orientation(image)
        return RasterPage(self, number, image.size, orientation)

    def decode(self, number: int, scale: float) -> Image.Image:
        """The page in grey or RGB, at no less than about this share of its full size."""
        image = self.frame(number, scale)
        wanted = self._frames[number][0][1] * scale * _NEARLY
        try:
            if self.format == "jpeg2000":
                image = jpeg2000.reduced(self._path, image.width / wanted) or image
            elif wanted < image.width:
                image.draft(None, (math.ceil(wanted), 1))
            limits.check_image(*image.size, _bytes_per_pixel(image.mode))
            image.load()
        except (OSError, SyntaxError, ValueError, EOFError):
            raise damaged("the image's data is cut short or corrupt") from None
        plain = _shrunk(image, max(1, int(image.width / wanted)))
        if self._tiff and self.pages == 1:
            self._tiff = self._open()  # Lets go of the full-size pixels.
        return plain.copy() if plain is self._tiff else plain

    def is_whole(self) -> bool:
        if not self._tiff:
            self.decode(0, 0.125)  # Raises if the data ends early, and a small copy is cheaper.
            return True
        with self._open() as image:
            assert isinstance(image, TiffImagePlugin.TiffImageFile)
            size = self._path.stat().st_size
            return all(endings.is_whole_tiff_frame(image, size) for _ in _seek_all(image))

    def close(self) -> None:
        if self._tiff:
            self._tiff.close()

    def _open(self) -> Image.Image:
        try:
            image = Image.open(self._path)
        except (UnidentifiedImageError, SyntaxError, ValueError, EOFError):
            raise damaged(f"its {self.format.upper()} header cannot be read") from None
        # Given a name, Pillow maps the file into memory, and then scrambles a rotated TIFF.
        image.filename = ""
        return image

    def frame(self, number: int, scale: float) -> Image.Image:
        """The page's image, not yet decoded."""
        if not self._tiff:
            return self._open()
        frames = self._frames[number]
        wanted = frames[0][1] * min(1, scale * _NEARLY)
        self._tiff.seek(min((width, frame) for frame, width in frames if width >= wanted)[1])
        return self._tiff

    def _list_frames(self, image: Image.Image) -> None:
        """Group a TIFF's frames into pages. Thumbnails and masks are not pages."""
        assert isinstance(image, TiffImagePlugin.TiffImageFile)
        for frame in _seek_all(image):
            role = image.tag_v2.get(ExifTags.Base.NewSubfileType, 0)
            limits.check_image(*image.size)
            if role & _MASK and self._frames:
                continue
            if role & _REDUCED_COPY and self._frames and image.width < self._frames[-1][0][1]:
                self._frames[-1].append((frame, image.width))
            else:
                self._frames.append([(frame, image.width)])
                limits.check_pages(len(self._frames))


class RasterPage:
    unit: Literal["pt", "px"] = "px"
    finest_scale = 1.0

    def __init__(self, file: Raster, number: int, size: tuple[int, int], orientation: int) -> None:
        self._file, self._number, self._transpose = file, number, _TRANSPOSE.get(orientation)
        self.orientation = orientation if orientation in _TRANSPOSE else 1
        swapped = self.orientation > 4
        self.width: float = size[swapped]
        self.height: float = size[not swapped]
        self._decoded: Pixels | None = None

    def draw(self, scale: float, box: Box = WHOLE_PAGE) -> Pixels:
        wanted = self.width * min(1, scale) * _NEARLY
        if self._decoded is None or self._decoded.shape[1] < int(wanted):
            self._decoded = None
            image = self._file.decode(self._number, min(1, scale))
            if self._transpose is not None:
                image = image.transpose(self._transpose)
            self._decoded = np.asarray(image)
        columns = round((box[2] - box[0]) * self.width * scale)
        rows = round((box[3] - box[1]) * self.height * scale)
        return resized(cut(self._decoded, box), columns, rows)


def _seek_all(image: Image.Image) -> Iterator[int]:
    for frame in range(8 * limits.PAGES):
        try:
            image.seek(frame)
        except EOFError:
            return
        except (OSError, SyntaxError, TypeError, ValueError):
            raise damaged(f"image {frame + 1} of the TIFF is missing or unreadable") from None
        yield frame


def _orientation(image: Image.Image) -> int:
    if "exif" not in image.info:  # Looking further would decode a whole PNG.
        return 1
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, TypeError, ValueError):
        return 1


def _bytes_per_pixel(mode: str) -> int:
    return 1 if mode in ("1", "L", "P") else 2 if mode.startswith("I;16") else 4


def _shrunk(image: Image.Image, factor: int) -> Image.Image:
    """Flatten and reduce an image a band at a time, so that a huge one is never held twice."""
    white = _white_level(image)
    band_rows = max(1, _BAND_PIXELS // image.width // factor) * factor
    if band_rows >= image.height:
        plain = _flattened(image, white)
        return plain.reduce(factor) if factor > 1 else plain
    size = (math.ceil(image.width / factor), math.ceil(image.height / factor))
    whole = Image.new(_flattened(image.crop((0, 0, 1, 1)), white).mode, size)
    for top in range(0, image.height, band_rows):
        band = image.crop((0, top, image.width, min(image.height, top + band_rows)))
        whole.paste(_flattened(band, white).reduce(factor), (0, top // factor))
    return whole


def _white_level(image: Image.Image) -> float:
    """The value of white in a deep image. A 16-bit file often holds only 10 or 12 bits."""
    if not image.mode.startswith(_DEEP_MODES):
        return 255
    brightest = float(np.nanmax(np.asarray(_sample(image))))
    return next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if brightest < 2**bits), brightest)


def _flattened(image: Image.Image, white: float) -> Image.Image:
    """Convert any of Pillow's pixel formats to plain 8-bit grey or RGB."""
    if image.mode.startswith(_DEEP_MODES):
        levels = np.asarray(image, np.float32) * np.float32(255 / white)
        return Image.fromarray(np.nan_to_num(levels, copy=False).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        return _on_paper(image.convert("LA" if image.mode in ("1", "L", "LA", "La") else "RGBA"))
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("L" if image.mode == "1" or _has_grey_palette(image) else "RGB")


def _on_paper(image: Image.Image) -> Image.Image:
    """Lay the image on white, or on black if white lettering is all that it holds."""
    colour, alpha = image.convert(image.mode[:-1]), image.getchannel("A")
    solid = _sample(alpha).point(lambda opacity: 255 * (opacity > 128))
    share = ImageStat.Stat(solid).mean[0] / 255
    lettering = 0 < share < 0.5 and ImageStat.Stat(_sample(colour), solid).extrema[0][0] > 200
    paper = Image.new(colour.mode, image.size, "black" if lettering else "white")
    paper.paste(colour, mask=alpha)
    return paper


def _has_grey_palette(image: Image.Image) -> bool:
    palette = image.getpalette() if image.mode == "P" else None
    return palette is not None and palette[0::3] == palette[1::3] == palette[2::3]


def _sample(image: Image.Image) -> Image.Image:
    size = (min(image.width, 512), min(image.height, 512))
    return image.resize(size, Image.Resampling.NEAREST)
