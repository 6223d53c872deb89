"""Which pages are taken from their text layer, and which must be read from the image."""

import re
from dataclasses import replace

import pymupdf
import pytest

from pagemill.documents.builtin import scan
from pagemill.documents.types import Reading, Reroute, View
from pagemill.documents.worker import operations
from tests.support.documents import BODY, encoded, html_page, page_image, save, text_pdf
from tests.support.pages import SENTENCE, opened, prepare, read_builtin, read_layer, text_of


def remapped(path, mapping):
    """The page shows the sentence, but its font claims other characters."""
    document = pymupdf.open(text_pdf(path, [SENTENCE * 4]))
    pairs = "".join(
        f"<{ord(c):02x}> <{mapping(ord(c)):04x}>\n" for c in set(SENTENCE) if c.isalpha()
    )
    table = document.get_new_xref()
    document.update_object(table, "<<>>")
    body = f"1 begincodespacerange <00> <ff> endcodespacerange 30 beginbfchar {pairs} endbfchar"
    document.update_stream(table, f"begincmap {body} endcmap".encode())
    document.xref_set_key(document[0].get_fonts()[0][0], "ToUnicode", f"{table} 0 R")
    return save(document, path.with_name("remapped.pdf"))


def with_ocr(path, shown, claimed, under=False):
    document = pymupdf.open()
    page = document.new_page(width=612, height=792)
    page.insert_textbox(BODY, claimed, fontsize=14, render_mode=0 if under else 3)
    page.insert_image(page.rect, stream=encoded(page_image(shown, dpi=150)))
    return save(document, path)


def test_a_sound_layer_is_used_and_offered_for_checking(tmp_path):
    path = text_pdf(tmp_path / "a.pdf", [SENTENCE])
    prepared = prepare(path, view=View(1000))
    assert (prepared.route, prepared.tiles) == ("text-layer", [])
    assert prepared.layer_text.split() == SENTENCE.split()
    never = prepare(path, mode="never", view=View(1000))
    assert (never.route, never.layer_text, len(never.tiles)) == ("image", None, 1)


@pytest.mark.parametrize(
    "mapping",
    [lambda c: c - 1, lambda c: c + 0x5000, lambda c: c + 0xE000, lambda c: c + 0x3D0],
    ids=["shifted", "chinese", "private", "cyrillic"],
)
def test_a_font_that_lies_is_caught(tmp_path, mapping):
    path = remapped(tmp_path / "a.pdf", mapping)
    prepared = prepare(path)
    assert (prepared.route, prepared.layer_text) == ("image", None)
    assert operations.plain_text(opened(path), 0) == ""
    assert prepare(path, mode="always").route == "text-layer"


@pytest.mark.parametrize(
    "text",
    [
        "XKCD-4471 QZ9 PQRW 88-KJ BXV FGHJ-2 WWKP ZZ-TOP GFX QWKY",
        "Strč prst skrz krk, w Szczebrzeszynie chrząszcz brzmi w trzcinie",
        "Мельница стоит там, где река сужается, и делает бумагу",
        "1,204.50 388 17.25 (90,311) 4% $560.00",
    ],
)
def test_unusual_but_honest_text_is_trusted(tmp_path, text):
    document = pymupdf.open()
    html_page(document, text)
    assert prepare(save(document, tmp_path / "a.pdf")).route == "text-layer"


@pytest.mark.parametrize("under", [False, True])
def test_good_ocr_is_kept_but_is_no_standard_for_a_model(tmp_path, under):
    path = with_ocr(tmp_path / "a.pdf", SENTENCE * 5, SENTENCE * 5, under)
    assert (prepare(path).route, prepare(path).layer_text) == ("text-layer", None)
    assert text_of(read_layer(path)) == (SENTENCE * 5).strip()


def test_noisy_ocr_is_refused_at_once(tmp_path):
    noisy = re.sub("ri|pa", "r^i.", SENTENCE) * 5
    assert prepare(with_ocr(tmp_path / "a.pdf", SENTENCE * 5, noisy)).route == "image"


