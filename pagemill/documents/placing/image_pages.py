"""Makes a PDF page of an image file, with the file's own compressed data where PDF allows it."""

import io
import struct
import zlib
from pathlib import Path

import pymupdf
from PIL import ExifTags, Image, TiffImagePlugin

from pagemill.documents.formats.raster import Raster
from pagemill.documents.placing.invisible_text import add_object

_USUAL_DPI = 300
_LONGEST_SIDE = 14_400
"""In points. Viewers refuse larger pages."""
_SPACES = {"1": "/DeviceGray", "L": "/DeviceGray", "RGB": "/DeviceRGB", "CMYK": "/DeviceCMYK"}
_ORIENTED = {
    2: (-1, 0, 0, 1, 1, 0),
    3: (-1, 0, 0, -1, 1, 1),
    4: (1, 0, 0, -1, 0, 1),
    5: (0, -1, -1, 0, 1, 1),
    6: (0, -1, 1, 0, 0, 1),
    7: (0, 1, 1, 0, 0, 0),
    8: (0, 1, -1, 0, 1, 0),
}
"""For each EXIF orientation, the matrix that shows the unit square as a viewer would."""

Encoded = tuple[str, bytes]
"""The entries of an image's dictionary that say how to decode it, and its data."""


def add_image_page(document: pymupdf.Document, raster: Raster, path: Path, index: int) -> int:
    """Append the page, and return how many bytes its image takes."""
    shown = raster.page(index)
    source = raster.frame(index, 1)
    size = source.size
    across, down = _dots_per_inch(source)
    encoded = _as_stored(source, raster.format, path)
    if encoded is None:
        is_bilevel = source.mode == "1"
        pixels = raster.decode(index, 1)
        size, encoded = pixels.size, _compressed(pixels, is_bilevel)
    orientation = shown.orientation
    if orientation > 4:
        across, down = down, across
    width, height = 72 * shown.width / across, 72 * shown.height / down
    shrink = min(max(1, 3 / min(width, height)), _LONGEST_SIDE / max(width, height))
    page = document.new_page(width=width * shrink, height=height * shrink)
    entries, data = encoded
    image = add_object(document, "")
    document.update_stream(image, data, compress=False)
    document.update_object(
        image,
        f"<</Type/XObject/Subtype/Image/Width {size[0]}/Height {size[1]}{entries}"
        f"/Length {len(data)}>>",
    )
    turn = " ".join(map(str, _ORIENTED.get(orientation, (1, 0, 0, 1, 0, 0))))
    drawing = f"q {width * shrink:.4f} 0 0 {height * shrink:.4f} 0 0 cm {turn} cm /Scan Do Q"
    document.xref_set_key(page.xref, "Resources", f"<</XObject<</Scan {image} 0 R>>>>")
    page.set_contents(add_object(document, "", drawing.encode()))
    return len(data)


def _dots_per_inch(image: Image.Image) -> tuple[float, float]:
    """Tags of 72 or 96 dpi are a program's default, and say nothing of the sheet."""
    across, down = map(float, image.info.get("dpi", (0, 0)))
    return (across, down) if 97 <= min(across, down) < 5000 else (_USUAL_DPI, _USUAL_DPI)


def _as_stored(image: Image.Image, image_format: str, path: Path) -> Encoded | None:
    space = _SPACES.get(image.mode)
    if space is None or image.has_transparency_data:
        return None
    if image_format == "jpeg":
        inverted = "/Decode[1 0 1 0 1 0 1 0]" * (image.mode == "CMYK")
        return (
            f"/ColorSpace{space}/BitsPerComponent 8{inverted}/Filter/DCTDecode",
            path.read_bytes(),
        )
    if image_format == "jpeg2000":
        return f"/ColorSpace{space}/BitsPerComponent 8/Filter/JPXDecode", path.read_bytes()
    if image_format == "png" and "interlace" not in image.info:
        return _png_data(path.read_bytes(), image)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        with path.open("rb") as file:
            return _fax_data(image, file)
    return None


def _png_data(png: bytes, image: Image.Image) -> Encoded:
    position, chunks = 8, []
    while position + 8 <= len(png):
        length, name = struct.unpack_from(">I4s", png, position)
        if name == b"IDAT":
            chunks.append(png[position + 8 : position + 8 + length])
        position += length + 12
    bits = f"/BitsPerComponent {png[24]}"
    rows = f"/Predictor 15/Colors {len(image.getbands())}{bits}/Columns {image.width}"
    entries = f"/ColorSpace{_SPACES[image.mode]}{bits}/Filter/FlateDecode/DecodeParms<<{rows}>>"
    return entries, b"".join(chunks)


def _fax_data(image: TiffImagePlugin.TiffImageFile, file: io.BufferedIOBase) -> Encoded | None:
    """A TIFF's Group 4 data, if it is in one strip and needs no turning."""
    tags, tag = image.tag_v2, ExifTags.Base
    offsets = tags.get(tag.StripOffsets, ())
    is_plain = tags.get(tag.FillOrder, 1) == tags.get(tag.Orientation, 1) == 1
    if image.info.get("compression") != "group4" or len(offsets) != 1 or not is_plain:
        return None
    file.seek(offsets[0])
    black_is_one = str(tags.get(tag.PhotometricInterpretation) == 1).lower()
    return (
        "/ColorSpace/DeviceGray/BitsPerComponent 1/Filter/CCITTFaxDecode/DecodeParms"
        f"<</K -1/Columns {image.width}/Rows {image.height}/BlackIs1 {black_is_one}>>",
        file.read(tags[tag.StripByteCounts][0]),
    )


def _compressed(pixels: Image.Image, is_bilevel: bool) -> Encoded:
    """Compress an image anew, without loss."""
    if is_bilevel:
        packed = pixels.convert("1", dither=Image.Dither.NONE).tobytes()
        return "/ColorSpace/DeviceGray/BitsPerComponent 1/Filter/FlateDecode", zlib.compress(packed)
    pixels.save(png := io.BytesIO(), "PNG", compress_level=3)
    return _png_data(png.getvalue(), pixels)
