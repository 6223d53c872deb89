"""A table's cells, and their markup."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pagemill.documents.layout import inline
from pagemill.documents.layout.pieces import Text
from pagemill.documents.layout.rows import joined, rows
from pagemill.documents.layout.wrapping import Unwrapper


@dataclass(eq=False)
class Cell:
    row: int
    column: int
    rows: int = 1
    columns: int = 1
    phrases: list[Text] = field(default_factory=list)

    @property
    def lines(self) -> list[Text]:
        return [joined(row) for row in rows(self.phrases)]


class Grid:
    """Cells that do not overlap. Rows and columns in which no text begins are dropped."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        filled = [cell for cell in cells if cell.phrases]
        kept_rows = sorted({cell.row for cell in filled})
        kept_columns = sorted({cell.column for cell in filled})
        self.rows, self.columns = len(kept_rows), len(kept_columns)
        self.cells = [
            Cell(
                kept_rows.index(cell.row),
                kept_columns.index(cell.column),
                sum(cell.row <= row < cell.row + cell.rows for row in kept_rows),
                sum(cell.column <= column < cell.column + cell.columns for column in kept_columns),
                cell.phrases,
            )
            for cell in filled
        ]

    @property
    def spanning(self) -> int:
        return sum(cell.rows * cell.columns > 1 for cell in self.cells)

    @property
    def fill(self) -> float:
        filled = sum(cell.rows * cell.columns for cell in self.cells)
        return filled / max(1, self.rows * self.columns)

    @property
    def is_table(self) -> bool:
        rows = [cell.row for cell in self.cells]
        return sum(rows.count(row) > 1 for row in range(self.rows)) >= 2

    def markup(self, unwrapper: Unwrapper, backwards: bool) -> str:
        """A pipe table, or HTML where cells span."""
        places: list[list[Cell | None]] = [
            [Cell(row, column) for column in range(self.columns)] for row in range(self.rows)
        ]
        for cell in self.cells:
            for row in range(cell.row, cell.row + cell.rows):
                places[row][cell.column : cell.column + cell.columns] = [None] * cell.columns
        for cell in self.cells:
            places[cell.row][cell.column] = cell
        table = [[cell for cell in row if cell][:: -1 if backwards else 1] for row in places]
        return (_html if self.spanning else _pipes)(table, unwrapper)


def _pipes(table: list[list[Cell]], unwrapper: Unwrapper) -> str:
    lines = [
        [_text(cell, unwrapper, False, not number).replace("|", r"\|") for cell in row]
        for number, row in enumerate(table)
    ]
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _html(table: list[list[Cell]], unwrapper: Unwrapper) -> str:
    # A heading that spans columns has more headings under it.
    heads = 1 + (len(table) > 2 and any(cell.columns > 1 for cell in table[0]))
    parts = []
    for number, row in enumerate(table):
        tag = "th" if number < heads else "td"
        parts.append("<tr>")
        for cell in row:
            spans = {"colspan": cell.columns, "rowspan": cell.rows}
            attributes = "".join(f' {name}="{span}"' for name, span in spans.items() if span > 1)
            text = _text(cell, unwrapper, True, number < heads)
            parts.append(f"<{tag}{attributes}>{text}</{tag}>")
        parts.append("</tr>")
    return f"<table>{''.join(parts)}</table>"


def _text(cell: Cell, unwrapper: Unwrapper, as_html: bool, is_head: bool) -> str:
    lines = cell.lines
    text = unwrapper.join_all(line.text for line in lines)
    return inline.cell(text, lines, as_html=as_html, is_head=is_head)
