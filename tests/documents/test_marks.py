"""Marks that carry meaning: check boxes, indices, fractions, links, emphasis and attachments."""

import pymupdf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pagemill.core.blocks import Block
from pagemill.documents.layout.inline import with_marks
from pagemill.documents.layout.pieces import Mark, Text
from pagemill.kinds.ocr.markdown import to_markdown
from pagemill.kinds.ocr.tables import without_tags
from tests.support.documents import save, scan_pdf
from tests.support.painting import Sheet

SHAPES = pymupdf.Font("cjk")


@pytest.fixture
def sheet(tmp_path):
    return Sheet(tmp_path)


def next_box(sheet):
    box = pymupdf.Rect(sheet.x + 6, sheet.y - 9, sheet.x + 16, sheet.y + 1)
    sheet.x += 20
    return box


def four_sides(page, box):
    for side in ((box.tl, box.tr), (box.bl, box.br), (box.tl, box.bl), (box.tr, box.br)):
        page.draw_line(*side, width=0.7)


OUTLINES = {
    "square": lambda page, box: page.draw_rect(box, width=0.7),
    "ring": lambda page, box: page.draw_oval(box, width=0.7),
    "four sides": four_sides,
}
TICKS = {
    "cross": lambda page, box: [page.draw_line(box.tl, box.br), page.draw_line(box.bl, box.tr)],
    "tick": lambda page, box: page.draw_polyline(
        [box.tl + pymupdf.Point(2, 5), box.bl + pymupdf.Point(4, -2), box.tr + pymupdf.Point(2, -2)]
    ),
    "dot": lambda page, box: page.draw_oval(box + pymupdf.Rect(3, 3, -3, -3), fill=(0,)),
    "letter": lambda page, box: page.insert_text(box.bl + pymupdf.Point(2, -2), "X", fontsize=9),
    "fill": lambda page, box: page.draw_rect(box, fill=(0,)),
}


@pytest.mark.parametrize("tick", TICKS)
@pytest.mark.parametrize("outline", OUTLINES)
def test_drawn_boxes_show_their_state(sheet, outline, tick):
    sheet.write("Is the gate locked?")
    for answer in ("Yes", "No", "Unsure"):
        OUTLINES[outline](sheet.page, box := next_box(sheet))
        if answer == "No":
            TICKS[tick](sheet.page, box)
        sheet.write(answer)
    assert sheet.markdown() == "Is the gate locked? ☐ Yes ☒ No ☐ Unsure"


@pytest.mark.parametrize(
    ("inset", "shade"), [((2, 2, -2, -2), 0), ((-2, 0, 2, 0), 0), ((0, 0, 0, 0), 0.78)]
)
def test_small_oblong_and_tinted_boxes_show_a_choice(sheet, inset, shade):
    for answer in ("Yes", "No"):
        fill = (shade,) if answer == "No" else None
        sheet.page.draw_rect(next_box(sheet) + inset, width=0.6, fill=fill)
        sheet.write(answer)
    assert sheet.markdown().endswith("☐ Yes ☒ No")


def test_a_charts_key_is_no_check_box(sheet):
    for name, colour in (("Wheat", (0.8, 0, 0)), ("Barley", (0, 0, 0.8))):
        sheet.page.draw_rect(next_box(sheet), color=None, fill=colour)
        sheet.write(name)
    assert not set("☐☒") & set(sheet.markdown())


def test_form_fields_show_their_state(sheet):
    for name, ticked in (("Hens", False), ("Geese", True)):
        field = pymupdf.Widget()
        field.field_type, field.field_name = pymupdf.PDF_WIDGET_TYPE_CHECKBOX, name
        field.rect, field.field_value = next_box(sheet), ticked
        sheet.page.add_widget(field)
        sheet.write(name)
        sheet.new_line()
    assert sheet.markdown() == "- ☐ Hens\n- ☒ Geese"


