"""The page check, on pages that the tests typeset."""

import io
import json
import random
from functools import cache

import numpy as np
import pymupdf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageChops, ImageFilter, ImageOps

from pagemill.core.blocks import WHOLE_PAGE, Block
from pagemill.documents.builtin.detection import Trace
from pagemill.documents.builtin.lines import Line, Word
from pagemill.documents.builtin.sifting import sift
from pagemill.documents.check.letters import Claim, Kind
from pagemill.documents.check.order import reading_order
from pagemill.documents.check.recognised import judge_lines
from pagemill.documents.worker import operations
from pagemill.kinds.ocr.parsers import parse
from tests.support.pages import opened, read_builtin, read_layer
from tests.support.shared import DATA, needs_shared_data

WORDS = """mill river paper town water wheel rags sheet summer winter master women price market
letter printer stone bridge horse field harvest parish council record account payment merchant
harbour linen cotton flood repair timber small great first every carried built found before after
between against never often the and of to in that was were with from for"""
RUSSIAN = "Мельница стоит там, где река сужается, и много лет делает бумагу из тряпья. "
HEAD = "The Quarterly Gazette of the Harbour Society and its Friends"


def prose(seed, words=32):
    return " ".join(random.Random(seed).choices(WORDS.split(), k=words)).capitalize() + "."


PARAGRAPHS = [prose(seed) for seed in range(5)]
TABLE = "<table>{}</table>".format(
    "".join(
        f"<tr><td>{word}</td><td>{row * 731 + 96}</td><td>{row * 17 + 3}.5</td></tr>"
        for row, word in enumerate(WORDS.split()[:8])
    )
)


def text(*paragraphs):
    return [Block("text", WHOLE_PAGE, paragraph) for paragraph in paragraphs]


@cache
def typeset(*columns, head=""):
    with pymupdf.open() as document:
        page = document.new_page(width=420, height=400)
        page.insert_text((30, 25), head, fontsize=8)
        width = 372 / len(columns)
        for number, html in enumerate(columns):
            box = (30 + number * width, 50, 18 + (number + 1) * width, 390)
            page.insert_htmlbox(box, html, css="* {font: 10pt serif} td {padding-right: 40pt}")
        return page.get_pixmap(dpi=150, colorspace="gray").pil_image()


def html(paragraphs):
    return "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)


def book():
    return typeset(html(PARAGRAPHS), head=HEAD)


