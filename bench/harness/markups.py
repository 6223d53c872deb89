"""Writes blocks as each family of models would, so that replies pass through the real parsers."""

import html
import json
import re

from pagemill.kinds.ocr.parsers import parse

FRONT_MATTER = "---\nis_rotation_valid: True\nrotation_correction: 0\nis_diagram: False\n---\n"
DESCRIPTION = "A chart that compares several values over the years, with a legend beneath it"


def _edges(block, scale=999):
    return [round(edge * scale) for edge in block.box]


def _html_table(block):
    if block.text.lstrip().startswith("<"):
        return block.text
    rows = [line.strip("| ").split("|") for line in block.text.splitlines() if line.strip("|-: ")]
    cells = ("".join(f"<td>{html.escape(cell.strip())}</td>" for cell in row) for row in rows)
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in cells) + "</table>"


def _otsl(block):
    text = re.sub(r"<t[dh][^>]*>", "\0", _html_table(block)).replace("</tr>", "\1")
    text = html.unescape(re.sub(r"<[^>]*>", "", text))
    return text.replace("\0", "<fcel>").replace("\1", "<nl>")


def _body(block, table=_html_table, figure=""):
    if block.label == "figure":
        return figure
    if block.label == "table":
        return table(block)
    return f"$${block.text}$$" if block.label == "formula" else block.text


def _markdown(blocks, **forms):
    return "\n\n".join("## " * (b.label == "title") + _body(b, **forms) for b in blocks)


def _regions(blocks, template):
    return "\n".join(
        template.format(label=b.label, box=", ".join(map(str, _edges(b))), body=_body(b))
        for b in blocks
    )


def _doctag(block):
    name = {"figure": "picture", "table": "otsl", "formula": "formula"}.get(block.label, "text")
    place = "".join(f"<loc_{edge}>" for edge in _edges(block, 500))
    return f"<{name}>{place}{_body(block, _otsl).strip('$')}</{name}>"


def _json(blocks):
    return json.dumps([{"bbox": _edges(b), "category": b.label, "text": _body(b)} for b in blocks])


def _div(block):
    body = _body(block, figure=f'<img alt="{DESCRIPTION}">')
    if block.label == "formula":
        body = f'<math display="block">{html.escape(block.text)}</math>'
    elif block.label not in ("table", "figure"):
        body = f"<p>{html.escape(body)}</p>"
    box = " ".join(map(str, _edges(block)))
    return f'<div data-bbox="{box}" data-label="{block.label}">{body}</div>'


WRITERS = {
    "markdown": _markdown,
    "front-matter": lambda b: FRONT_MATTER + _markdown(b, figure=f"![{DESCRIPTION}](page.png)"),
    "paddle": lambda blocks: _markdown(blocks, table=_otsl),
    "doctags": lambda blocks: f"<doctag>{''.join(map(_doctag, blocks))}</doctag>",
    "det": lambda blocks: _regions(blocks, "<|det|>{label} [{box}]<|/det|>{body}"),
    "block": lambda blocks: _regions(blocks, "<BLOCK>{label}[{box}]<FORK>{body}"),
    "lighton": lambda blocks: _regions(blocks, "![{label}]({box})\n{body}"),
    "dots": _json,
    "ovis": _json,
    "chandra": lambda blocks: "".join(map(_div, blocks)),
}


def through_markup(reply_format, blocks):
    """The blocks as pagemill gets them from a model that writes this format."""
    return parse(reply_format, WRITERS[reply_format](blocks)).blocks
