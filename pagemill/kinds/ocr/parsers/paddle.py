"""PaddleOCR-VL's replies: text with LaTeX in it, and tables in OTSL."""

import re

from pagemill.kinds.ocr.parsers.base import Parsed, without_control_tokens
from pagemill.kinds.ocr.parsers.markdown import parse_markdown
from pagemill.kinds.ocr.parsers.otsl import CELL_TOKEN, otsl_to_html

# A table has no tags around it. It ends after its last row, or else with its paragraph.
_CELL = CELL_TOKEN.pattern
_TABLE = re.compile(rf"(?={_CELL}).*?(?:<nl>(?!\n?{_CELL})|(?=\n\n)|\Z)", re.DOTALL)


def parse_paddle(reply: str) -> Parsed:
    text = without_control_tokens(reply)
    return parse_markdown(_TABLE.sub(lambda table: f"\n{otsl_to_html(table[0])}\n", text))
