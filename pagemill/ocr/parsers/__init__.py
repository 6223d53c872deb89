"""From a model's reply to blocks. Each parser takes any string, and keeps all of its text."""

from pagemill.ocr.parsers.base import Parsed, Parser
from pagemill.ocr.parsers.doctags import parse_doctags
from pagemill.ocr.parsers.front_matter import parse_front_matter
from pagemill.ocr.parsers.grounded import parse_block, parse_det, parse_lighton
from pagemill.ocr.parsers.markdown import parse_markdown

PARSERS: dict[str, Parser] = {
    "markdown": parse_markdown,
    "front-matter": parse_front_matter,
    "doctags": parse_doctags,
    "det": parse_det,
    "block": parse_block,
    "lighton": parse_lighton,
}

__all__ = ["PARSERS", "Parsed"]
