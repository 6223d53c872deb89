"""A font's map to Unicode is checked against the glyphs that it draws."""

import pymupdf
import pytest
from pymupdf import mupdf

from pagemill.documents.formats.typeface import Typeface
from pagemill.documents.layer import proofreading
from pagemill.documents.layer.layer import Layer
from pagemill.documents.types import Reason, Reroute
from tests.support.documents import save
from tests.support.pages import SENTENCE, opened, prepare, text_of
from tests.support.painting import Sheet

# No glyph of these is among the examples that shapes are compared with.
SERIF = pymupdf.Font(script=mupdf.UCDN_SCRIPT_LATIN)
SANS = pymupdf.Font("cjk")
MATHS = pymupdf.Font("tiro")
MATHS.this = mupdf.fz_encode_character_with_fallback(SERIF.this, ord("⨁"), 0, 0)[1]
PICTURES = pymupdf.Font("zadb")


@pytest.fixture
def sheet(tmp_path):
    return Sheet(tmp_path)


@pytest.fixture(params=["with its table", "by shape alone"])
def program(request, monkeypatch):
    """Subsets often lose the table by which a font program names its own glyphs."""
    if request.param == "by shape alone":
        monkeypatch.setattr(Typeface, "characters", lambda self, glyph: [])


def test_the_recorded_glyphs_are_those_that_mupdf_reports(sheet):
    """They are copied from MuPDF's memory, whose layout a new version could change."""
    (run, *_) = Layer(opened(sheet.saved()).page(0)).painting.runs
    code, glyph, origin, box = sheet.page.get_texttrace()[0]["chars"][5]
    item = run.items[5]
    assert (item[4], item[3]) == (code, glyph)
    assert (*run.place(item), item[2] * run.pen.stretch) == pytest.approx(
        (*origin, box[2] - box[0]), abs=0.01
    )


@pytest.mark.parametrize(
    ("before", "shown", "claimed", "after"),
    [
        ("The balance is ", "−", "\ue000", "1,450 now"),
        ("The balance is ", "−", " ", "1,450 now"),
        ("It froze at ", "−", "2", "7 degrees"),
        ("Give 25 ", "μ", "m", "g daily"),
        ("It weighs 40 ", "±", "6", " 2 grams"),
        ("A bed of 3 ", "×", "3", " 5 metres"),
        ("We found p ", "<", ",", " 0.05 there"),
        ("It holds 9", "%", "0", " water"),
    ],
)
def test_a_sign_is_what_it_looks_like(sheet, program, before, shown, claimed, after):
    font = SERIF if SERIF.has_glyph(ord(shown)) else MATHS
    sheet.write(before), sheet.write(shown, font), sheet.write(after)
    sheet.misname(font, {shown: claimed})
    assert sheet.markdown() == before + shown + after


@pytest.mark.parametrize("font", [SERIF, SANS], ids=["serif", "sans"])
def test_a_font_with_only_figures_is_checked(sheet, program, font):
    sheet.write("The sum due is "), sheet.write("5,273.46", font), sheet.write(" crowns")
    sheet.misname(font, dict(zip("234567", "765432", strict=True)))
    assert sheet.markdown() == "The sum due is 5,273.46 crowns"


def test_a_font_with_only_a_few_words_is_checked(sheet, program):
    sheet.write("Come on "), sheet.write("Monday evening", SERIF), sheet.write(" if you can")
    sheet.misname(SERIF, {letter: chr(ord(letter) + 2) for letter in "Mondayevig"})
    assert sheet.markdown() == "Come on Monday evening if you can"


@pytest.mark.parametrize("claimed", ["O", "\\", "\ue001"])
def test_a_ligature_is_spelt_out_whatever_it_claims(sheet, program, claimed):
    sheet.write("The oﬃcer found the traﬃc suﬃcient", SERIF)
    sheet.misname(SERIF, {"ﬃ": claimed})
    assert sheet.markdown() == "The officer found the traffic sufficient"


@pytest.mark.parametrize(("claimed", "read"), [("𝑥𝑥", "𝑥"), ("x\u200b", "x")])
def test_a_glyph_that_is_mapped_to_its_letter_and_more_is_one_letter(sheet, claimed, read):
    sheet.write("Let "), sheet.write("x", SERIF), sheet.write(" be the rent")
    sheet.misname(SERIF, {"x": claimed})
    assert sheet.markdown() == f"Let {read} be the rent"


def test_an_alpha_that_claims_to_be_an_a_is_an_alpha(sheet):
    sheet.write("The angle "), sheet.write("α", SERIF), sheet.write(" is small")
    sheet.misname(SERIF, {"α": "a"})
    assert sheet.markdown() == "The angle α is small"


def test_a_space_that_takes_no_room_parts_no_word(sheet):
    end = sheet.write("A small proﬁ", SERIF).x1
    sheet.x -= 3
    sheet.write(" ", SERIF)
    sheet.x = end
    sheet.write("t was made", SERIF)
    assert sheet.markdown() == "A small profit was made"


def test_a_glyph_that_cannot_be_told_is_a_doubt_or_goes_to_the_model(sheet, monkeypatch):
    monkeypatch.setattr(Typeface, "characters", lambda self, glyph: [])
    sheet.write("The reading was "), sheet.write("❦", PICTURES), sheet.write(" today")
    sheet.misname(PICTURES, {"❦": "\ue000"})
    reading = sheet.read()
    (doubt,) = reading.doubts
    assert (doubt.cause, doubt.box[1]) == ("unknown-glyphs", pytest.approx(240 / 792, abs=0.01))
    assert text_of(reading).endswith("The reading was \ufffd today")
    assert sheet.read(has_model=True) == Reroute(Reason.UNMAPPED_GLYPHS)


def test_a_maps_symbols_are_no_text(sheet, monkeypatch):
    monkeypatch.setattr(Typeface, "characters", lambda self, glyph: [])
    for place in range(400):
        sheet.x, sheet.y = 80 + 22 * (place % 20), 260 + 22 * (place // 20)
        sheet.write("❦✈"[place % 2], PICTURES)
    sheet.misname(PICTURES, {"❦": "k", "✈": "#"})
    assert prepare(sheet.saved()).route == "text-layer"
    reading = sheet.read(force=True)
    assert text_of(reading) == (SENTENCE * 3).strip()
    assert [doubt.cause for doubt in reading.doubts] == ["unknown-glyphs"]


@pytest.mark.parametrize("font", [SERIF, SANS], ids=["serif", "sans"])
def test_sound_text_that_is_no_language_costs_no_ocr(tmp_path, monkeypatch, font):
    monkeypatch.setattr(proofreading, "recognise", None)
    document = pymupdf.open()
    page, text = document.new_page(), "xk = (2)[fq] + dx, cp(2h) QZ9 ln 0.17 bxv"
    page.insert_font("own", fontbuffer=font.buffer)
    page.insert_text((72, 200), text, fontname="own")
    path = save(document, tmp_path / "a.pdf")
    assert prepare(path).route == "text-layer"
    assert Layer(opened(path).page(0)).text == text


def test_a_font_is_examined_once_for_all_pages(tmp_path, monkeypatch):
    document = pymupdf.open()
    for _ in range(2):
        page = document.new_page()
        page.insert_font("own", fontbuffer=SERIF.buffer)
        page.insert_text((72, 200), "12 + 34", fontname="own")
    pdf = opened(save(document, tmp_path / "a.pdf"))
    assert Layer(pdf.page(0)).text == "12 + 34"
    monkeypatch.setattr(Typeface, "draw", None)
    assert Layer(pdf.page(1)).text == "12 + 34"
