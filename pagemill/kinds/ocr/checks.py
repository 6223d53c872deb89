"""Checks a model's reading of a page for loops, cut-offs, and skipped or invented text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from pagemill.core.blocks import WHOLE_PAGE, Block
from pagemill.core.errors import ReplyError
from pagemill.core.messages import Reply
from pagemill.kinds.ocr.parsers import Parsed, Size, parse
from pagemill.kinds.ocr.tables import without_tags
from pagemill.kinds.repetition import has_loop

_PIECE = 4
_WORD = re.compile(rf"[^\W_]{{{_PIECE},}}")
_LATEX_COMMAND = re.compile(r"\\(?:(?:begin|end)\{\w+\*?\}|[A-Za-z]+)")
_ENOUGH_TO_JUDGE = 100
"""The fewest pieces of words that a layer needs for the check: about three lines."""
_LEAST_KEPT = 0.7
_MOST_ADDED = 0.5
_UNPLACED_FIGURE = 0.4
"""The share of the page that a figure is taken to cover, where the model gives no boxes."""


def accept(
    reply: Reply, reply_format: str, *, may_repeat: bool, image: Size | None = None
) -> Parsed:
    """Parse a reply that ended well, and raise `ReplyError` for any other."""
    if not may_repeat and has_loop(reply.text):
        raise ReplyError("loop", "The model repeated itself. Try a second model.")
    if reply.finish_reason == "length":
        raise ReplyError(
            "cut-off",
            "The reply reached its token limit. Raise --max-tokens or the engine's context length.",
        )
    parsed = parse(reply_format, reply.text, image)
    if not parsed.understood:
        raise ReplyError(
            "unparseable",
            f"The reply is not in the {reply_format} format. Check that --model-profile suits "
            "the model, and that the server keeps special tokens.",
        )
    return parsed


def check_not_empty(blocks: Sequence[Block]) -> None:
    if not any(block.label == "figure" or _words(block).strip() for block in blocks):
        raise ReplyError(
            "empty-reply", "The model found nothing on a page with ink on it. Try a second model."
        )


def check_against_layer(blocks: Sequence[Block], layer: str, *, layer_is_whole: bool) -> None:
    """Raise if the reply skips or adds much, by comparing four-letter pieces of words.

    Unless `layer_is_whole`, the page may show text that its layer lacks, as in a picture.
    """
    expected = _pieces(layer)
    if expected.total() < _ENOUGH_TO_JUDGE:
        return
    read = _pieces(" ".join(_words(block) for block in blocks if block.label != "figure"))
    described = _pieces(" ".join(block.text for block in blocks if block.label == "figure"))
    kept = (expected & (read + described)).total() / expected.total()
    # A chart's labels are in the layer, and a model rightly leaves them in the figure.
    if kept < _LEAST_KEPT * (1 - _figure_share(blocks)):
        raise ReplyError(
            "skipped-text",
            f"The reply has only {kept:.0%} of the page's embedded text. "
            "Use --text-layer always, or try a second model.",
        )
    added = (read - expected).total() / max(read.total(), 1)
    if layer_is_whole and added > _MOST_ADDED:
        raise ReplyError(
            "invented-text",
            f"{added:.0%} of the reply is not in the page's embedded text. If that text is "
            "incomplete use --text-layer never; otherwise try a second model.",
        )


def _words(block: Block) -> str:
    return without_tags(block.text) if block.label == "table" else block.text


def _pieces(text: str) -> Counter[str]:
    folded = unicodedata.normalize("NFKC", _LATEX_COMMAND.sub(" ", text)).casefold()
    return Counter(
        word[start : start + _PIECE]
        for word in _WORD.findall(folded)
        for start in range(len(word) - _PIECE + 1)
    )


def _figure_share(blocks: Sequence[Block]) -> float:
    boxes = {block.box for block in blocks if block.label == "figure"}
    areas = (
        _UNPLACED_FIGURE if box == WHOLE_PAGE else (box[2] - box[0]) * (box[3] - box[1])
        for box in boxes
    )
    return min(1.0, sum(areas))
