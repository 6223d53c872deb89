"""What every parser gives, and the steps that they share."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pagemill.core.blocks import WHOLE_PAGE, Block, Box
from pagemill.core.escaping import storable

_CONTROL_TOKEN = re.compile(
    r"<｜[\w▁]{1,40}｜>|<\|(?!/?(?:ref|det)\|)/?\w{1,40}\|>|<end_of_(?:utterance|turn)>"
)
_LABELS = {
    "title": "sub_title subtitle heading section_header doc_title paragraph_title",
    "text": "paragraph ref_text reference aside_text abstract handwritten_text list",
    "formula": "equation display_formula interline_equation",
    "figure": "image picture chart",
    "caption": "image_caption figure_caption table_caption chart_caption code_caption figure_title",
    "footnote": "image_footnote table_footnote chart_footnote page_footnote",
    "header": "page_header",
    "footer": "page_footer",
}
_OUR_LABEL = {theirs: ours for ours, names in _LABELS.items() for theirs in names.split()}


@dataclass(frozen=True)
class Parsed:
    """A reply's blocks, and what else the reply says about the page."""

    blocks: list[Block]
    understood: bool = True
    """False if the reply is not in the format that the profile expects."""
    turn: int | None = None
    """If the model says that the page is not upright: the clockwise degrees that it asks for."""
    says_blank: bool = False
    """The model states that the page is blank, which is more than an empty reply does."""


Parser = Callable[[str], Parsed]


def without_control_tokens(reply: str) -> str:
    return _CONTROL_TOKEN.sub("", storable(reply))


def our_label(label: str) -> str:
    name = re.sub(r"\W+", "_", label.lower()).strip("_")
    return _OUR_LABEL.get(name, name or "text")


def enclosing_box(numbers: Sequence[float], scale: int) -> Box:
    """The box around one or more of a model's boxes, whose edges run from 0 to `scale`."""
    if not numbers or len(numbers) % 4:
        return WHOLE_PAGE
    fractions = [min(1.0, max(0.0, number / scale)) for number in numbers]
    across, down = fractions[0::2], fractions[1::2]
    return min(across), min(down), max(across), max(down)
