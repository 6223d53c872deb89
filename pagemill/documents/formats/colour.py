"""Converts any of Pillow's pixel formats to plain 8-bit grey or RGB."""

import numpy as np
from PIL import Image, ImageStat

_DEEP_MODES = ("I", "F")


def white_level(image: Image.Image) -> float:
    """The value of white in a deep image. A 16-bit file often holds only 10 or 12 bits."""
    if not image.mode.startswith(_DEEP_MODES):
        return 255
    brightest = float(np.nanmax(np.asarray(_sample(image))))
    return next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if brightest < 2**bits), brightest)


def flattened(image: Image.Image, white: float) -> Image.Image:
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
