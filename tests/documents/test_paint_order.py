"""Covered text is gone, repeated paint counts once, and struck-out text is marked."""

import pymupdf
import pytest
from PIL import Image

from tests.support.documents import encoded
from tests.support.pages import SENTENCE, labelled, text_of
from tests.support.painting import SIZE, Sheet

WHITE = (1, 1, 1)


@pytest.fixture
def sheet(tmp_path):
    return Sheet(tmp_path)


def middle_line(box, share=0.55):
    y = box.y0 + share * box.height
    return (box.x0, y), (box.x1, y)


def note(page, box):
    annotation = page.add_rect_annot(box)
    annotation.set_colors(stroke=WHITE, fill=WHITE)
    annotation.update()


COVERS = {
    "box": lambda page, box: page.draw_rect(box, color=None, fill=WHITE),
    "tinted box": lambda page, box: page.draw_rect(box, color=None, fill=(1, 1, 0.8)),
    "rounded box": lambda page, box: page.draw_rect(box, color=None, fill=WHITE, radius=0.2),
    "broad stroke": lambda page, box: page.draw_line(*middle_line(box), color=WHITE, width=12),
    "image": lambda page, box: page.insert_image(
        box, stream=encoded(Image.new("L", (40, 20), 255)), keep_proportion=False
    ),
}


@pytest.mark.parametrize("turn", [0, 90])
@pytest.mark.parametrize("cover", COVERS)
def test_text_that_is_covered_and_typed_over_is_replaced(sheet, cover, turn):
    sheet.write("The deposit is ")
    old = sheet.write("1,900")
    sheet.write(" crowns in all")
    COVERS[cover](sheet.page, old)
    sheet.x = old.x0
    sheet.write("2,150")
    sheet.page.set_rotation(turn)
    assert sheet.markdown() == "The deposit is 2,150 crowns in all"


@pytest.mark.parametrize("how", ["white text", "masked image"])
def test_text_that_is_typed_over_without_an_opaque_cover_is_replaced(sheet, how):
    sheet.write("The deposit is ")
    old = sheet.write("1,900", color=WHITE if how == "white text" else (0, 0, 0))
    sheet.write(" crowns")
    if how == "masked image":
        patch = encoded(Image.new("RGBA", (40, 20), (255, 255, 255, 254)))
        sheet.page.insert_image(old, stream=patch, keep_proportion=False)
    sheet.x = old.x0
    sheet.write("2,150")
    assert sheet.markdown() == "The deposit is 2,150 crowns"


def test_false_bold_under_a_clear_image_is_not_typed_over(sheet):
    for sheet.x in (72, 72.3):
        box = sheet.write("Due today")
    clear = encoded(Image.new("RGBA", (40, 20), (255, 255, 255, 0)))
    sheet.page.insert_image(box, stream=clear, keep_proportion=False)
    assert sheet.markdown() == "Due today"


@pytest.mark.parametrize(("even_odd", "shown"), [(True, "Paid by Ada now"), (False, "Paid by now")])
def test_overlapping_pieces_of_a_cover_leave_a_hole_by_its_fill_rule(sheet, even_odd, shown):
    sheet.write("Paid by ")
    box = sheet.write("Ada")
    sheet.write(" now")
    shape = sheet.page.new_shape()
    shape.draw_rect(box), shape.draw_rect(box + pymupdf.Rect(-1, -1, 1, 1))
    shape.finish(color=None, fill=WHITE, even_odd=even_odd)
    shape.commit()
    assert text_of(sheet.read()).endswith(shown)


def test_a_black_bar_or_an_annotation_hides_what_is_under_it(sheet):
    sheet.write("Paid by ")
    sheet.page.draw_rect(sheet.write("Ada"), fill=(0, 0, 0))
    sheet.write(" on ")
    note(sheet.page, sheet.write("May"))
    sheet.write(" third")
    assert text_of(sheet.read()).endswith("Paid by on third")


