"""Whole pages to blocks, from text layers and from scans."""

import json
from pathlib import Path

import pymupdf
import pytest
from PIL import Image

from bench.documents import faults, new_pool, read_page
from pagemill.core.errors import InputError
from tests.support.documents import encoded, html_page, photograph, save
from tests.support.pages import SENTENCE, labelled, read_builtin, read_layer, text_of
from tests.support.shared import DATA, needs_shared_data

SAMPLES = Path(__file__).resolve().parents[2] / "samples"
ROWS = [
    ("Item", "Kind", "Price"),
    ("Rags", "Sorted linen", "4.50"),
    ("Alum", "", "11.00"),
    ("Felt", "Wool", "0.75"),
]
TABLE = (
    "<table>"
    + "".join("<tr><td>" + "</td><td>".join(row) + "</td></tr>" for row in ROWS)
    + "</table>"
)
PIPES = """| Item | Kind | Price |
| --- | --- | --- |
| Rags | Sorted linen | 4.50 |
| Alum |  | 11.00 |
| Felt | Wool | 0.75 |"""
PADDED = "td { padding: 3pt 12pt; } table { border-collapse: collapse; }"
RULED = PADDED + "td { border: 0.5pt solid black; }"


def from_layer(document, tmp_path, page=0):
    return read_layer(save(document, tmp_path / "a.pdf"), page)


def from_scan(document, tmp_path, page=0):
    """A little askew, as scans are."""
    image = photograph(document[page], 150).rotate(1.2, Image.Resampling.BICUBIC, fillcolor=255)
    image.save(tmp_path / "a.png")
    return read_builtin(tmp_path / "a.png")


both_ways = pytest.mark.parametrize("read", [from_layer, from_scan])


@both_ways
def test_columns_are_read_in_turn_under_their_title(tmp_path, read):
    document = pymupdf.open()
    page = document.new_page(width=612, height=400)
    # Painted in the wrong order.
    page.insert_textbox((312, 110, 540, 300), "Second. " + SENTENCE * 3, fontsize=10)
    page.insert_textbox((72, 110, 300, 300), "First. " + SENTENCE * 3, fontsize=10)
    page.insert_text((170, 90), "A year at the paper mill", fontsize=22)
    page.insert_text((72, 25), "Yearly report", fontsize=8)
    page.insert_text((303, 380), "12", fontsize=9)
    assert labelled(read(document, tmp_path)) == [
        ("header", "Yearly report"),
        ("title", "A year at the paper mill"),
        ("text", "First. " + (SENTENCE * 3).strip()),
        ("text", "Second. " + (SENTENCE * 3).strip()),
        ("page_number", "12"),
    ]


@both_ways
@pytest.mark.parametrize("css", [PADDED, RULED])
def test_tables_keep_their_rows_and_empty_cells(tmp_path, read, css):
    document = pymupdf.open()
    html_page(document, f"<p>{SENTENCE}</p>{TABLE}<p>{SENTENCE}</p>", css)
    prose = ("text", SENTENCE.strip())
    assert labelled(read(document, tmp_path)) == [prose, ("table", PIPES), prose]


def test_spanning_cells_make_an_html_table_whose_text_stays_text(tmp_path):
    document = pymupdf.open()
    page = document.new_page()
    cells = {
        (0, 0, 2): "Stores",
        (1, 0, 1): "<b>",
        (1, 1, 1): "a & b",
        (2, 0, 1): "1",
        (2, 1, 1): "2",
    }
    for (row, column, span), text in cells.items():
        box = pymupdf.Rect(100, 200, 100 + 90 * span, 224) + (90 * column, 24 * row) * 2
        page.draw_rect(box)
        page.insert_text((box.x0 + 6, box.y1 - 8), text)
    assert from_layer(document, tmp_path).blocks[0].text == (
        '<table><tr><th colspan="2">Stores</th></tr><tr><th>&lt;b&gt;</th><th>a &amp; b</th></tr>'
        "<tr><td>1</td><td>2</td></tr></table>"
    )