@pytest.mark.parametrize("claimed", [SENTENCE.replace("e", "c") * 9, SENTENCE * 7])
def test_ocr_that_is_wrong_or_stops_short_is_refused_on_a_closer_look(tmp_path, claimed):
    path = with_ocr(tmp_path / "a.pdf", SENTENCE * (9 if "Thc" in claimed else 12), claimed)
    assert isinstance(read_layer(path), Reroute)


@pytest.mark.parametrize("outlined", [False, True])
def test_text_in_pictures_and_outlines_is_read_beside_the_layer(tmp_path, outlined):
    document = pymupdf.open()
    page = document.new_page(width=612, height=792)
    page.insert_text((72, 200), "This comes first, as digital text.", fontsize=14)
    page.insert_text((72, 400), "This comes last, as digital text.", fontsize=14)
    pictured = "These words are only in a picture."
    if outlined:
        svg = pymupdf.open(text_pdf(tmp_path / "b.pdf", [pictured]))[0].get_svg_image()
        paths = pymupdf.open("pdf", pymupdf.open("svg", svg.encode()).convert_to_pdf())
        page.show_pdf_page(pymupdf.Rect(0, 180, 612, 972), paths)
    else:
        page.insert_image(
            (60, 280, 460, 320), stream=encoded(page_image(pictured).crop((100, 165, 766, 231)))
        )
    path = save(document, tmp_path / "a.pdf")
    assert read_layer(path) == Reroute("the page has text in pictures or outlines")
    assert pictured not in text_of(read_layer(path, force=True))
    expected = f"This comes first, as digital text. {pictured} This comes last, as digital text."
    assert text_of(read_builtin(path, keep_layer=True)) == expected


@pytest.mark.parametrize(("count", "doubted"), [(3, False), (14, True)])
def test_many_unsure_labels_in_a_picture_are_a_doubt(tmp_path, monkeypatch, count, doubted):
    read_line = scan.read_line
    monkeypatch.setattr(
        scan, "read_line", lambda *a, **k: replace(read_line(*a, **k), confidence=0.85)
    )
    words = pymupdf.open().new_page(width=200, height=220)
    for number in range(count):
        words.insert_text((20, 20 + 14 * number), "Millstream")
    document = pymupdf.open()
    page = document.new_page()
    page.insert_textbox((72, 100, 540, 200), SENTENCE * 4)
    page.insert_image((100, 300, 300, 520), pixmap=words.get_pixmap(dpi=150))
    found = read_layer(save(document, tmp_path / "a.pdf"))
    reading = found.reading if isinstance(found, Reroute) else found
    assert [doubt.cause for doubt in reading.doubts] == ["misread-text"] * doubted


def test_reading_a_layer_does_not_change_what_a_model_is_shown(tmp_path):
    document = pymupdf.open()
    page = document.new_page()
    page.insert_text((72, 100), SENTENCE)
    page.draw_rect((72, 200, 300, 300), fill=(0.9, 0.1, 0.2, 0.1))
    path = save(document, tmp_path / "a.pdf")
    before = opened(path).page(0).draw(1)
    read_layer(path)
    assert (opened(path).page(0).draw(1) == before).all()


def test_formulas_go_to_a_model_only_if_there_is_one(tmp_path):
    document = pymupdf.open()
    html_page(document, f"<p>{SENTENCE}</p><p>∀x ∈ A: ∑ ∂f ≠ ∫ g ∧ ∇h ⊂ ∏ k ⊕ ∞</p>")
    path = save(document, tmp_path / "a.pdf")
    assert "formulas" in read_layer(path, has_model=True).reason
    assert "formulas" in read_layer(path).warnings[0]


@pytest.mark.parametrize(
    ("head", "result"), [("Vat", Reading), ("Vats in use today by kind", Reroute)]
)
def test_only_a_doubtful_table_goes_to_the_model(tmp_path, head, result):
    document = pymupdf.open()
    page = document.new_page()
    rows = [("Year", head, "" if result is Reroute else "Tub")]
    rows += [(str(1800 + n), str(3 * n), str(7 * n)) for n in range(6)]
    for number, row in enumerate(rows):
        for column, cell in enumerate(row):
            page.insert_text((72 + 80 * column, 200 + 16 * number), cell)
    assert isinstance(read_layer(save(document, tmp_path / "a.pdf"), has_model=True), result)
