"""What the built-in reader does with scripts that it lacks, raised digits and show-through."""

import psutil
import pymupdf
import pytest
from PIL import ImageFilter, ImageOps

from pagemill.core.errors import SettingsError
from pagemill.documents.builtin import language_packs
from tests.support.documents import html_page, photograph
from tests.support.ocr_jobs import SERVER, ocr_kind
from tests.support.pages import SENTENCE, read_builtin, text_of

AREA = pymupdf.Rect(40, 40, 440, 200)
MIXED = {
    "rus": ("The ship sailed from Архангельск in the spring.", "from Архангельск in"),
    "ell": ("The ship was named Ελευθερία by her owner.", "named Ελευθερία by"),
    "vie": ("Nhà máy nằm ở nơi dòng sông hẹp lại.", "nằm ở nơi"),
    "hin": ("यह कारखाना नदी के किनारे है", "कारखाना नदी"),
}


def picture(html):
    page = html_page(pymupdf.open(), html, rect=AREA)
    page.set_cropbox(pymupdf.Rect(0, 0, 480, 200))
    return photograph(page, 200)


def scan(tmp_path, html):
    picture(html).save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.mark.parametrize("pack", MIXED)
def test_one_line_in_another_script_is_a_doubt_until_its_pack_reads_it(tmp_path, pack):
    line, phrase = MIXED[pack]
    path = scan(tmp_path, f"<p>{SENTENCE * 2}</p><p>{line}</p>")
    reading = read_builtin(path)
    (doubt,) = [doubt for doubt in reading.doubts if doubt.cause == "unknown-script"]
    assert "--tesseract-languages" in doubt.message
    assert doubt.box[1] > reading.blocks[0].box[3] and doubt.box[3] - doubt.box[1] < 0.12
    if pack not in (language_packs.installed() or ()):
        pytest.skip(f"Tesseract's pack {pack} is not installed")
    reading = read_builtin(path, languages=[pack])
    assert phrase in text_of(reading) and text_of(reading).startswith(SENTENCE * 2)
    assert not reading.doubts and not reading.warnings


def test_accents_and_symbols_that_the_reader_knows_raise_no_doubt(tmp_path):
    text = "Die Mühle wächst, l'année très sèche: an angle α of 25 mm, “quoted” (twice)."
    reading = read_builtin(scan(tmp_path, text))
    assert "Mühle wächst" in text_of(reading)
    assert not reading.doubts and not reading.warnings


def test_raised_and_lowered_digits_do_not_join_their_number(tmp_path):
    html = (
        "<p>It takes 3 × 10<sup>4</sup> litres of H<sub>2</sub>O and 10<sup>-2</sup> tons in 1896,"
        " or 45<sup>12</sup> bales.</p><p>17<sup>3</sup></p><p>A4 and 10-2</p>"
    )
    text = text_of(read_builtin(scan(tmp_path, html)))
    for phrase in ("10⁴ litres", "H₂O", "10⁻² tons in 1896,", "45¹² bales", "17³", "A4 and 10-2"):
        assert phrase in text


def test_show_through_is_no_text_but_faint_print_is(tmp_path):
    faint = picture(SENTENCE * 3).filter(ImageFilter.GaussianBlur(1)).point(lambda v: 195 + v // 7)
    faint.save(tmp_path / "front.png")
    assert text_of(read_builtin(tmp_path / "front.png")) == (SENTENCE * 3).strip()
    back = ImageOps.mirror(faint)
    back.save(tmp_path / "back.png")
    reading = read_builtin(tmp_path / "back.png")
    assert (reading.blocks, reading.warnings, reading.doubts) == ([], (), ())
    back.paste(picture("The end of the first volume").crop((0, 100, 700, 170)), (0, 400))
    back.save(tmp_path / "both.png")
    assert text_of(read_builtin(tmp_path / "both.png")) == "The end of the first volume"


@pytest.mark.parametrize(
    ("hint", "packs"),
    [
        ("ru-RU", ["rus"]),
        ("gre; eng; Russian", ["ell", "rus"]),
        ("de-Latf", ["deu_latf"]),
        ("ru-Latn", []),
        ("en", []),
        ("hi", []),
    ],
)
def test_a_catalogues_language_chooses_among_installed_packs(monkeypatch, hint, packs):
    monkeypatch.setattr(language_packs, "installed", lambda: {"eng", "rus", "ell", "deu_latf"})
    assert language_packs.chosen([], hint) == packs


@pytest.mark.parametrize(
    ("present", "words"),
    [
        (None, "apt install tesseract-ocr tesseract-ocr-rus"),
        ({"eng"}, "no language pack named rus"),
    ],
)
def test_a_missing_program_or_pack_is_named(monkeypatch, present, words):
    monkeypatch.setattr(language_packs, "installed", lambda: present)
    with pytest.raises(SettingsError, match=words):
        language_packs.chosen(["rus"])
    (check,) = language_packs.checks(["rus"])
    assert check.ok is False and words in check.detail


def test_the_packs_are_part_of_the_recipe_only_if_given():
    (plain,), (named,) = ocr_kind().stages, ocr_kind(tesseract_languages="rus+ell, rus").stages
    assert named.recipe == plain.recipe | {"tesseract_languages": ["rus", "ell"]} != plain.recipe
    assert "tesseract_languages" not in plain.recipe


@pytest.mark.parametrize(("settings", "is_lower"), [({}, False), (SERVER, True)])
async def test_readers_have_a_low_priority_only_beside_an_engine(tmp_path, settings, is_lower):
    kind, own = ocr_kind(**settings), psutil.Process()
    before = set(own.children())
    try:
        await kind._pool.read_layer(scan(tmp_path, "a"), 0, has_model=False)
        (child,) = set(own.children()) - before
        assert (child.nice() > own.nice()) == (is_lower and own.nice() < 19)
    finally:
        await kind.close()