def test_headings_lists_code_and_marks(tmp_path):
    document = pymupdf.open()
    html = (
        f"<h1>Repairs</h1><p>{SENTENCE * 3}</p><p><b>The wheel</b></p>"
        "<ul><li>Oak paddles</li><li>Iron rim</li></ul>"
        "<p>It turns 10<sup>6</sup> times, ﬁrst at the café.</p><pre>if low:\n    stop()</pre>"
    )
    html_page(
        document,
        html,
        "h1 { font-size: 20pt; } sup { font-size: 7pt; } pre { font-family: monospace; }",
    )
    reading = from_layer(document, tmp_path)
    assert labelled(reading) == [
        ("title", "Repairs"),
        ("text", (SENTENCE * 3).strip()),
        ("title", "The wheel"),
        ("list_item", "• Oak paddles"),
        ("list_item", "• Iron rim"),
        ("text", "It turns 10⁶ times, first at the café."),
        ("code", "if low:\n    stop()"),
    ]
    assert [block.level for block in reading.blocks if block.label == "title"] == [1, 3]


def test_letter_spaced_words_stay_whole(tmp_path):
    document = pymupdf.open()
    page, x = document.new_page(), 72
    for letter in "YEARLY REPORT":
        page.insert_text((x, 200), letter.strip(), fontsize=12)
        x += pymupdf.get_text_length(letter, fontsize=12) + 3
    assert text_of(from_layer(document, tmp_path)) == "YEARLY REPORT"


def test_a_head_is_told_from_a_first_line_by_the_pages_nearby(tmp_path):
    document = pymupdf.open()
    for number, first in enumerate(["Apples", "Pears", "Plums"]):
        page = html_page(document, SENTENCE * 6, rect=pymupdf.Rect(72, 100, 540, 700))
        page.insert_text((72, 40), f"Orchard survey, part {number}", fontsize=11)
        page.insert_text((72, 64), first, fontsize=11)
    reading = from_layer(document, tmp_path, page=1)
    assert labelled(reading)[:2] == [("header", "Orchard survey, part 1"), ("text", "Pears")]


@pytest.mark.parametrize(("size", "label"), [(9, "header"), (11, "text")])
def test_a_scanned_line_in_the_margin_is_a_head_only_in_smaller_type(tmp_path, size, label):
    document = pymupdf.open()
    page = document.new_page(width=612, height=792)
    page.insert_text((72, 45), "Orchard survey of the valley", fontsize=size)
    page.insert_textbox((72, 100, 540, 700), SENTENCE * 12, fontsize=11)
    assert labelled(from_scan(document, tmp_path))[0] == (label, "Orchard survey of the valley")


def test_rows_that_reach_into_the_margins_are_not_furniture(tmp_path):
    document = pymupdf.open()
    for _ in range(3):
        page = document.new_page(width=612, height=792)
        for row, y in enumerate(range(40, 780, 22)):
            page.insert_text((72, y), f"Batch {row}")
            page.insert_text((300, y), str(7 * row))
    (block,) = from_layer(document, tmp_path, page=1).blocks
    assert (block.label, block.text.count("Batch")) == ("table", 34)


def test_a_pages_only_line_is_never_furniture(tmp_path):
    document = pymupdf.open()
    for number in range(3):
        document.new_page().insert_text((72, 40), f"Page {number}")
    assert labelled(from_layer(document, tmp_path, page=1)) == [("text", "Page 1")]


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_boxes_are_fractions_of_the_upright_page(tmp_path, turn):
    document = pymupdf.open()
    page = document.new_page(width=400, height=200)
    page.insert_text((200, 150), "Clean rags are wanted here", fontsize=12)
    page.set_rotation(turn)
    path = save(document, tmp_path / "a.pdf")
    for reading in (read_layer(path), read_builtin(path)):
        geometry = reading.geometry
        assert (geometry.width, geometry.height, geometry.rotation) == (400, 200, -turn % 360)
        assert reading.blocks[0].box == pytest.approx((0.5, 0.7, 0.87, 0.76), abs=0.02)


def test_filled_fields_are_read_and_hidden_text_is_not(tmp_path):
    document = pymupdf.open()
    page = document.new_page()
    page.insert_text((72, 200), "Name:")
    field = pymupdf.Widget()
    field.field_type, field.field_name = pymupdf.PDF_WIDGET_TYPE_TEXT, "name"
    field.rect, field.field_value, field.text_fontsize = pymupdf.Rect(110, 188, 250, 204), "Ada", 11
    page.add_widget(field)
    page.insert_text((72, 300), "white words", color=(1, 1, 1))
    reading = from_layer(document, tmp_path)
    assert text_of(reading) == "Name: Ada"
    assert reading.warnings[0].endswith("left out: 2.")


