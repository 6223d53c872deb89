"""The limits on one input, set above what archives really hold."""

from pagemill.errors import InputError

FILE_BYTES = 16 * 2**30
PAGES = 100_000
IMAGE_PIXELS = 4_000_000_000
DECODED_BYTES = 1_200 * 2**20
"""One image's pixels, or one page's drawing instructions, after decompression."""
MEMORY_BYTES = 1_700 * 2**20
"""A child that grows past this is stopped."""


def too_much_memory() -> InputError:
    return InputError(
        "too-much-memory",
        f"Reading it took more than {MEMORY_BYTES // 2**20:,} MB of memory. "
        "Save it again with smaller images or simpler pages.",
    )
