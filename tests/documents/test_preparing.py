"""Blank pages, orientation, the size of what a model is shown, tiles and crops."""

import io
from itertools import pairwise

import numpy as np
import pymupdf
import pytest
from PIL import Image, ImageDraw

from pagemill.documents.types import View
from pagemill.documents.worker import operations
from tests.support.documents import html_page, page_image, photograph, save, scan_pdf, text_pdf
from tests.support.pages import SENTENCE, opened, prepare


def decoded(image) -> Image.Image:
    return Image.open(io.BytesIO(image.data))


def scanned(text: str, contrast: float = 0.8) -> Image.Image:
    """Grainy, unevenly lit paper with dust, punch holes and the scanner's black edge."""
    random = np.random.default_rng(0)
    ink = 255 - np.asarray(page_image(text, font_size=10), float)
    shades = random.normal(232, 3, ink.shape) + np.linspace(-10, 10, ink.shape[1]) - contrast * ink
    image = Image.fromarray(shades.clip(0, 255).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    for x, y in random.integers(50, 950, (20, 2)):
        draw.ellipse((x, y, x + 1, y + 1), fill=60)
    for y in (300, 900):
        draw.ellipse((40, y, 72, y + 32), fill=15)
    draw.rectangle((0, 0, 14, image.height), fill=10)
    return image


@pytest.mark.parametrize(
    ("text", "contrast", "route"),
    [("", 0.8, "blank"), ("7", 0.8, "image"), (SENTENCE, 0.15, "image")],
)
def test_only_a_page_without_writing_is_blank(tmp_path, text, contrast, route):
    scanned(text, contrast).save(tmp_path / "a.jpg")
    assert prepare(tmp_path / "a.jpg").route == route


@pytest.mark.parametrize("mode", ["auto", "never", "always"])
def test_a_blank_page_is_not_rendered(tmp_path, mode):
    prepared = prepare(text_pdf(tmp_path / "a.pdf", [""]), mode=mode, view=View(1000))
    assert (prepared.route, prepared.tiles) == ("blank", [])


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
@pytest.mark.parametrize("text", [SENTENCE * 12, "Clean rags wanted", SENTENCE.upper() * 9])
def test_scans_are_turned_upright(tmp_path, text, turn):
    upright = page_image(text)
    upright.rotate(turn, expand=True).save(tmp_path / "a.png")
    prepared = prepare(tmp_path / "a.png", view=View(max(upright.size)))
    assert prepared.geometry.rotation == turn
    assert (prepared.geometry.width, prepared.geometry.height) == upright.size
    assert np.array_equal(decoded(prepared.tiles[0].image), upright)


@pytest.mark.parametrize(
    "sentence",
    [
        "Мельница стоит там, где река сужается, и делает бумагу из тряпья. ",
        "הטחנה עומדת במקום שבו הנהר נעשה צר, והיא מייצרת נייר. ",
        "यह मिल उस जगह पर है जहाँ नदी संकरी हो जाती है। ",
        "造纸厂位于河流变窄的地方，多年来一直用破布制造纸张。",
    ],
)
def test_upright_pages_in_other_scripts_stay_upright(tmp_path, sentence):
    photograph(html_page(pymupdf.open(), sentence * 25)).save(tmp_path / "a.png")
    assert prepare(tmp_path / "a.png", view=View(1288)).geometry.rotation == 0


def test_a_view_sets_the_size_and_an_extra_turn(tmp_path):
    path = scan_pdf(tmp_path / "a.pdf", [SENTENCE * 12])
    for view, size in [
        (View(1288), (995, 1288)),
        (View(512), (396, 512)),
        (View(2048, turn=90), (2048, 1583)),
    ]:
        prepared = prepare(path, view=view)
        (tile,) = prepared.tiles
        assert (decoded(tile.image).size, decoded(tile.image).mode) == (size, "L")
        assert (tile.box, prepared.geometry.rotation) == ((0, 0, 1, 1), view.turn)
    width, height = decoded(prepare(path, view=View(2000, 500_000)).tiles[0].image).size
    assert 490_000 < width * height <= 500_000


def test_a_long_page_is_cut_between_its_lines(tmp_path):
    document = pymupdf.open()
    page = document.new_page(width=234, height=5000)
    page.insert_textbox((20, 20, 214, 4990), SENTENCE * 150, fontsize=10)
    lines = [line["bbox"] for block in page.get_text("dict")["blocks"] for line in block["lines"]]
    tiles = prepare(save(document, tmp_path / "a.pdf"), mode="never", view=View(1024)).tiles
    assert len(tiles) > 2
    assert all(max(decoded(tile.image).size) == 1024 for tile in tiles)
    assert all(above.box[3] <= below.box[1] for above, below in pairwise(tiles))
    for _, top, _, bottom in lines:
        assert any(
            tile.box[1] * 5000 < top + 4 and bottom - 4 < tile.box[3] * 5000 for tile in tiles
        )


def test_a_broadsheet_is_cut_column_by_column(tmp_path):
    document = pymupdf.open()
    page = document.new_page(width=1700, height=2400)
    for left in range(60, 1600, 400):
        page.insert_textbox((left, 60, left + 380, 2390), SENTENCE * 160, fontsize=9)
    tiles = prepare(save(document, tmp_path / "a.pdf"), mode="never", view=View(1024)).tiles
    columns = [int(((tile.box[0] + tile.box[2]) * 850 - 60) // 400) for tile in tiles]
    assert columns == sorted(columns)
    assert set(columns) == {0, 1, 2, 3}


def test_a_line_on_a_vast_page_is_found_and_shown_close_up(tmp_path):
    document = pymupdf.open()
    document.new_page(width=8000, height=8000).insert_text((4000, 6000), SENTENCE, fontsize=14)
    (tile,) = prepare(save(document, tmp_path / "a.pdf"), mode="never", view=View(1024)).tiles
    assert tile.box == pytest.approx((0.5, 0.75, 0.565, 0.75), abs=0.012)


def test_a_crop_is_cut_from_the_upright_page(tmp_path):
    upright = Image.new("RGB", (400, 200), "white")
    upright.paste("red", (300, 0, 400, 50))
    upright.rotate(90, expand=True).save(tmp_path / "a.png")
    crop = decoded(operations.crop(opened(tmp_path / "a.png"), 0, 90, (0.75, 0, 1, 0.25)))
    assert (crop.size, crop.getcolors()) == ((100, 50), [(5000, (255, 0, 0))])
    assert decoded(operations.crop(opened(tmp_path / "a.png"), 0, 0, (1, 1, 1, 1))).size == (1, 1)
