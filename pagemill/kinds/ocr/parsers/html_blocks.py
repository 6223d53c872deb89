"""Cutting a model's HTML into blocks.

A model leaves `<` unescaped in maths and code, so only the tags that it is told to use are markup.
"""

import html
import re

from pagemill.core.blocks import Block, Box
from pagemill.core.escaping import inert_latex, storable
from pagemill.kinds.ocr import inline
from pagemill.kinds.ocr.parsers.markdown import code_block
from pagemill.kinds.ocr.tables import TABLE_START, clean_table, table_end

_VALUE = r"""(?:"[^"]*"|'[^']*'|[^\s"'<>]+)"""
ATTRIBUTES = rf"(?:\s+(?:[\w-]+\s*=\s*{_VALUE}|checked|disabled|display))*\s*/?"
_ATTRIBUTE = re.compile(rf"\s([\w-]+)(?:\s*=\s*({_VALUE}))?")

_BREAKS = "p|div|hr|h[1-6]|ul|ol|li|pre|caption|thead|tbody|tr|td|th"
_STYLES = {"b": "b", "strong": "b", "i": "i", "em": "i", "del": "s"} | {
    name: name for name in ("u", "sup", "sub", "code")
}
_INLINE = "|".join([*_STYLES, "br|input|img|a|span|small|big|chem|math"])
_TAG = rf"<(?P<closing>/?)(?P<name>{_BREAKS}|{_INLINE}|table){ATTRIBUTES}>"
_MATHS = rf"(?P<maths><math{ATTRIBUTES}>)(?P<latex>(?:(?!</?math).)*)</math>"
_CODE = rf"<pre{ATTRIBUTES}>(?P<code>(?:(?!</?pre).)*)</pre>"
_TOKEN = re.compile(f"{_MATHS}|{_CODE}|{_TAG}", re.DOTALL)
_IN_TABLE = re.compile(f"{_MATHS}|{_TAG}", re.DOTALL)
_IN_CODE = re.compile(rf"</?(?:code|span){ATTRIBUTES}>")
_TABLE_TAGS = {"table", "caption", "thead", "tbody", "tr", "td", "th", "br"}

_BULLET = re.compile(r"\s*[-*+–•◦▪▫■□●○‣⁃·]\s+")
_NUMBER = re.compile(r"\s*([0-9]{1,9}[.)])\s+")
_OTHER_MARKER = re.compile(r"\s*\(?\w{1,4}[.)]\s|\s*\[\d+\]")
_EMPHASIS = re.compile(r"(?<![\w*])<([bi])>(?=[^\s*])((?:(?!</?\1>).)+)(?<=[^\s*])</\1>(?![\w*])")


def attributes(tag: str) -> dict[str, str]:
    found = _ATTRIBUTE.findall(tag)
    return {name: _decoded(value[1:-1] if value[:1] in "\"'" else value) for name, value in found}


def html_blocks(source: str, box: Box) -> list[Block]:
    """The blocks of one region of a page, which all get its box."""
    writer = _Writer(box)
    position = 0
    while token := _TOKEN.search(source, position):
        writer.add_words(source[position : token.start()])
        position = token.end()
        if TABLE_START.match(token[0]):
            position = table_end(source, token.start())
            table = _IN_TABLE.sub(_for_table, source[token.start() : position])
            writer.add_block(Block("table", box, clean_table(table)))
        elif token["code"] is not None:
            writer.add_block(code_block(_decoded(_IN_CODE.sub("", token["code"])), "", box))
        elif not token["maths"]:
            writer.add_tag(token)
        elif attributes(token["maths"]).get("display", "inline") != "inline":
            writer.add_block(Block("formula", box, _decoded(token["latex"]).strip()))
        elif maths := _in_dollars(token["latex"]):
            writer.pieces.append(inline.Markup(maths, maths))
    writer.add_words(source[position:])
    writer.end_paragraph()
    return writer.blocks


