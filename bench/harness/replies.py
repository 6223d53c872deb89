"""The scripted engine's script: a page of text for an image, and a mended copy of a text."""

import zlib

from bench.harness.prose import mended, prose
from tests.support.scripted_engine import image_urls, last_text

FRONT_MATTER = """---
primary_language: en
is_rotation_valid: True
rotation_correction: 0
is_table: False
is_diagram: False
---
"""
PAGE = FRONT_MATTER + "\n\n".join(prose(number, 100) for number in range(6))


def page_for(url):
    """A page of text that differs by image, since one reply to all is taken for a stuck model."""
    return f"{PAGE} It is sheet {zlib.crc32(url[::97].encode())}."


def reply(body):
    if urls := image_urls(body):
        return page_for(urls[0])
    return mended(last_text(body))
