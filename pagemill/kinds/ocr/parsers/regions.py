"""From a region of a page, as a model labelled and placed it, to its blocks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pagemill.core.blocks import FURNITURE, Block, Box
from pagemill.kinds.ocr.parsers.markdown import split_blocks

_SECTION_NUMBER = re.compile(r"\d{1,2}(?:\.\d{1,2})*(?=\.? )")


@dataclass(frozen=True)
class Region:
    label: str
    box: Box
    is_markdown: bool
    level: int | None = None


def region_blocks(region: Region, body: str) -> Iterator[Block]:
    if region.label == "code" and body.strip() and "```" not in body:
        yield Block("code", region.box, body.strip("\n"))
        return
    blocks = split_blocks(body, region.box, is_markdown=region.is_markdown)
    if region.label == "figure" and not any(block.label == "figure" for block in blocks):
        yield Block("figure", region.box, "")
    yield from (relabelled(block, region) for block in blocks)


def relabelled(block: Block, region: Region) -> Block:
    """Give a block its region's label, unless its own markup says what it is."""
    if region.label in FURNITURE and block.label != "table":
        return replace(block, label=region.label, level=None)
    if block.label not in ("text", "list_item") or region.label in ("text", "figure", "table"):
        return block
    if region.label == "title":
        level = region.level or _numbered_level(block.text)
        markdown = (
            block.markdown and f"{'#' * min(level or 2, 6)} {' '.join(block.markdown.split())}"
        )
        return Block("title", block.box, block.text, level, markdown)
    return replace(block, label=region.label)


def _numbered_level(title: str) -> int | None:
    """A title's depth by its number: `4.1 Method` is 3, since the document's title is 1."""
    number = _SECTION_NUMBER.match(title)
    return number[0].count(".") + 2 if number else None
