"""Tells whether a PDF or a TIFF ends where it should. MuPDF and Pillow open cut ones too."""

import mmap
import re
from pathlib import Path

from PIL import ExifTags, TiffImagePlugin

_PDF_END = b"%%EOF"
_PDF_CONTENT = re.compile(rb"\d\s+\d+\s+obj|endobj|endstream")
_TIFF_DATA = (
    (ExifTags.Base.StripOffsets, ExifTags.Base.StripByteCounts),
    (ExifTags.Base.TileOffsets, ExifTags.Base.TileByteCounts),
)


def is_whole_pdf(path: Path) -> bool:
    """Whether the PDF has an end mark that no object follows. Padding may follow it."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = data.rfind(_PDF_END)
        return end >= 0 and not _PDF_CONTENT.search(data, end)


def is_whole_tiff_frame(image: TiffImagePlugin.TiffImageFile, file_size: int) -> bool:
    """Whether the current frame's directory and pixels lie within the file."""
    tags = image.tag_v2
    ends = [
        offset + size
        for offsets, sizes in _TIFF_DATA
        for offset, size in zip(tags.get(offsets, ()), tags.get(sizes, ()), strict=False)
    ]
    # Pillow gives up on a cut directory before its link to the next, which then names itself.
    is_cut_directory = tags.next == tags.offset
    return not is_cut_directory and max(ends, default=0) <= file_size