def test_ticks_in_a_symbol_font_keep_their_meaning(sheet):
    for code, name in (("3", "Hens"), ("7", "Geese"), ("o", "Ducks")):
        sheet.write(code, "zadb")
        sheet.x = 90
        sheet.write(name)
        sheet.new_line()
    assert sheet.markdown().replace("❏", "☐") == "- ✓ Hens\n- ✗ Geese\n- ☐ Ducks"


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [("○●", "- ○ Hens\n- ● Geese"), ("■□", "- ■ Hens\n- □ Geese"), ("■■", "- Hens\n- Geese")],
)
def test_shapes_are_bullets_unless_they_show_a_choice(sheet, shapes, expected):
    for shape, name in zip(shapes, ("Hens", "Geese"), strict=True):
        sheet.write(shape, SHAPES), sheet.write(f" {name}")
        sheet.new_line()
    assert sheet.markdown() == expected


@pytest.mark.parametrize(
    ("base", "index", "size", "rise", "markdown", "plain"),
    [
        ("101", "2", 8, -2, "101₂", "101₂"),
        ("CO", "2", 8, -2, "CO₂", "CO₂"),
        ("2", "n+1", 8, 4, "2ⁿ⁺¹", "2ⁿ⁺¹"),
        ("10", "-3", 8, 4, "10⁻³", "10⁻³"),
        ("10", "6", 12, 4, "10⁶", "10⁶"),
        ("10", "2.5", 8, 4, "10<sup>2.5</sup>", "10^2.5"),
        ("V", "max", 8, -2, "V<sub>max</sub>", "Vmax"),
        ("21", "st", 8, 4, "21st", "21st"),
    ],
)
def test_indices_stay_indices(sheet, base, index, size, rise, markdown, plain):
    sheet.write(f"It is {base}"), sheet.write(index, size=size, rise=rise), sheet.write(" here")
    assert sheet.markdown() == f"It is {markdown} here"
    assert sheet.read().blocks[-1].text == f"It is {plain} here"


@pytest.mark.parametrize(
    ("whole", "over", "under", "size", "expected"),
    [("2", "3", "16", 8, "2 3/16"), ("", "1", "4", 12, "1/4"), ("", "a+b", "c", 8, "(a+b)/c")],
)
def test_a_stacked_fraction_keeps_its_bar(sheet, whole, over, under, size, expected):
    sheet.write(f"Cut it to {whole}")
    lengths = [pymupdf.get_text_length(term, "tiro", size) for term in (over, under)]
    left, width = sheet.x + 1, max(lengths) + 1
    for term, length, rise in zip((over, under), lengths, (5, 2 - 0.8 * size), strict=True):
        sheet.x = left + (width - length) / 2
        sheet.write(term, size=size, rise=rise)
    sheet.page.draw_line((left, sheet.y - 3.5), (left + width, sheet.y - 3.5), width=0.5)
    sheet.x = left + width
    sheet.write(" inches")
    assert sheet.markdown() == f"Cut it to {expected} inches"


def test_an_index_that_is_painted_after_its_line_follows_its_base(sheet):
    end = sheet.write("It gives off CO").x1
    sheet.x += 4
    sheet.write(" when it is warmed")
    sheet.x = end
    sheet.write("2", size=8, rise=-2)
    assert sheet.markdown() == "It gives off CO₂ when it is warmed"


def test_fractions_whose_numerators_are_all_painted_first(sheet):
    places = []
    for words in ("Cut it to 2", " by 5"):
        places.append(x := sheet.write(words).x1 + 1)
        sheet.page.draw_line((x - 0.5, sheet.y - 3.5), (x + 4.5, sheet.y - 3.5), width=0.5)
        sheet.x += 6
    sheet.write(" inches")
    for digits, rise in (("13", 5), ("48", -4.4)):
        for x, digit in zip(places, digits, strict=True):
            sheet.x = x
            sheet.write(digit, size=8, rise=rise)
    assert sheet.markdown() == "Cut it to 2 1/4 by 5 3/8 inches"


def test_the_line_under_a_sum_is_no_fraction(sheet):
    box = sheet.write("125")
    sheet.page.draw_line(box.bl, box.br)
    sheet.new_line(1.1)
    sheet.write("340")
    assert sheet.markdown().split() == ["125", "340"]


