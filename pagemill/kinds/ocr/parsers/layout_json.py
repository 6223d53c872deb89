"""Replies that are a JSON list of regions, each with a box, a category and its text."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from pagemill.core.blocks import WHOLE_PAGE, Block, Box
from pagemill.kinds.ocr.parsers.base import Parsed, enclosing_box, our_label, without_control_tokens
from pagemill.kinds.ocr.parsers.markdown import parse_markdown
from pagemill.kinds.ocr.parsers.regions import Region, region_blocks

Size = tuple[int, int]
"""An image's width and height in pixels."""

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_DELIMITED = re.compile(r"\$|\\[\[(]")
_LABELS = {
    "number": "page_number",
    "algorithm": "code",
    "inline_formula": "formula",
    "vision_footnote": "footnote",
    "header_image": "figure",
    "footer_image": "figure",
    **dict.fromkeys(("content", "formula_number", "reference_content", "vertical_text"), "text"),
}
_DOCUMENT_TITLES = ("title", "doc_title")
_DOTS_PATCH = 28
_DOTS_MOST_PIXELS = 11_289_600


def parse_ovis(reply: str) -> Parsed:
    """OvisOCR3's regions, whose boxes lie on a grid of 1000."""
    return _parse(reply, (1000, 1000))


def parse_dots(reply: str, image: Size = (1008, 1008)) -> Parsed:
    """dots.mocr's regions, whose boxes are in pixels of `image` as the engine resized it."""
    width, height = (max(1, round(side / _DOTS_PATCH)) * _DOTS_PATCH for side in image)
    if width * height > _DOTS_MOST_PIXELS:
        scale = math.sqrt(_DOTS_MOST_PIXELS / math.prod(image))
        width, height = (int(side * scale / _DOTS_PATCH) * _DOTS_PATCH for side in image)
    return _parse(reply, (width, height))


def _parse(reply: str, size: Size) -> Parsed:
    text = without_control_tokens(reply).strip()
    if not text:
        return Parsed([])
    items = _items(text)
    if items is None:
        return Parsed(parse_markdown(text).blocks, understood=False)
    blocks = [block for item in items for block in _blocks(item, size)]
    # Boxes with no text at all are the answer to another prompt, which asks for the layout alone.
    texts = [_text(item) for item in items if _label(item) != "figure"]
    understood = not texts or any(text is not None for text in texts)
    return Parsed(blocks, understood, says_blank=not items)


def _items(text: str) -> list[dict[str, Any]] | None:
    """Parse the regions, or return None if any is malformed, so that no text is lost unnoticed."""
    fenced = _FENCED.fullmatch(text)
    try:
        items = json.loads(fenced[1] if fenced else text, strict=False, parse_int=float)
    except (ValueError, RecursionError):
        return None
    if isinstance(items, dict):
        # dots.mocr is asked for "a single JSON object", and may write one region or a named list.
        items = next(iter(items.values())) if len(items) == 1 else [items]
    return items if isinstance(items, list) and all(map(_is_region, items)) else None


def _is_region(item: Any) -> bool:
    return (
        isinstance(item, dict)
        and ("bbox" in item or "category" in item)
        and isinstance(_text(item), str | None)
    )


def _text(item: dict[str, Any]) -> Any:
    return item.get("text", item.get("content"))


def _category(item: dict[str, Any]) -> str:
    return str(item.get("category") or "").strip().lower()


def _label(item: dict[str, Any]) -> str:
    return _LABELS.get(_category(item)) or our_label(_category(item))


def _blocks(item: dict[str, Any], size: Size) -> Iterator[Block]:
    label, box = _label(item), _box(item.get("bbox"), size)
    text = without_control_tokens(_text(item) or "")
    if label == "formula" and text.strip() and not _DELIMITED.match(text.lstrip()):
        yield Block(label, box, text.strip())
    else:
        level = 1 if _category(item) in _DOCUMENT_TITLES else None
        yield from region_blocks(Region(label, box, is_markdown=True, level=level), text)


def _box(edges: Any, size: Size) -> Box:
    if not isinstance(edges, list) or not all(isinstance(edge, float) for edge in edges):
        return WHOLE_PAGE
    return enclosing_box([edge / size[place % 2] for place, edge in enumerate(edges)], 1)
