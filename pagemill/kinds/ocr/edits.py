"""Putting a person's text in place of a page's, in a way that can be undone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from rapidfuzz import fuzz

from pagemill.core.blocks import FURNITURE, WHOLE_PAGE, Block
from pagemill.destination.amendments import Amendment
from pagemill.destination.sidecar_format import BlockEntry, PageEntry
from pagemill.kinds.ocr.page import Page
from pagemill.kinds.ocr.parsers.markdown import split_blocks

_LEAST_LIKENESS = 60
"""From 0 to 100: how alike two blocks' texts must be for the new one to take the old one's box."""


def edited(page: PageEntry, edit: Amendment | None) -> PageEntry:
    """The page with this edit in place of any earlier one. With None, it has no edit."""
    page = unedited(page)
    if edit is None or edit.text is None:
        return page
    # The page check judged the earlier text, so its findings go with that.
    new: dict[str, Any] = {"warnings": [], "confidence": None, "doubts": []}
    new["blocks"] = _blocks(edit.text, page["blocks"])
    replaced = {name: value for name, value in page.items() if name in new}
    record = {"at": edit.at, "replaced": replaced}
    return cast(
        PageEntry, {**page, **new, "text": edit.text, "unedited": page["text"], "edit": record}
    )


def unedited(page: PageEntry) -> PageEntry:
    """The page as it was read."""
    if "edit" not in page:
        return page
    added = ("edit", "unedited", "confidence", "doubts")
    kept = {name: value for name, value in page.items() if name not in added}
    return cast(PageEntry, {**kept, **page["edit"]["replaced"], "text": page["unedited"]})


def _blocks(text: str, old: Sequence[BlockEntry]) -> list[BlockEntry]:
    """Cut the text into blocks with the old ones' boxes, between the old running heads."""
    margins = [b for b in old if b["label"] in FURNITURE and not _has_line(text, b["text"])]
    body = [block for block in old if block not in margins]
    placed = [_placed(block, body) for block in split_blocks(text, WHOLE_PAGE, is_markdown=True)]
    above = [block for block in margins if block["box"][1] < 0.5]
    below = [block for block in margins if block not in above]
    return [*above, *Page(placed).content()["blocks"], *below]


def _has_line(text: str, line: str) -> bool:
    return line.strip() in map(str.strip, text.splitlines())


def _placed(block: Block, old: Sequence[BlockEntry]) -> Block:
    """Give a block the box of the old block that is most like it, or that it was cut from."""

    def likeness(other: BlockEntry) -> float:
        is_shorter = 20 < len(block.text) < len(other["text"])
        return (fuzz.partial_ratio if is_shorter else fuzz.ratio)(block.text, other["text"])

    best = max(old, key=likeness, default=None)
    if best is None or likeness(best) < _LEAST_LIKENESS:
        return block
    left, top, right, bottom = best["box"]
    return replace(block, box=(left, top, right, bottom))
