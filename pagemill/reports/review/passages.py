"""An item's text, cut into labelled passages with its corrections marked."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from rapidfuzz.distance import Levenshtein

from pagemill.core.blocks import WHOLE_PAGE
from pagemill.core.types import Json
from pagemill.destination.sidecar_format import BlockEntry
from pagemill.kinds.ocr.tables import TABLE_START, without_tags
from pagemill.reading import ResultItem

_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
_MOST_CHUNKS = 6
_MOST_CHARACTERS = 20_000

Piece = tuple[Literal["same", "removed", "added"], str]


@dataclass(frozen=True)
class MarkedPassage:
    label: str
    pieces: list[Piece]
    box: list[float] | None = None
    is_in_doubt: bool = False


def passages(item: ResultItem) -> list[MarkedPassage]:
    """Cut an item into a page's blocks, a text's chunks, or a record's fields and replies."""
    if item.is_page:
        places = [doubt["box"] for doubt in item.doubts if "box" in doubt]
        shown = [_block(block, places) for block in item.blocks]
        if dropped := item.details.get("dropped"):
            shown.append(MarkedPassage("dropped", [("removed", _cut(dropped))]))
        return shown
    if item.chunks:
        return list(_chunks(item))
    given = [(name, _as_text(value)) for name, value in (item.record or {}).items()]
    turns = [turn["output"] for turn in item.details.get("turns", ())] or [item.text]
    replies = [("reasoning", item.details.get("reasoning")), *(("reply", turn) for turn in turns)]
    return [MarkedPassage(label, [("same", _cut(text))]) for label, text in given + replies if text]


def differences(old: str, new: str) -> list[Piece]:
    """Compare by words. The pieces not added spell `old`, and those not removed spell `new`."""
    old_tokens, new_tokens = _TOKEN.findall(_cut(old)), _TOKEN.findall(_cut(new))
    pieces: list[Piece] = []
    old_end = new_end = 0
    for same in Levenshtein.opcodes(old_tokens, new_tokens).as_matching_blocks():
        pieces += [
            ("removed", "".join(old_tokens[old_end : same.a])),
            ("added", "".join(new_tokens[new_end : same.b])),
            ("same", "".join(old_tokens[same.a : same.a + same.size])),
        ]
        old_end, new_end = same.a + same.size, same.b + same.size
    return [piece for piece in pieces if piece[1]]


def _block(block: BlockEntry, places_in_doubt: list[list[float]]) -> MarkedPassage:
    text = block["text"]
    if block["label"] == "table" and TABLE_START.match(text):
        rows = (re.split("</t[dh]>(?=.)", row) for row in text.split("</tr>"))
        text = "\n".join(" │ ".join(without_tags(cell).strip() for cell in row) for row in rows)
    pieces = differences(block.get("uncorrected", text), text)
    box = block["box"]
    is_in_doubt = tuple(box) != WHOLE_PAGE and any(_overlap(box, p) for p in places_in_doubt)
    return MarkedPassage(block["label"], pieces, box, is_in_doubt)


def _overlap(one: list[float], other: list[float]) -> bool:
    """Whether two boxes share half of the smaller one's width, and of its height."""
    return all(
        min(one[end], other[end]) - max(one[start], other[start])
        > min(one[end] - one[start], other[end] - other[start]) / 2
        for start, end in ((0, 2), (1, 3))
    )


def _chunks(item: ResultItem) -> Iterator[MarkedPassage]:
    """Yield a few chunks of a corrected text, preferring those that failed or were rejected."""
    urgency = {"failed": 0, "rejected": 1, "corrected": 2}
    chunks = item.chunks
    places = sorted(range(len(chunks)), key=lambda i: urgency.get(chunks[i]["decision"], 3))
    for place in sorted(places[:_MOST_CHUNKS]):
        chunk = chunks[place]
        new = item.text[chunk["corrected_start"] : chunk["corrected_end"]]
        old = new if item.original is None else item.original[chunk["start"] : chunk["end"]]
        yield MarkedPassage(
            f"chunk {place + 1} of {len(chunks)}: {_verdict(chunk)}", differences(old, new)
        )


def _verdict(chunk: Json) -> str:
    is_usual = chunk.get("reason") in (None, "edits-accepted", "no-edits")
    return str(chunk["decision"]) if is_usual else f"{chunk['decision']} ({chunk['reason']})"


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]} [… cut here]"
