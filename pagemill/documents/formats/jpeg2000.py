"""JPEG 2000 at reduced resolution, which skips most of the decoding."""

import io
import math
from contextlib import suppress
from pathlib import Path

import pymupdf
from PIL import Image, Jpeg2KImagePlugin

_MOST_HALVINGS = 5
_WORTH_IT = 2_000_000
"""Below this many pixels, MuPDF's full decoding is cheaper than a reduced one."""


def reduced(source: Path | bytes, factor: float) -> Image.Image | None:
    """Decode the image smaller by up to `factor`. Return None if it cannot be made smaller."""
    # A file may hold fewer resolutions than we ask for, and only trying tells.
    for level in range(min(int(math.log2(max(1, factor))), _MOST_HALVINGS), 0, -1):
        with suppress(OSError, SyntaxError, ValueError):
            image = Jpeg2KImagePlugin.Jpeg2KImageFile(
                io.BytesIO(source) if isinstance(source, bytes) else source
            )
            # Pillow rounds a reduced size to the nearest pixel, where the codec rounds it up.
            image._size = (-(-image.width >> level) << level, -(-image.height >> level) << level)
            image.reduce = level
            image.load()
            return image.convert(image.mode)
    return None


def has_masters(page: pymupdf.Page) -> bool:
    """Whether the page has large JPEG 2000 images, such as an archive's master scans."""
    return bool(_masters(page, 0))


def with_reduced_masters(page: pymupdf.Page, needed: float) -> pymupdf.Document | None:
    """A copy of the page whose large images have about `needed` pixels on their longer side.

    MuPDF itself always decodes JPEG 2000 in full.
    """
    if not _masters(page, 2 * needed) or page.parent.get_ocgs():
        return None
    copy = pymupdf.open()
    copy.insert_pdf(page.parent, from_page=page.number, to_page=page.number, links=False)
    for xref, side in _masters(copy[0], 2 * needed).items():
        image = reduced(copy.xref_stream_raw(xref), side / needed)
        if image and image.mode in ("L", "RGB"):
            copy.update_stream(xref, image.tobytes(), compress=False)
            entries = {"Width": image.width, "Height": image.height, "BitsPerComponent": 8}
            for key, value in entries.items():
                copy.xref_set_key(xref, key, str(value))
            colours = "/DeviceGray" if image.mode == "L" else "/DeviceRGB"
            copy.xref_set_key(xref, "ColorSpace", colours)
    return copy


def _masters(page: pymupdf.Page, least_side: float) -> dict[int, int]:
    """The longer side of each large image in plain colours, by its object number."""
    return {
        xref: max(width, height)
        for xref, _, width, height, _, colours, _, _, codec in page.get_images()
        if codec == "JPXDecode"
        and colours in ("", "DeviceGray", "DeviceRGB", "ICCBased")
        and width * height > _WORTH_IT
        and max(width, height) >= least_side
    }
