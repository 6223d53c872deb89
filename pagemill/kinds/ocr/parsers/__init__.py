"""From a model's reply to blocks. Each parser takes any string, and keeps all of its text."""

from pagemill.kinds.ocr.parsers.base import Parsed, Parser
from pagemill.kinds.ocr.parsers.doctags import parse_doctags
from pagemill.kinds.ocr.parsers.front_matter import parse_front_matter
from pagemill.kinds.ocr.parsers.grounded import parse_block, parse_det, parse_lighton
from pagemill.kinds.ocr.parsers.layout_html import parse_chandra
from pagemill.kinds.ocr.parsers.layout_json import Size, parse_dots, parse_ovis
from pagemill.kinds.ocr.parsers.markdown import parse_markdown
from pagemill.kinds.ocr.parsers.paddle import parse_paddle

PARSERS: dict[str, Parser] = {
    "markdown": parse_markdown,
    "front-matter": parse_front_matter,
    "doctags": parse_doctags,
    "det": parse_det,
    "block": parse_block,
    "lighton": parse_lighton,
    "dots": parse_dots,
    "ovis": parse_ovis,
    "chandra": parse_chandra,
    "paddle": parse_paddle,
}
STRUCTURED = frozenset({"dots", "ovis", "chandra"})
"""The formats that a model writes only because its prompt spells them out."""


def parse(reply_format: str, reply: str, image: Size | None = None) -> Parsed:
    """`image` is the size of what the model was shown, for a format with boxes in pixels."""
    parser = PARSERS[reply_format]
    return parse_dots(reply, image) if image and parser is parse_dots else parser(reply)


__all__ = ["PARSERS", "STRUCTURED", "Parsed", "Size", "parse"]
