"""Cutting a model's Markdown, or plain text with tables and LaTeX in it, into blocks."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pagemill.core.blocks import WHOLE_PAGE, Block, Box
from pagemill.kinds.ocr import inline
from pagemill.kinds.ocr.parsers.base import Parsed, enclosing_box, without_control_tokens
from pagemill.kinds.ocr.tables import TABLE_START, clean_table, table_end

_FLAGS = re.VERBOSE | re.MULTILINE | re.DOTALL
_IN_ANY_TEXT = rf"""
    (?P<table>(?i:{TABLE_START.pattern}))
    | ^[ ]*(?:\$\$(?P<dollars>[^$]{{1,8000}})\$\$
            | \\\[(?P<brackets>(?:(?!\\[][]).){{1,8000}})\\\])[ ]*$
    | ^[ ]{{0,3}}(?P<fence>`{{3,}}+|~{{3,}}+)(?P<language>[\w+\#-]*)[ ]*\n
      (?P<code>.*?)(?:^[ ]*(?P=fence)[`~]*[ ]*$|\Z)
"""
_IN_MARKDOWN = r"""
    | !\[(?P<alt>[^][]{0,2000})\]\([^()\s]*\) | (?P<img><img\s[^<>]*>)
    | <(?P<margin>header|footer|page_number)>(?P<aside>[^<]{0,2000})</(?P=margin)>
"""
_TEXT_PART = re.compile(_IN_ANY_TEXT, _FLAGS)
_MARKDOWN_PART = re.compile(_IN_ANY_TEXT + _IN_MARKDOWN, _FLAGS)
_PLACED = re.compile(r"images/bbox_(\d{1,4})_(\d{1,4})_(\d{1,4})_(\d{1,4})\.")
"""OvisOCR names a picture after its box."""
_ALT = re.compile(r'\balt="([^"]*)"')

_HEADING = re.compile(r" {0,3}(#{1,6}) +(\S.*)")
_ITEM = re.compile(r" *(?:[-*+•]|[0-9]{1,3}[.)]) +(?=\S)")
_RULE = re.compile(r" *(?:[-*_] *){3,}")
_PIPE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ |:-]+")
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_WRAPPED = re.compile(r"\s*(`{3,})(?:markdown|md)\n(.*)\n\1\s*", re.DOTALL)
_PAGE_NUMBER = re.compile(r"(?:[-–] ?)?[0-9]{1,3}(?: ?[-–])?")


def parse_markdown(reply: str) -> Parsed:
    """A whole page as Markdown, with no boxes."""
    text = _THINKING.sub("", without_control_tokens(reply))
    wrapped = _WRAPPED.fullmatch(text)
    blocks = split_blocks(wrapped[2] if wrapped else text, WHOLE_PAGE, is_markdown=True)
    for end in (0, -1) if len(blocks) > 2 else ():
        if blocks[end].label == "text" and _PAGE_NUMBER.fullmatch(blocks[end].text):
            blocks[end] = replace(blocks[end], label="page_number")
    return Parsed(blocks)


def split_blocks(text: str, box: Box, *, is_markdown: bool) -> list[Block]:
    """The blocks of one region of a page, which all get its box."""
    pattern = _MARKDOWN_PART if is_markdown else _TEXT_PART
    blocks: list[Block] = []
    position = 0
    while part := pattern.search(text, position):
        blocks += _prose(text[position : part.start()], box, is_markdown)
        position = table_end(text, part.start()) if part["table"] else part.end()
        blocks.append(_part(part, text[part.start() : position], box))
    blocks += _prose(text[position:], box, is_markdown)
    return [block for block in blocks if block.text.strip() or block.label == "figure"]


def _part(part: re.Match[str], source: str, box: Box) -> Block:
    if part["table"]:
        return Block("table", box, clean_table(source))
    if latex := part["dollars"] or part["brackets"]:
        return Block("formula", box, latex.strip())
    if part["fence"]:
        return code_block(part["code"], part["language"], box)
    if part["margin"]:
        return Block(part["margin"], box, part["aside"].strip())
    if placed := _PLACED.search(source):
        box = enclosing_box([int(edge) for edge in placed.groups()], 1000)
    description = part["alt"] or " ".join(_ALT.findall(part["img"] or ""))
    return Block("figure", box, description.strip())


def code_block(code: str, language: str, box: Box) -> Block:
    code = code.strip("\n")
    return Block("code", box, code, markdown=f"```{language}\n{code}\n```" if language else None)


def _prose(text: str, box: Box, is_markdown: bool) -> Iterator[Block]:
    for lines in _paragraphs(text.split("\n"), is_markdown):
        paragraph = "\n".join(lines)
        if len(lines) > 1 and _PIPE_RULE.fullmatch(lines[1]):
            yield Block("table", box, inline.tidy(paragraph))
        elif not is_markdown:
            yield _from_text(paragraph.strip(), box)
        elif not _RULE.fullmatch(paragraph):
            yield _from_markdown(paragraph, box)


def _paragraphs(lines: list[str], is_markdown: bool) -> Iterator[list[str]]:
    """Lines in groups. A heading, a list's item and a pipe table each start a new one."""
    group: list[str] = []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        heading = is_markdown and _HEADING.match(line)
        in_table = len(group) > 1 and _PIPE_RULE.fullmatch(group[1])
        if in_table:
            breaks = "|" not in line
        else:
            breaks = bool(heading or _ITEM.match(line) or _PIPE_RULE.fullmatch(following))
        if group and (breaks or not line.strip()):
            yield group
            group = []
        if heading:
            yield [line]
        elif line.strip():
            group.append(line)
    if group:
        yield group


def _from_text(text: str, box: Box) -> Block:
    markdown = inline.with_maths(text)
    if item := _ITEM.match(text):
        if markdown:
            markdown = f"{_marker(item[0])} {inline.with_maths(text[item.end() :])}"
        return Block("list_item", box, text, markdown=markdown)
    return Block("text", box, text, markdown=markdown)


def _from_markdown(source: str, box: Box) -> Block:
    label, level, lead, body = "text", None, "", source
    if heading := _HEADING.match(source):
        label, level, lead, body = "title", len(heading[1]), f"{heading[1]} ", heading[2]
    elif item := _ITEM.match(source):
        label, lead, body = "list_item", f"{_marker(item[0])} ", source[item.end() :]
    body = inline.tidy(body)
    text = inline.plain(body)
    has_markup = text != body or "$" in body or lead.startswith(" ")
    if label == "list_item":
        text = lead.lstrip() + text
    return Block(label, box, text, level, lead + body if has_markup else None)


def _marker(found: str) -> str:
    return re.sub("[*+•]", "-", found.rstrip())
