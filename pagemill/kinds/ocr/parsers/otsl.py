"""OTSL, the table markup in DocTags, as HTML."""

import html
import re
from dataclasses import dataclass

CELL_TOKEN = re.compile(r"<([feulx]cel|[cr]hed|srow|nl)>")


@dataclass
class _Cell:
    tag: str
    text: str
    row: int
    column: int
    rows: int = 1
    columns: int = 1

    def html(self) -> str:
        spans = (("rowspan", self.rows), ("colspan", self.columns))
        attributes = "".join(f' {name}="{span}"' for name, span in spans if span > 1)
        return f"<{self.tag}{attributes}>{html.escape(self.text, quote=False)}</{self.tag}>"


def otsl_to_html(otsl: str) -> str:
    rows: list[list[_Cell]] = []
    above: list[_Cell] = []
    for tokens in _rows(otsl):
        cells: list[_Cell] = []
        grid: list[_Cell] = []
        for column, (token, text) in enumerate(tokens):
            if owner := _owner(token, grid, above):
                owner.rows = len(rows) - owner.row + 1
                owner.columns = max(owner.columns, column - owner.column + 1)
                owner.text = f"{owner.text} {text}".strip()
            else:
                owner = _Cell("th" if token.endswith("hed") else "td", text, len(rows), column)
                cells.append(owner)
            grid.append(owner)
        rows.append(cells)
        above = grid
    body = "".join(f"<tr>{''.join(cell.html() for cell in row)}</tr>" for row in rows)
    return f"<table>{body}</table>"


def _owner(token: str, left: list[_Cell], above: list[_Cell]) -> _Cell | None:
    """The cell that a joining token extends."""
    if token in ("ucel", "xcel") and len(left) < len(above):
        return above[len(left)]
    return left[-1] if token in ("lcel", "xcel") and left else None


def _rows(otsl: str) -> list[list[tuple[str, str]]]:
    first, *parts = CELL_TOKEN.split(otsl)
    rows: list[list[tuple[str, str]]] = []
    for token, raw in [("nl", first), *zip(parts[0::2], parts[1::2], strict=True)]:
        text = " ".join(raw.split())
        if token == "nl":
            rows.append([("fcel", text)] if text else [])
        else:
            rows[-1].append((token, text))
    return [row for row in rows if row]
