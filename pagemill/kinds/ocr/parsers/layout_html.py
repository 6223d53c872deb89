"""Chandra's replies: HTML with a `div` for each region, which carries its label and box."""

import re
from itertools import pairwise

from pagemill.core.blocks import WHOLE_PAGE, Block
from pagemill.kinds.ocr.parsers.base import Parsed, enclosing_box, our_label, without_control_tokens
from pagemill.kinds.ocr.parsers.html_blocks import ATTRIBUTES, attributes, html_blocks
from pagemill.kinds.ocr.parsers.regions import Region, relabelled

_FENCED = re.compile(r"```(?:html)?(.*)```", re.DOTALL)
_DIV = re.compile(rf"<div{ATTRIBUTES}>")
_IMAGE = re.compile(rf"<img{ATTRIBUTES}>")
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_BLANK = "blank_page"
_LABELS = {
    "equation_block": "formula",
    "code_block": "code",
    "diagram": "figure",
    "chemical_block": "figure",
    **dict.fromkeys(
        ("list_group", "complex_block", "form", "table_of_contents", "bibliography"), "text"
    ),
}


def parse_chandra(reply: str) -> Parsed:
    text = without_control_tokens(reply).strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    divs = [div for div in _DIV.finditer(text) if "data-label" in attributes(div[0])]
    regions = [_region(attributes(div[0])) for div in divs]
    starts = [0, *(div.start() for div in divs), len(text)]
    preamble = Region("text", WHOLE_PAGE, is_markdown=True)
    blocks = [
        block
        for region, (start, end) in zip([preamble, *regions], pairwise(starts), strict=True)
        for block in _blocks(region, text[start:end])
    ]
    # A reply that stops inside a region has lost the rest of the page.
    understood = not text or (bool(divs) and text.endswith("</div>"))
    says_blank = not blocks and any(region.label == _BLANK for region in regions)
    return Parsed(blocks, understood, says_blank=says_blank)


def _region(div: dict[str, str]) -> Region:
    label = our_label(div["data-label"])
    edges = [float(number) for number in _NUMBER.findall(div.get("data-bbox", ""))]
    return Region(_LABELS.get(label, label), enclosing_box(edges, 1000), is_markdown=True)


def _blocks(region: Region, source: str) -> list[Block]:
    if region.label == _BLANK:
        return []
    blocks = html_blocks(source, region.box)
    if region.label == "formula" and any(block.label == "formula" for block in blocks):
        # What stands beside the maths, such as its number, is not LaTeX.
        return blocks
    if region.label != "figure":
        return [relabelled(block, region) for block in blocks]
    # The model describes a picture in its own words, so they stay out of the page's Markdown.
    words = [attributes(image[0]).get("alt", "") for image in _IMAGE.finditer(source)]
    description = "\n".join([*words, *(block.text for block in blocks)]).strip()
    return [Block("figure", region.box, description, markdown="")]
