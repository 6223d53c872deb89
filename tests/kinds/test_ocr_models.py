"""Pages read by models that answer with regions."""

import io
import json

import PIL.Image
import PIL.ImageDraw
import pytest

from tests.support.documents import page_image, scan_pdf
from tests.support.ocr_jobs import image_of, replying, run_ocr
from tests.support.pages import SENTENCE
from tests.support.text_jobs import FunctionModel

BLANK = [
    ("dots.mocr", "[]"),
    ("OvisOCR3", "[]"),
    ("chandra-ocr-2", '<div data-bbox="0 0 1000 1000" data-label="Blank-Page"></div>'),
]
WORDS = '[{"bbox": [1, 2, 3, 4], "category": "Text", "text": "Words"}]'


async def test_boxes_in_pixels_become_fractions_of_the_upright_page(tmp_path):
    def top_left_quarter(request):
        size = PIL.Image.open(io.BytesIO(image_of(request).data)).size
        box = [0, 0, *(round(side / 28) * 14 for side in size)]
        return json.dumps([{"bbox": box, "category": "Text", "text": "Words"}])

    path = scan_pdf(tmp_path / "a.pdf", [SENTENCE])
    (page,) = (await run_ocr(path, FunctionModel(top_left_quarter), model="dots.mocr")).pages
    assert page["blocks"] == [{"label": "text", "box": [0, 0, 0.5, 0.5], "text": "Words"}]


async def test_half_a_list_is_a_failed_attempt(tmp_path):
    model = replying(WORDS[:-1] + ', {"bbox": [1', WORDS)
    job = await run_ocr(scan_pdf(tmp_path / "a.pdf", [SENTENCE]), model, model="dots.mocr")
    assert (len(model.requests), job.markdown) == (2, "Words\n")


@pytest.mark.parametrize(("name", "reply"), BLANK, ids=[name for name, _ in BLANK])
async def test_a_stained_page_may_be_called_blank(tmp_path, name, reply):
    stained = PIL.Image.new("L", (850, 1100), 240)
    PIL.ImageDraw.Draw(stained).ellipse((300, 400, 520, 560), fill=90)
    stained.save(tmp_path / "a.png")
    model = replying(reply)
    (page,) = (await run_ocr(tmp_path / "a.png", model, model=name)).pages
    assert (page["status"], page["text"], len(model.requests)) == ("done", "", 1)
    assert page["warnings"] == ["The model says that the page is blank."]


async def test_a_page_of_print_may_not(tmp_path):
    page_image(SENTENCE * 12).save(tmp_path / "a.png")
    job = await run_ocr(tmp_path / "a.png", replying("[]", WORDS), model="dots.mocr")
    assert job.markdown == "Words\n"
