"""A page's blocks as Markdown. Nothing in a block can become a script or a remote image."""

import re
import textwrap
from collections.abc import Mapping, Sequence

from pagemill.core import markup
from pagemill.core.blocks import FURNITURE, Block
from pagemill.core.escaping import disarm, escape, inert_latex, storable
from pagemill.kinds.ocr.tables import TABLE_START, clean_table

_FORMULA = re.compile(r"\$\$([^$]*)\$\$|\$([^$]*)\$|\\\[((?:(?!\\\]).)*)\\\]", re.DOTALL)
_FENCE_LANGUAGE = re.compile(r"```([\w+#-]+)\n")
_PIPE_RULE = re.compile(r"^[ |:]*-[ |:-]*$", re.MULTILINE)


def to_markdown(
    blocks: Sequence[Block], images: Mapping[int, str] | None = None, running_heads: bool = False
) -> str:
    """Join blocks, with their furniture only if `running_heads`. `images` has URLs by index."""
    parts: list[str] = []
    previous = None
    indents: list[int] = []
    for place, block in enumerate(blocks):
        if images and place in images:
            parts += ["\n\n", f"![Figure]({images[place]})"]
            previous = None
        if (running_heads or block.label not in FURNITURE) and (markdown := _block_markdown(block)):
            in_list = block.label == previous == "list_item"
            indents = indents[: (block.level or 1) - 1] if in_list else []
            # A nested list can begin on the next line only if it counts from 1.
            tight = in_list and not (indents and _opens_late(markdown, parts[-1], sum(indents)))
            parts += ["\n" if tight else "\n\n", textwrap.indent(markdown, " " * sum(indents))]
            indents.append(markdown.find(" ") + 1)
            previous = block.label
    return "".join(parts[1:])


def _opens_late(item: str, above: str, indent: int) -> bool:
    return item[0].isdigit() and item[:2] not in ("1.", "1)") and not above.startswith(" " * indent)


def _block_markdown(block: Block) -> str:
    text = storable(block.text).strip()
    if block.label == "code" and text:
        return _code(block)
    if block.label == "table" and TABLE_START.match(text):
        return clean_table(text)
    if block.markdown is not None:
        return disarm(block.markdown).strip("\n").rstrip()
    if not text:
        return ""
    match block.label:
        case "title":
            return markup.title(text, block.level)
        case "list_item":
            return markup.list_item(text)
        case "formula":
            return _formula(text)
        case "table" if "|" in text and _PIPE_RULE.search(text):
            return disarm(text)
    return escape(text)


def _formula(text: str) -> str:
    delimited = _FORMULA.fullmatch(text)
    latex = "".join(delimited.groups("")) if delimited else text
    return f"$${inert_latex(latex)}$$" if latex.strip() else escape(text)


def _code(block: Block) -> str:
    code = storable(block.text).strip("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    language = _FENCE_LANGUAGE.match(block.markdown or "")
    return f"{fence}{language[1] if language else ''}\n{code}\n{fence}"
