"""Tables in digital PDFs, and when the layout model is asked about them."""

import subprocess
import sys
from itertools import pairwise

import pymupdf
import pytest

from pagemill.documents.layer import layout_model
from pagemill.documents.layout.page import lay_out
from pagemill.documents.layout.pieces import PageWords, Text
from pagemill.documents.layout.proposals import Proposal
from pagemill.documents.worker import reading
from pagemill.kinds.ocr.markdown import to_markdown
from tests.support.documents import save
from tests.support.pages import SENTENCE, read_layer

STAFF = [
    ("Room", "Keeper", "Use"),
    ("Loft", "Ada", "Drying"),
    ("Cellar", "Bert", "Sorting"),
    ("Yard", "Cleo", "Washing"),
    ("Shed", "Dirk", "Packing"),
]
BLANKS = [
    ("Sample", "Colour after a day", "Smell"),
    *((n, "", "") for n in ("Rag", "Felt", "Hemp")),
]
STEPS = [("Steps of the work",), ("Sort the rags",), ("Beat the pulp",), ("Press the sheets",)]


def pipes(rows):
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def drawn(rows, style):
    """A page with a table between two paragraphs."""
    document = pymupdf.open()
    page = document.new_page(width=612, height=792)
    xs = [72 + 140 * column for column in range(len(rows[0]) + 1)]
    ys = [200 + 22 * row for row in range(len(rows) + 1)]
    page.insert_textbox((72, 110, 540, 190), SENTENCE * 3, fontsize=10)
    page.insert_textbox((72, ys[-1] + 24, 540, 700), SENTENCE * 3, fontsize=10)
    for number, (top, bottom) in enumerate(pairwise(ys)):
        if style == "white" or (style == "stripes" and number % 2 == 0):
            fill = (0.3, 0.5, 0.8) if style == "white" else (0.93, 0.93, 0.93)
            page.draw_rect((xs[0], top, xs[-1], bottom), color=None, fill=fill)
    colour = {"white": (1, 1, 1), "faint": (0.9, 0.9, 0.9)}.get(style, (0, 0, 0))
    floors = {"columns": [*ys[:2], ys[-1]], "stripes": [], "bare": []}.get(style, ys)
    for y in floors:
        page.draw_line((xs[0], y), (xs[-1], y), color=colour, width=0.7)
    for x in xs if style in ("grid", "white", "faint", "columns") else ():
        page.draw_line((x, ys[0]), (x, ys[-1]), color=colour, width=0.7)
    for row, y in zip(rows, ys, strict=False):
        for cell, x in zip(row, xs, strict=False):
            page.insert_text((x + 6, y + 15), cell, fontsize=10)
    return document


def tables(document, tmp_path):
    blocks = read_layer(save(document, tmp_path / "a.pdf")).blocks
    return [block.text for block in blocks if block.label == "table"]


@pytest.fixture
def asked(monkeypatch):
    """The pages that the layout model would be asked about. It proposes nothing."""
    layers = []
    monkeypatch.setattr(reading, "propose", lambda layer, signs: layers.append(layer) or [])
    return layers


@pytest.mark.parametrize(
    ("rows", "style"),
    [
        *((STAFF, style) for style in ("white", "faint", "stripes", "columns", "levels", "bare")),
        *((BLANKS, style) for style in ("grid", "levels")),
        *((STEPS, style) for style in ("grid", "white")),
    ],
)
@pytest.mark.parametrize("with_model", [False, True])
def test_a_table_is_found_however_it_is_ruled(tmp_path, request, rows, style, with_model):
    if not with_model:
        request.getfixturevalue("asked")
    assert tables(drawn(rows, style), tmp_path) == [pipes(rows)]


@pytest.mark.parametrize(("style", "calls"), [("grid", 0), ("columns", 1), ("bare", 1)])
def test_the_model_is_asked_only_where_rules_leave_a_question(tmp_path, asked, style, calls):
    tables(drawn(STAFF, style), tmp_path)
    assert len(asked) == calls


def test_contents_and_charts_are_no_tables(tmp_path, asked):
    document = pymupdf.open()
    page = document.new_page()
    titles = ["Preface", "The rag trade", "Water and wheels", "Drying lofts", "Index"]
    for number, title in enumerate(titles):
        page.insert_text((72, 120 + 18 * number), title)
        page.insert_text((450, 120 + 18 * number), str(3 + 11 * number))
    for step in range(6):
        page.draw_line((100, 600 - 40 * step), (500, 600 - 40 * step))
    for step, height in enumerate((60, 150, 110, 190)):
        page.draw_rect((130 + 90 * step, 600 - height, 170 + 90 * step, 600), fill=(0.2, 0.2, 0.6))
        page.insert_text((140 + 90 * step, 595 - height), str(height), fontsize=9)
    blocks = read_layer(save(document, tmp_path / "a.pdf")).blocks
    assert [block.label for block in blocks] == ["text", "figure"]
    assert blocks[0].text.splitlines()[:2] == ["Preface 3", "The rag trade 14"]
    assert not asked