@pytest.mark.parametrize(
    ("text", "address", "expected"),
    [
        (
            "our rules",
            "https://example.org/a_(b) c",
            "[our rules](https://example.org/a_%28b%29%20c)",
        ),
        ("the clerk", "mailto:clerk@example.org", "[the clerk](mailto:clerk@example.org)"),
        ("note 1]", "https://example.org/1", "[note 1\\]](https://example.org/1)"),
        ("example.org/a", "https://example.org/a", "example.org/a"),
        ("the files", "HTTP://example.org/A", "[the files](http://example.org/A)"),
        ("this", "javascript:alert(1)", "this"),
    ],
)
def test_a_link_keeps_its_address(sheet, text, address, expected):
    sheet.write("Ask ")
    sheet.page.insert_link({"kind": pymupdf.LINK_URI, "from": sheet.write(text), "uri": address})
    sheet.write(" first")
    assert sheet.markdown() == f"Ask {expected} first"


def test_emphasis_runs_over_a_line_end_and_leaves_the_plain_text_alone(sheet):
    (
        sheet.write("The members who keep hens on a plot are told that they "),
        sheet.write("must al-", "tibo"),
    )
    sheet.new_line(1.2)
    sheet.write("ways shut", "tibo"), sheet.write(" the "), sheet.write("inner gate", "tiit")
    sheet.write(", and so are those who keep geese.")
    assert "they **must always shut** the *inner gate*, and" in sheet.markdown()
    assert "they must always shut the inner gate, and" in sheet.read().blocks[-1].text


def test_marks_in_table_cells(sheet):
    rows = [("Tool", "Price"), ("Spade", "12"), ("Rake", "9"), ("Total", "21")]
    for number, row in enumerate(rows):
        for column, text in enumerate(row):
            sheet.x = 80 + 100 * column
            sheet.page.draw_rect((sheet.x - 8, sheet.y - 15, sheet.x + 92, sheet.y + 9))
            box = sheet.write(text, "tibo" if number in (0, 3) else "tiro")
            if text == "Rake":
                sheet.page.add_strikeout_annot(box)
        sheet.new_line(2)
    assert sheet.markdown() == (
        "| Tool | Price |\n| --- | --- |\n| Spade | 12 |\n| ~~Rake~~ | 9 |\n| **Total** | **21** |"
    )


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.text("ab1*_~`<>[]()\\&#!.", min_size=1, max_size=4),
            st.sets(st.sampled_from(["bold", "italic", "struck", "sup"])),
        ),
        min_size=1,
        max_size=5,
    )
)
def test_marks_never_change_the_characters_that_markdown_shows(parts):
    words = [
        Text(
            40 * n,
            0,
            40 * n + 35,
            10,
            text,
            10,
            n,
            marks=tuple(Mark(0, len(text), k) for k in kinds),
        )
        for n, (text, kinds) in enumerate(parts)
    ]
    text = " ".join(word.text for word in words)
    markdown = to_markdown(with_marks([Block("text", (0, 0, 200, 10), text)], words))
    assert without_tags(MarkdownIt().enable("strikethrough").render(markdown)).strip() == text


def test_attachments_are_named_in_a_doubt(sheet):
    sheet.document.embfile_add("a", b"one", filename="survey.pdf")
    sheet.page.add_file_annot((500, 400), b"two", "prices.csv")
    (doubt,) = sheet.read(force=True).doubts
    assert doubt.cause == "attachments"
    assert "survey.pdf, prices.csv" in doubt.message


def test_attachments_are_named_whoever_reads_the_page(mill, engine, tmp_path):
    for name, path in (("scan", scan_pdf(tmp_path / "a.pdf", ["A scan. " * 30])), ("blank", None)):
        document = pymupdf.open(path)
        if not path:
            document.new_page()
        document.embfile_add("survey.pdf", b"one")
        save(document, mill.source / f"{name}.pdf")
    mill.run("ocr", server=engine.url, image_size=256, verify="sample")
    for name, method in (("scan", "model"), ("blank", "blank")):
        (page,) = mill.sidecar(f"{name}.pdf")["pages"]
        causes = [doubt["cause"] for doubt in page["doubts"]]
        assert (page["method"], causes.count("attachments")) == (method, 1)
