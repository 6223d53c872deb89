"""The limits on one input, set above what archives really hold."""

from pagemill.core.errors import InputError

FILE_BYTES = 16 * 2**30
PAGES = 100_000
IMAGE_PIXELS = 4_000_000_000
DECODED_BYTES = 1_300 * 2**20
"""The memory that one image's pixels may take."""
CONTENT_BYTES = 512 * 2**20
"""One PDF page's drawing instructions, decompressed."""
MEMORY_BYTES = 1_700 * 2**20
"""A child that grows past this is stopped, whatever the file claimed about itself."""


def check_file(size: int) -> None:
    if size > FILE_BYTES:
        raise InputError(
            "file-too-large",
            f"The file has {size:,} bytes, over the limit of {FILE_BYTES // 2**30} GB. Split it.",
        )


def check_pages(count: int) -> None:
    if count > PAGES:
        raise InputError(
            "too-many-pages", f"The file has more than the limit of {PAGES:,} pages. Split it."
        )


def check_image(width: int, height: int, bytes_per_pixel: float = 0) -> None:
    if width * height > IMAGE_PIXELS or width * height * bytes_per_pixel > DECODED_BYTES:
        raise InputError(
            "too-many-pixels",
            f"An image of {width:,} x {height:,} pixels is too large: the limits are "
            f"{IMAGE_PIXELS // 10**6:,} megapixels and {DECODED_BYTES // 2**20:,} MB "
            "decompressed. Scale it down or split it.",
        )


def check_content(size: int) -> None:
    if size > CONTENT_BYTES:
        raise InputError(
            "content-too-large",
            f"The page's content decompresses to over the limit of {CONTENT_BYTES // 2**20} MB. "
            "Save the page as an image.",
        )


def too_much_memory() -> InputError:
    return InputError(
        "too-much-memory",
        f"Reading it went over the limit of {MEMORY_BYTES // 2**20:,} MB of memory. "
        "Save it again with smaller images or simpler pages.",
    )