class _Writer:
    """Gathers words and inline markup until a tag ends the paragraph."""

    def __init__(self, box: Box) -> None:
        self.blocks: list[Block] = []
        self.pieces: list[str | inline.Markup] = []
        self._box = box
        self._level: int | None = None
        self._lists: list[int | None] = []
        """For each open list, the number of its latest item, or None if it has bullets."""
        self._starts_item = False

    def add_words(self, source: str) -> None:
        if words := re.sub(r"[ \t\n]+", " ", _decoded(source)):
            self.pieces.append(words)

    def add_block(self, block: Block) -> None:
        self.end_paragraph()
        if block.text.strip():
            self.blocks.append(block)

    def add_tag(self, tag: re.Match[str]) -> None:
        name, opens = tag["name"], not tag["closing"]
        if name in _STYLES:
            self.pieces.append(inline.Markup("", f"<{tag['closing']}{_STYLES[name]}>"))
        elif name == "br":
            self.pieces.append("\n")
        elif name == "input" and opens:
            self.pieces.append(_form_field(tag[0]))
        elif re.fullmatch(_BREAKS, name):
            self.end_paragraph()
            if name[-1].isdigit():
                self._level = int(name[-1]) if opens else None
            elif name in ("ul", "ol") and opens:
                self._lists.append(0 if name == "ol" else None)
            elif name in ("ul", "ol"):
                del self._lists[-1:]
            elif name == "li":
                self._starts_item = opens

    def end_paragraph(self) -> None:
        pieces, self.pieces = self.pieces, []
        if not inline.joined(pieces)[0]:
            return
        label, lead = "text", ""
        if self._level:
            label, lead = "title", "#" * self._level + " "
        elif self._starts_item:
            label, self._starts_item = "list_item", False
            lead = self._take_marker(pieces)
        text, markdown = inline.joined(pieces)
        if label == "list_item":
            text = lead.lstrip() + text
        for _ in range(2):
            markdown = _EMPHASIS.sub(_in_stars, markdown)
        markdown = markdown.replace("\n", " " if self._level else "\n" + " " * len(lead))
        has_markup = lead.startswith(" ") or not all(isinstance(piece, str) for piece in pieces)
        written = lead + markdown if has_markup else None
        self.blocks.append(Block(label, self._box, text, self._level, written))

    def _take_marker(self, pieces: list[str | inline.Markup]) -> str:
        """The item's indent and marker. The model mostly copies the page's marker into the text."""
        first = pieces[0] if isinstance(pieces[0], str) else ""
        marker = "-"
        if own := _NUMBER.match(first) or _BULLET.match(first):
            marker, pieces[0] = own[1] if own.lastindex else "-", first[own.end() :]
        elif self._lists and self._lists[-1] is not None and not _OTHER_MARKER.match(first):
            self._lists[-1] += 1
            marker = f"{self._lists[-1]}."
        has_parent = bool(self.blocks) and self.blocks[-1].label == "list_item"
        return "    " * (len(self._lists) - 1 if has_parent else 0) + marker + " "


def _in_stars(emphasis: re.Match[str]) -> str:
    stars = "**" if emphasis[1] == "b" else "*"
    return stars + emphasis[2] + stars


def _for_table(token: re.Match[str]) -> str:
    """What stands for a tag in a table, which may hold only structure, styling and text."""
    if token["maths"]:
        return html.escape(_in_dollars(token["latex"]))
    name = token["name"]
    if name in _STYLES:
        return f"<{token['closing']}{_STYLES[name]}>"
    if name == "input" and not token["closing"]:
        return html.escape(_form_field(token[0]))
    return token[0] if name in _TABLE_TAGS else " " if re.fullmatch(_BREAKS, name) else ""


def _form_field(tag: str) -> str:
    field = attributes(tag)
    if field.get("type") in ("checkbox", "radio"):
        return "☑" if "checked" in field else "☐"
    return field.get("value", "")


def _in_dollars(latex: str) -> str:
    inert = inert_latex(_decoded(latex))
    return inert and f"${inert}$"


def _decoded(source: str) -> str:
    """Unescape whole entities only, since `&notin` may be an ampersand and a word."""
    return storable(re.sub(r"&#?\w{1,32};", lambda entity: html.unescape(entity[0]), source))