def test_right_to_left_words_and_columns(tmp_path):
    first, second = "הטחנה עומדת במקום שבו הנהר נעשה צר ", "היא מייצרת נייר מסמרטוטים כבר 120 שנים "
    document = pymupdf.open()
    page = html_page(
        document, f'<p dir="rtl">{second * 6}</p>', rect=pymupdf.Rect(72, 100, 296, 400)
    )
    page.insert_htmlbox(
        (316, 100, 540, 400), f'<p dir="rtl">{first * 6}</p>', css="* { font-size: 11pt; }"
    )
    assert text_of(from_layer(document, tmp_path)) == (first * 6 + second * 6).strip()


@both_ways
def test_vertical_japanese_runs_down_and_then_left(tmp_path, read):
    columns = [
        "川のそばに古い工場があります",
        "毎日たくさんの紙を作っています",
        "春には新しい水車ができました",
    ]
    document = pymupdf.open()
    page = document.new_page(width=300, height=400)
    for column, text in enumerate(columns):
        for row, character in enumerate(text):
            page.insert_text(
                (200 - 26 * column, 80 + 14 * row), character, fontname="japan", fontsize=14
            )
    reading = read(document, tmp_path)
    assert text_of(reading).replace(" ", "") == "".join(columns)
    assert reading.geometry.rotation == 0


def test_a_picture_is_a_figure_in_its_place(tmp_path):
    document = pymupdf.open()
    page = html_page(document, SENTENCE * 2)
    page.insert_image(
        (153, 198, 459, 396),
        stream=encoded(Image.effect_mandelbrot((306, 198), (-2, -1, 1, 1), 50)),
    )
    page.insert_text((153, 415), "Figure 1. The wheel.")
    blocks = from_layer(document, tmp_path).blocks
    assert [block.label for block in blocks] == ["text", "figure", "caption"]
    assert blocks[1].box == pytest.approx((0.25, 0.25, 0.75, 0.5), abs=0.01)


def test_a_watermark_does_not_hide_the_text_under_it(tmp_path):
    document = pymupdf.open()
    page = html_page(document, SENTENCE * 2)
    slant = (pymupdf.Point(150, 600), pymupdf.Matrix(35))
    page.insert_text(slant[0], "PAID IN FULL", fontsize=60, color=(0.85,) * 3, morph=slant)
    page.insert_text(
        (72, 480), "Payment is due within thirty days of the goods reaching the press."
    )
    photograph(page, 150).save(tmp_path / "a.png")
    assert "Payment is due within thirty days of the goods reaching" in text_of(
        read_builtin(tmp_path / "a.png")
    )


def test_a_script_beyond_the_reader_is_flagged(tmp_path):
    document = pymupdf.open()
    html_page(document, "Мельница стоит там, где река сужается, и делает бумагу из тряпья. " * 3)
    assert "cannot read" in from_scan(document, tmp_path).warnings[0]


def test_the_samples():
    assert "| Summer | 280 | 190 |" in text_of(read_layer(SAMPLES / "report.pdf"))
    assert "hung in the loft to dry" in text_of(read_builtin(SAMPLES / "scan.pdf"))
    assert labelled(read_builtin(SAMPLES / "notice.png"))[0] == ("title", "Notice")


@needs_shared_data
@pytest.mark.slow
@pytest.mark.timeout(1800)
async def test_real_documents_match_their_manifest():
    found = []
    async with new_pool() as pool:
        for line in (DATA / "documents/manifest.jsonl").read_text().splitlines():
            entry = json.loads(line)
            path = DATA / "documents/files" / entry["file"]
            try:
                count = (await pool.inspect(path)).pages
            except InputError as error:
                assert entry["expect"] == f"refused:{error.cause}"
                continue
            pages = [await read_page(pool, path, page) for page in range(count)]
            found += [(path.name, fault) for fault in faults(entry, pages)]
    assert found == []
