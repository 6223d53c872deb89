"""DocTags, the markup that granite-docling writes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pagemill.core.blocks import Block, Box
from pagemill.core.escaping import escape, inert_latex
from pagemill.kinds.ocr.parsers.base import Parsed, enclosing_box, our_label, without_control_tokens
from pagemill.kinds.ocr.parsers.markdown import code_block
from pagemill.kinds.ocr.parsers.otsl import CELL_TOKEN, otsl_to_html

_GRID = 500
_GROUPS = "doctag|ordered_list|unordered_list|form|key_value_region|inline"
_HOLDERS = "picture|chart|otsl|table|document_index|code|list_item"
_LEAVES = (
    r"title|section_header(?:_level_\d)?|text|paragraph|handwritten_text|caption|footnote|formula"
    r"|page_header|page_footer|reference|smiles|checkbox_(?:un)?selected|(?:key|value)_\d{1,4}"
)
_TOKEN = re.compile(
    rf"<loc_(?P<loc>[0-9]{{1,6}})>|<(?P<closing>/)?(?P<name>{_GROUPS}|{_HOLDERS}|{_LEAVES})>"
)
_NOISE = re.compile(r"<(?:page_break|link_\d+)>")
_PICTURE_CLASS = re.compile(r"<[a-z_]{3,40}>")
_LANGUAGE = re.compile(r"<_([\w+#]{1,30})_>")
_CHECKBOXES = {"checkbox_selected": "☑ ", "checkbox_unselected": "☐ "}
_DEEPEST = 12


@dataclass
class _Element:
    name: str
    locations: list[int] = field(default_factory=list)
    content: "list[str | _Element]" = field(default_factory=list)

    @property
    def box(self) -> Box:
        return enclosing_box(self.locations[:4], _GRID)


def parse_doctags(reply: str) -> Parsed:
    text = _NOISE.sub(" ", without_control_tokens(reply))
    understood = bool(_TOKEN.search(text)) or not text.strip()
    return Parsed(list(_blocks(_tree(text))), understood)


def _tree(text: str) -> _Element:
    """Parse the tags into a tree, whether or not the model closed them."""
    stack = [_Element("page")]
    position = 0
    for token in _TOKEN.finditer(text):
        stack[-1].content.append(text[position : token.start()])
        position = token.end()
        names = [element.name for element in stack]
        if token["loc"]:
            _locate(stack, int(token["loc"]))
        elif not token["closing"]:
            _open(stack, token["name"])
        elif token["name"] in names:
            del stack[len(names) - 1 - names[::-1].index(token["name"]) :]
    stack[-1].content.append(text[position:])
    return stack[0]


def _open(stack: list[_Element], name: str) -> None:
    current = stack[-1].name
    if re.fullmatch(_LEAVES, current) or current == name == "list_item" or len(stack) > _DEEPEST:
        stack.pop()
    element = _Element(name)
    stack[-1].content.append(element)
    stack.append(element)


def _locate(stack: list[_Element], location: int) -> None:
    """Add a location. One outside any element, or after a full box, starts a new paragraph."""
    current = stack[-1]
    is_full = len(current.locations) == 4 and current.name == "text"
    if current.name in ("page", "doctag") or is_full:
        _open(stack, "text")
    stack[-1].locations.append(location)


def _blocks(element: _Element) -> Iterator[Block]:
    if element.name == "inline":
        yield from _inline(element)
        return
    if element.name in ("picture", "chart"):
        yield Block("figure", element.box, "")
    number = 0
    for part in _merged(element):
        if isinstance(part, str):
            yield from _text_block(element, part)
        elif element.name == "ordered_list" and part.name == "list_item":
            number += 1
            yield from _numbered(part, number)
        else:
            yield from _blocks(part)


def _merged(element: _Element) -> Iterator[str | _Element]:
    """The content, with the text between two children in one piece."""
    pending: list[str] = []
    for part in element.content:
        if isinstance(part, str):
            pending.append(part)
        else:
            yield from ("".join(pending), part)
            pending = []
    yield "".join(pending)


def _text_block(element: _Element, text: str) -> Iterator[Block]:
    name, box = element.name, element.box
    if name in ("picture", "chart"):
        text = _PICTURE_CLASS.sub(lambda tag: tag[0] if CELL_TOKEN.match(tag[0]) else "", text)
    language = _LANGUAGE.search(text)
    text = _LANGUAGE.sub("", text)
    if not text.strip():
        return
    if CELL_TOKEN.search(text):
        yield Block("table", box, otsl_to_html(text))
    elif name == "code":
        known = language[1].lower() if language and language[1] != "unknown" else ""
        yield code_block(text, known, box)
    elif name == "title" or name.startswith("section_header"):
        level = int(name[-1]) + 1 if name[-1].isdigit() else 1 if name == "title" else 2
        yield Block("title", box, text.strip(), level)
    else:
        is_own = name in ("caption", "footnote", "formula", "list_item") or name.startswith("page_")
        label = our_label(name) if is_own else "text"
        yield Block(label, box, _CHECKBOXES.get(name, "") + text.strip())


def _numbered(item: _Element, number: int) -> Iterator[Block]:
    for place, block in enumerate(_blocks(item)):
        has_marker = re.match(r"\(?\w{1,3}[.)] ", block.text)
        if place == 0 and block.label == "list_item" and not has_marker:
            block = Block("list_item", block.box, f"{number}. {block.text}")
        yield block


def _inline(element: _Element) -> Iterator[Block]:
    """One paragraph, from runs of text, maths and code."""
    runs = list(_blocks(_Element("form", element.locations, element.content)))
    if not runs or any(run.label in ("table", "figure") for run in runs):
        yield from runs
        return
    words = [f"${inert_latex(r.text)}$" if r.label == "formula" else r.text for r in runs]
    marked = [w if r.label == "formula" else escape(w) for r, w in zip(runs, words, strict=True)]
    corners = [corner for run in runs for corner in run.box]
    box = element.box if element.locations else enclosing_box(corners, 1)
    yield Block("text", box, " ".join(words), markdown=" ".join(marked))