def faded(image):
    return image.filter(ImageFilter.GaussianBlur(0.7)).point(lambda level: 200 + level // 8)


def plate(caption=""):
    noise = np.random.default_rng(0).integers(0, 256, (30, 40), np.uint8)
    page = typeset(f"<p style='margin-top: 270pt'>{caption}</p>").copy()
    page.paste(Image.fromarray(noise).resize((700, 500), Image.Resampling.BICUBIC), (80, 90))
    return page


@pytest.fixture
def check(tmp_path):
    def run(image, *replies, mode="sample", rotation=0):
        image.save(path := tmp_path / "page.png", compress_level=1)
        return operations.check(opened(path), 0, rotation, replies, mode)

    return run


def causes(verdict):
    return {doubt.cause for doubt in verdict.doubts}


def test_a_true_reply_is_believed_with_or_without_the_running_head(check):
    checked = check(book(), text(*PARAGRAPHS), text(HEAD, *PARAGRAPHS), mode="full")
    assert [verdict.doubts for verdict in checked.verdicts] == [(), ()]
    assert min(verdict.confidence for verdict in checked.verdicts) > 0.99
    assert not checked.no_writing


@pytest.mark.parametrize(
    ("order", "expected", "share"),
    [
        ("0134", {"skipped-text"}, 0.8),
        ("012", {"skipped-text"}, 0.6),
        ("012234", {"repeated-text"}, 0.83),
        ("012534", {"invented-text"}, 0.83),
        ("01534", {"skipped-text", "invented-text"}, 0.8),
        ("", {"skipped-text"}, 0),
    ],
)
def test_a_fault_is_named_and_lowers_the_confidence_by_its_size(check, order, expected, share):
    [verdict] = check(book(), text(*(prose(int(seed)) for seed in order))).verdicts
    assert causes(verdict) == expected
    assert verdict.confidence == pytest.approx(share, abs=0.07)


def test_skipped_print_is_marked_on_the_upright_page(check):
    sideways = book().transpose(Image.Transpose.ROTATE_90)
    [doubt] = check(sideways, text(*PARAGRAPHS[1:]), rotation=90).verdicts[0].doubts
    left, top, right, bottom = doubt.box
    assert left < 0.1 and right > 0.8 and 0.1 < top < bottom < 0.3


def test_a_doubled_block_is_marked_by_its_own_box(check):
    box = (0.1, 0.7, 0.9, 0.8)
    reply = [*text(*PARAGRAPHS[:4]), *[Block("text", box, PARAGRAPHS[4])] * 2]
    assert [doubt.box for doubt in check(book(), reply).verdicts[0].doubts] == [box]


def test_a_refrain_that_the_page_repeats_must_be_repeated(check):
    song = [PARAGRAPHS[0], PARAGRAPHS[1], PARAGRAPHS[2], PARAGRAPHS[1]]
    whole, short = check(typeset(html(song)), text(*song), text(*song[:3])).verdicts
    assert (causes(whole), causes(short)) == (set(), {"skipped-text"})


def test_the_reply_with_fewer_wrong_letters_is_chosen(check):
    slips = text(*(paragraph.replace("er", "em") for paragraph in PARAGRAPHS))
    checked = check(book(), slips, text(*PARAGRAPHS))
    assert checked.best == 1
    assert [causes(verdict) for verdict in checked.verdicts] == [{"misread-text"}, set()]
    assert checked == check(book(), slips, text(*PARAGRAPHS))


def test_skewed_columns_and_a_table_may_come_in_any_order(check):
    page = typeset(html(PARAGRAPHS[:3]), html(PARAGRAPHS[3:4]) + TABLE)
    page = page.rotate(2, Image.Resampling.BICUBIC, fillcolor=255)
    reply = [Block("table", WHOLE_PAGE, TABLE), *text(PARAGRAPHS[3], *PARAGRAPHS[:3])]
    whole, without_table = check(page, reply, reply[1:]).verdicts
    assert (causes(whole), causes(without_table)) == (set(), {"skipped-text"})


def test_formulas_figures_and_their_labels_need_not_match(check):
    formula = "<p>α<sup>2</sup> + ∑ β<sub>k</sub> = √(x − y) ≤ 4πr<sup>3</sup> + sin(2θ)</p>"
    page = typeset(html(PARAGRAPHS[:2]) + formula + html(PARAGRAPHS[2:3]) + TABLE)
    latex = r"\alpha^{2} + \sum \beta_{k} = \sqrt{x - y} \leq 4 \pi r^{3} + \sin(2\theta)"
    reply = [
        *text(*PARAGRAPHS[:2]),
        Block("formula", WHOLE_PAGE, latex),
        *text(PARAGRAPHS[2]),
        Block("figure", (0, 0.55, 1, 1), prose(9)),
    ]
    assert check(page, reply).verdicts[0].doubts == ()


def test_a_page_of_prose_may_not_be_called_a_figure(check):
    [verdict] = check(book(), [Block("figure", (0, 0, 1, 0.99), "")]).verdicts
    assert causes(verdict) == {"skipped-text"}


@pytest.mark.parametrize("page", [plate, lambda: faded(ImageOps.mirror(book()))])
def test_a_plate_and_show_through_have_no_writing(check, page):
    checked = check(page(), text(PARAGRAPHS[0]))
    assert checked.no_writing
    assert checked.verdicts[0].confidence == 0


def test_faint_print_is_writing(check):
    checked = check(faded(book()), text(*PARAGRAPHS))
    assert not checked.no_writing
    assert checked.verdicts[0].confidence > 0.98


def test_a_single_faint_line_among_show_through_is_writing(check):
    line = "Given to Mary in 1871"
    written = typeset(f"<p style='margin-top: 300pt; text-align: center'>{line}</p>")
    written = written.point(lambda level: 170 + level // 3)
    page = ImageChops.darker(written, faded(ImageOps.mirror(book())))
    assert not check(page, text(line)).no_writing


def test_blurred_faint_print_in_an_unknown_script_is_writing(check):
    page = typeset(html([RUSSIAN * 8])).filter(ImageFilter.GaussianBlur(1.8))
    assert not check(page.point(lambda level: 150 + level // 4), text(RUSSIAN * 8)).no_writing


def test_a_plate_keeps_its_caption_and_gains_no_prose(check):
    caption = "Fig. 12. The old road above the valley."
    checked = check(plate(caption), text(caption, PARAGRAPHS[0]), text(caption))
    assert not checked.no_writing
    assert [causes(verdict) for verdict in checked.verdicts] == [{"invented-text"}, set()]


def test_an_unknown_script_is_judged_only_by_its_amount(check):
    checked = check(faded(typeset(html([RUSSIAN * 8]))), text(RUSSIAN * 8), text(RUSSIAN[:50]))
    assert not checked.no_writing
    assert [verdict.confidence for verdict in checked.verdicts] == [None, None]
    assert [causes(verdict) for verdict in checked.verdicts] == [set(), {"skipped-text"}]
    assert checked.best == 0


def test_a_translation_of_a_legible_page_is_doubted(check):
    [verdict] = check(book(), text(RUSSIAN * 12)).verdicts
    assert verdict.confidence < 0.1
    assert "skipped-text" in causes(verdict)


def scan_with_layer(path, paragraphs):
    typeset(html(PARAGRAPHS)).save(picture := io.BytesIO(), "PNG")
    with pymupdf.open() as document:
        page = document.new_page(width=420, height=400)
        page.insert_image(page.rect, stream=picture.getvalue())
        words = "\n\n".join(paragraphs)
        page.insert_textbox((30, 55, 390, 390), words, fontsize=10, fontname="tiro", render_mode=3)
        document.save(path)
    return path


def test_an_old_ocr_layer_is_checked_against_its_scan(tmp_path):
    good = read_layer(scan_with_layer(tmp_path / "good.pdf", PARAGRAPHS), force=True)
    slips = [paragraph.replace("e", "c") for paragraph in PARAGRAPHS]
    poor = read_layer(scan_with_layer(tmp_path / "poor.pdf", slips), force=True)
    assert good.confidence > 0.98 and not good.doubts
    assert poor.confidence < 0.93 and "misread-text" in causes(poor)


def test_a_digital_layer_is_exact(tmp_path):
    with pymupdf.open() as document:
        document.new_page().insert_textbox((50, 50, 500, 700), "\n\n".join(PARAGRAPHS))
        document.save(path := tmp_path / "digital.pdf")
    assert (read_layer(path).confidence, read_layer(path).doubts) == (1, ())


def test_the_builtin_reader_is_confident_only_of_what_it_can_read(tmp_path):
    typeset(html(PARAGRAPHS[:1])).save(clean := tmp_path / "clean.png")
    typeset(html([RUSSIAN * 2])).save(russian := tmp_path / "russian.png")
    good = read_builtin(clean)
    assert good.confidence > 0.99 and not good.doubts
    assert read_builtin(russian).confidence is None


def test_lines_that_the_builtin_reader_was_unsure_of_are_doubted():
    trace = Trace(np.array([(0.0, 0.0), (900.0, 0.0)]), 20)
    unsure = sift([Line(trace, [Word(PARAGRAPHS[0], 0, 1)], 0.95, 14, 2, inked=60)])
    confidence, [doubt] = judge_lines(unsure)
    assert 0.85 < confidence < 0.95 and doubt.cause == "misread-text"
    assert judge_lines(unsure, exact=3000) == (pytest.approx(0.995, abs=0.004), ())


@needs_shared_data
def test_fraktur_is_doubted_from_the_builtin_reader_but_not_when_it_is_right():
    scan = DATA / "scans" / "de_ocrd_clauren_mimil_1815_0031.jpg"
    reading = read_builtin(scan)
    assert 0.85 < reading.confidence < 0.96 and "misread-text" in causes(reading)
    truth = text(scan.with_suffix(".txt").read_text())
    [verdict] = operations.check(opened(scan), 0, 0, [truth], "sample").verdicts
    assert verdict.confidence > 0.98 and not verdict.doubts


@needs_shared_data
def test_each_faulty_reply_of_the_cases_is_doubted():
    folder = DATA / "cases" / "replies"
    found = {}
    for case in map(json.loads, (folder / "replies.jsonl").read_text().splitlines()):
        blocks = parse("det", case["reply"]).blocks
        checked = operations.check(opened(folder / case["file"]), 0, 0, [blocks], "sample")
        found[case["file"]] = causes(checked.verdicts[0])
    assert found == {
        "invented.jpg": {"invented-text"},
        "skipped.png": {"skipped-text"},
        "echo.png": {"repeated-text"},
    }


def test_a_claim_holds_letters_without_markup():
    claim = Claim(
        [
            Block("text", WHOLE_PAGE, "Die Muͤhle ſteht am Fluß, $\\frac{a}{b}$"),
            Block("table", WHOLE_PAGE, '<table><tr><td colspan="2">R&amp;D</td></tr></table>'),
            Block("figure", WHOLE_PAGE, "A mill"),
        ]
    )
    assert claim.letters == "diemuhlestehtamflusabrd"
    assert claim.kinds[-5:].tolist() == [Kind.TEXT, *[Kind.LOOSE] * 2, *[Kind.TABLE] * 2]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["text", "table", "formula"]), st.text())))
def test_a_claim_describes_each_of_its_letters(parts):
    claim = Claim([Block(label, WHOLE_PAGE, words) for label, words in parts])
    assert len(claim.letters) == len(claim.kinds) == len(claim.readable)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 300)] * 2, *[st.integers(1, 200)] * 2), min_size=1))
def test_reading_order_keeps_every_line_once(lines):
    boxes = np.array([(x, y, x + width, y + height / 10) for x, y, width, height in lines])
    assert sorted(reading_order(boxes)) == list(range(len(lines)))