def test_a_table_of_contents_keeps_every_entry_and_number(tmp_path, asked):
    document = pymupdf.open()
    page = document.new_page(width=612, height=792)
    parts = [(3, 9, 17, 23), (31, 41), (62, 64, 66), (73, 79, 91, 97), (101,)]
    entries, y = [], 380
    for numbers in parts:
        for number in numbers:
            title = f"What the miller of {'abcdefghijklmn'[len(entries)].upper()}ton did with rags"
            page.insert_text((200, y), title, fontsize=10)
            page.insert_text((500 - 5.56 * len(str(number)), y), str(number), fontsize=10)
            entries.append(f"{title} {number}")
            y += 16
        y += 36
    blocks = read_layer(save(document, tmp_path / "a.pdf")).blocks
    assert to_markdown(blocks).split() == " ".join(entries).split()
    assert not asked


def test_numbered_formulas_are_no_table_and_end_their_paragraphs(tmp_path, asked):
    document = pymupdf.open()
    page = document.new_page()
    page.insert_textbox((72, 110, 540, 190), SENTENCE * 3, fontsize=10)
    for number, formula in enumerate(["rent = rate × area ∝ days", "cost = rent + wages"], 1):
        page.insert_text((230, 170 + 16 * number), formula, fontsize=10, fontname="japan")
        page.insert_text((520, 170 + 16 * number), f"({number})", fontsize=10)
    page.insert_text((72, 218), "where the days are those of one year.", fontsize=10)
    blocks = read_layer(save(document, tmp_path / "a.pdf")).blocks
    assert [block.text[-3:] for block in blocks[1:]] == ["(1)", "(2)", "ar."]
    assert not asked


def test_a_table_in_a_picture_is_read_whole_and_without_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(layout_model, "_load", lambda: pytest.fail("the model was asked"))
    box = pymupdf.Rect(66, 194, 500, 316)
    document = pymupdf.open()
    page = document.new_page(width=612, height=792)
    page.insert_textbox((72, 100, 540, 190), SENTENCE * 4, fontsize=10)
    page.insert_image(box, pixmap=drawn(STAFF, "levels")[0].get_pixmap(dpi=200, clip=box))
    assert tables(document, tmp_path) == [pipes(STAFF)]


def test_names_that_are_painted_before_their_values_stay_with_them(tmp_path, asked):
    document = pymupdf.open()
    page = document.new_page()
    rows = [
        (name, str(7 + 3 * n), "mg/l") for n, name in enumerate(["Iron", "Lime", "Salt", "Tin"])
    ]
    for number, row in enumerate(rows):
        page.insert_text((72, 200 + 16 * number), row[0])
    for number, row in enumerate(rows):
        for column in (1, 2):
            page.insert_text((150 + 90 * column, 200 + 16 * number), row[column])
    assert tables(document, tmp_path) == [pipes(rows)]


@pytest.mark.parametrize("rotation", [90, 180])
def test_the_model_sees_a_turned_page_upright(tmp_path, monkeypatch, rotation):
    found, propose = [], reading.propose
    monkeypatch.setattr(reading, "propose", lambda *where: found.extend(propose(*where)) or found)
    document = drawn(STAFF, "levels")
    document[0].set_rotation(rotation)
    assert tables(document, tmp_path) == [pipes(STAFF)]
    (table,) = (region for region in found if region.label == "table")
    assert (table.x0, table.y0, table.y1) == pytest.approx((78, 207, 303), abs=6)


@pytest.mark.parametrize(
    ("floors", "walls", "rows", "disputed", "doubts"),
    [
        ([211, 223, 235], [150], 4, False, 0),
        ([211, 223], [150], 3, True, 0),
        ([211, 223], [], 3, True, 1),
    ],
)
def test_the_models_grid_settles_a_close_call_and_a_dispute_is_told(
    floors, walls, rows, disputed, doubts
):
    lines = [("Mill", "Maker"), ("Ely", "Adams"), ("Upper", "Bright"), ("Slaughter", "Fellowes")]
    words = [
        Text(x, 200 + 12 * row, x + 5 * len(text), 210 + 12 * row, text, 10, 2 * row + (x > 99))
        for row, line in enumerate(lines)
        for x, text in zip((72, 160), line, strict=True)
    ]
    words[-3].x1 = words[-1].x1
    proposal = Proposal(70, 198, 220, 248, "table", floors, walls)
    layout = lay_out(PageWords(612, 792, words, True), lambda signs: [proposal])
    assert len(to_markdown(layout.blocks).splitlines()) == rows + 1
    assert (layout.disputed_tables, len(layout.doubtful_tables)) == (disputed, doubts)


def test_the_model_starts_no_threads():
    program = """
import onnxruntime, psutil
from pagemill.documents.layer import layout_model
before = psutil.Process().num_threads()
layout_model._load()
print(psutil.Process().num_threads() - before)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "0"
