"""Replies in which each region of the page opens with its label and box."""

import re
from dataclasses import replace
from itertools import pairwise

from pagemill.core.blocks import WHOLE_PAGE, Block, Box
from pagemill.kinds.ocr.parsers.base import Parsed, enclosing_box, our_label, without_control_tokens
from pagemill.kinds.ocr.parsers.regions import Region, region_blocks

# The third form is what is left of the first when a server drops special tokens.
_DET = re.compile(
    r"""
    <\|ref\|>(?P<ref>[\w-]{0,40})<\|/ref\|>\s*<\|det\|>(?P<boxes>[^<]{0,2000})<\|/det\|>
    | <\|det\|>(?P<det>\s*[\w-]*\s*\[[^<]{0,2000}|\w*)<\|/det\|>
    | ^(?P<bare>[a-z_]{3,20}[ ]?\[\[?(?:\d{1,4},[ ]){3}\d{1,4}\]\]?)
    """,
    re.VERBOSE | re.MULTILINE,
)
_DET_TOKEN = re.compile(r"<\|/?(?:ref|det)\|>")
_DET_FILLER = re.compile(r"<PAGE>|\[Non-Text\]")
_BLOCK = re.compile(r"<BLOCK>(\w*(?:\s*(?:<LEVEL\d+>|<MERGE>|\[[^<\]]*\]))*)\s*<FORK>")
_BLOCK_TOKEN = re.compile(r"<MERGE>(?:\[[\d, ]+\])?|<(?:BLOCK|FORK|LEVEL\d+)>")
_LEVEL = re.compile(r"<LEVEL([1-9])\d*>")
_LIGHTON = re.compile(r"!\[([\w -]{1,40})\+?\]\(((?: *\d{1,4} *,){3} *\d{1,4} *)\)")
_LABEL = re.compile(r"\s*(?:cross_|append_)?(\w*)")
_COORDINATE = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")


def parse_det(reply: str) -> Parsed:
    """Unlimited-OCR's `<|det|>` blocks of plain text, and DeepSeek-OCR's of Markdown."""
    text = _DET_FILLER.sub("\n", without_control_tokens(reply))
    tags = list(_DET.finditer(text))
    is_markdown = not tags or tags[0]["ref"] is not None
    regions = [_det_region(tag) for tag in tags]
    bodies = [_DET_TOKEN.sub(" ", body) for body in _between(text, tags)]
    understood = bool(tags) or not _DET_TOKEN.search(text)
    return Parsed(_blocks(regions, bodies, is_markdown), understood)


def parse_block(reply: str) -> Parsed:
    """Unlimited-OCR-2's `<BLOCK>` blocks."""
    text = _DET_FILLER.sub("\n", without_control_tokens(reply))
    tags = list(_BLOCK.finditer(text))
    if not tags and _DET_TOKEN.search(text):
        return parse_det(text)
    regions = [_region(tag[1], 1000) for tag in tags]
    bodies = [_BLOCK_TOKEN.sub(" ", body) for body in _between(text, tags)]
    understood = bool(tags) or not _BLOCK_TOKEN.search(text)
    return Parsed(_blocks(regions, bodies, is_markdown=False), understood)


def parse_lighton(reply: str) -> Parsed:
    """LightOnOCR's Markdown, with `![label](box)` before each region if it was asked for that."""
    text = without_control_tokens(reply)
    tags = list(_LIGHTON.finditer(text))
    regions = [Region(our_label(tag[1]), _box(tag[2], 1000), is_markdown=True) for tag in tags]
    return Parsed(_blocks(regions, _between(text, tags), is_markdown=True))


def _det_region(tag: re.Match[str]) -> Region:
    if tag["ref"] is not None:
        return Region(our_label(tag["ref"]), _box(tag["boxes"], 999), is_markdown=True)
    return _region(tag["det"] or tag["bare"] or "", 999)


def _region(heading: str, scale: int) -> Region:
    """From a heading such as `title<LEVEL1>[106, 82, 351, 100]`."""
    label, level = _LABEL.match(heading), _LEVEL.search(heading)
    boxes = _LEVEL.sub("", heading).partition("[")[2]
    name = our_label(label[1] if label else "")
    return Region(name, _box(boxes, scale), False, int(level[1]) if level else None)


def _box(coordinates: str, scale: int) -> Box:
    return enclosing_box([float(number) for number in _COORDINATE.findall(coordinates)], scale)


def _between(text: str, tags: list[re.Match[str]]) -> list[str]:
    """The text before the first tag, and after each."""
    edges = [(0, 0), *(tag.span() for tag in tags), (len(text), len(text))]
    return [text[before[1] : after[0]] for before, after in pairwise(edges)]


def _blocks(regions: list[Region], bodies: list[str], is_markdown: bool) -> list[Block]:
    blocks: list[Block] = []
    empty_table: Box | None = None
    preamble = Region("text", WHOLE_PAGE, is_markdown)
    for region, body in zip([preamble, *regions], bodies, strict=True):
        found = list(region_blocks(region, body))
        for block in found:
            # A table may be announced, and then written out after its caption.
            if block.label == "table" and region.label != "table" and empty_table:
                block, empty_table = replace(block, box=empty_table), None
            blocks.append(block)
        if region.label == "table":
            empty_table = None if found else region.box
    return blocks
