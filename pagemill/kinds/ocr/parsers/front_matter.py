"""olmOCR's replies: a few facts about the page between `---` lines, then Markdown."""

import re

from pagemill.core.blocks import WHOLE_PAGE, Block
from pagemill.kinds.ocr.parsers.base import Parsed, without_control_tokens
from pagemill.kinds.ocr.parsers.markdown import parse_markdown

_FRONT_MATTER = re.compile(r"\s*--- *\n((?:\w+:.*\n)+)--- *(?:\n|\Z)")
_FACT = re.compile(r"(\w+):(.*)")
# The model counts its corrections anticlockwise.
_CLOCKWISE = {"0": 0, "90": 270, "180": 180, "270": 90}


def parse_front_matter(reply: str) -> Parsed:
    text = without_control_tokens(reply)
    head = _FRONT_MATTER.match(text)
    facts = {
        key: value.strip(" '\"").lower() for key, value in _FACT.findall(head[1] if head else "")
    }
    upright, turn = facts.get("is_rotation_valid"), facts.get("rotation_correction", "")
    if not head or upright not in ("true", "false") or turn not in _CLOCKWISE:
        return Parsed(parse_markdown(text).blocks, understood=False)
    blocks = parse_markdown(text[head.end() :]).blocks
    if not blocks and facts.get("is_diagram") == "true":
        blocks = [Block("figure", WHOLE_PAGE, "")]
    return Parsed(blocks, turn=None if upright == "true" else _CLOCKWISE[turn])