@pytest.mark.parametrize(
    "paint",
    [
        lambda page, box: page.draw_rect(box, color=None, fill=(1, 1, 0), fill_opacity=0.4),
        lambda page, box: page.draw_rect(box, color=None, fill=(1, 1, 0), overlay=False),
        lambda page, box: page.add_highlight_annot(box),
        lambda page, box: page.draw_rect(box + pymupdf.Rect(-9, -9, 9, 9), width=4),
        lambda page, box: page.draw_line(*middle_line(box, 0.92)),
        lambda page, box: page.draw_line(
            *middle_line(box + pymupdf.Rect(-60, 0, 90, 0)), width=0.3
        ),
    ],
    ids=["translucent", "underneath", "highlight", "frame", "underline", "grid line"],
)
def test_other_paint_leaves_text_as_it_is(sheet, paint):
    paint(sheet.page, sheet.write("The deposit is due"))
    assert text_of(sheet.read()).endswith("years. The deposit is due")


@pytest.mark.parametrize("run", [1, 2, 30])
@pytest.mark.parametrize("offset", [0, 0.3, 0.7])
def test_overprinted_text_counts_once(sheet, run, offset):
    text = "Bill 1100 will fill all."
    for start in range(0, len(text), run):
        x = sheet.x
        for across, up in ((offset, 0), (0, offset), (offset, offset), (0, 0)):
            sheet.x = x + across
            sheet.write(text[start : start + run], rise=up)
    assert sheet.markdown() == text


@pytest.mark.parametrize(
    "strike",
    [
        lambda page, box: page.draw_line(*middle_line(box), color=(1, 0, 0)),
        lambda page, box: page.draw_rect((box.x0, box.y1 - 6, box.x1, box.y1 - 5.4), fill=(0,)),
        lambda page, box: page.add_strikeout_annot(box),
        lambda page, box: page.draw_line((box.x0, box.y1 - 3), (box.x1, box.y1 - 8)),
    ],
    ids=["line", "thin box", "annotation", "slanted"],
)
def test_struck_out_text_is_marked(sheet, strike):
    sheet.write("Dogs are ")
    strike(sheet.page, sheet.write("not ever"))
    sheet.write(" allowed, and it is ")
    strike(sheet.page, sheet.write("un"))
    sheet.write("safe")
    assert sheet.markdown() == "Dogs are ~~not ever~~ allowed, and it is <s>un</s>safe"
    assert sheet.read().blocks[-1].text == "Dogs are ~~not ever~~ allowed, and it is ~~un~~safe"


@pytest.mark.parametrize(
    ("angle", "size", "copies", "shade"),
    [(30, 9, 12, 0.7), (-45, 14, 6, 0.3), (40, 60, 1, 0.8), (0, 50, 1, 0.85)],
)
def test_a_watermark_is_furniture(sheet, angle, size, copies, shade):
    for copy in range(copies):
        start = pymupdf.Point(90 + 140 * (copy % 3), 140 + 60 * (copy // 3))
        options = {"fontsize": size, "color": (shade,), "morph": (start, pymupdf.Matrix(angle))}
        sheet.page.insert_text(start, "Copy 77", **options)
    found = [pair for pair in labelled(sheet.read()) if pair[0] != "figure"]
    assert found == [("text", (SENTENCE * 3).strip()), ("footer", "Copy 77")]


def test_a_tiled_watermark_with_more_letters_than_the_page_does_not_turn_it(sheet):
    for copy in range(60):
        start = pymupdf.Point(40 + 110 * (copy % 5), 120 + 50 * (copy // 5))
        options = {"fontsize": 10, "color": (0.8,), "morph": (start, pymupdf.Matrix(12))}
        sheet.page.insert_text(start, "Internal copy", **options)
    found = [pair for pair in labelled(sheet.read()) if pair[0] != "figure"]
    assert found == [("text", (SENTENCE * 3).strip()), ("footer", "Internal copy")]


def test_slanted_labels_are_no_watermark(sheet):
    for place, month in enumerate(["January", "February", "March"]):
        start = pymupdf.Point(100 + 80 * place, 400)
        sheet.page.insert_text(start, month, fontsize=SIZE, morph=(start, pymupdf.Matrix(45)))
    assert set(sheet.markdown().split()) == {"January", "February", "March"}
