"""Bad replies, retries, fallbacks and the second model."""

import io
from dataclasses import replace

import PIL.Image
import pymupdf
import pytest

from pagemill.core.errors import InputError
from pagemill.core.messages import Reply
from pagemill.documents.pool import DocumentPool
from pagemill.documents.types import Reroute
from tests.support.documents import encoded, page_image, save, scan_pdf, text_pdf
from tests.support.ocr_jobs import SERVER, image_of, ocr_kind, replying, run_ocr

WORDS = (
    "The harbour master recorded every vessel that entered the estuary during the winter. "
    "Several captains complained about shifting sandbanks, missing buoys and careless pilots. "
    "Nobody answered their letters before spring, when another survey finally started."
)
LOOP = "and then the ship came in again " * 100


@pytest.fixture
def no_builtin_reader(monkeypatch):
    async def refuse(*arguments):
        raise InputError("damaged", "The built-in reader cannot read it either.")

    monkeypatch.setattr(DocumentPool, "read_builtin", refuse)


@pytest.fixture
def layer_needs_model(monkeypatch):
    read_layer = DocumentPool.read_layer

    async def reroute(pool, path, page, *, has_model, force=False):
        if force:
            return await read_layer(pool, path, page, has_model=has_model, force=force)
        return Reroute("it has formulas")

    monkeypatch.setattr(DocumentPool, "read_layer", reroute)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(LOOP, "loop"), (Reply("The harb", "length"), "cut-off"), (" \n", "empty-reply")],
    ids=["loop", "cut-off", "empty"],
)
async def test_a_failed_page_leaves_its_document_whole(tmp_path, no_builtin_reader, reply, cause):
    model = replying(reply, reply, reply, "Page two.")
    job = await run_ocr(scan_pdf(tmp_path / "a.pdf", [WORDS, "Page two."]), model)
    assert [page["status"] for page in job.pages] == ["failed", "done"]
    assert job.pages[0]["error"]["cause"] == cause
    marker = f"> **[pagemill: page 1 failed ({cause})]** Its text is missing."
    assert job.markdown == f"{marker}\n\nPage two.\n"
    assert [request.sampling.temperature for request in model.requests] == [0, 0.1, 0.2, 0]
    assert model.requests[0].loops(LOOP)


async def test_a_failed_scan_falls_back_on_the_built_in_reader(tmp_path):
    job = await run_ocr(scan_pdf(tmp_path / "a.pdf", [WORDS]), replying(LOOP), max_attempts=1)
    (page,) = job.pages
    assert (page["status"], page["fallback"]) == ("failed", "builtin")
    assert "harbour master" in page["text"]
    assert job.markdown.startswith("> **[pagemill: page 1 failed (loop)]** The text below is a")


async def test_skipped_text_is_caught_and_the_layer_stands_in(tmp_path, layer_needs_model):
    job = await run_ocr(text_pdf(tmp_path / "a.pdf", [WORDS]), replying(WORDS[:80]))
    (page,) = job.pages
    assert (page["error"]["cause"], page["fallback"]) == ("skipped-text", "text-layer")
    assert " ".join(page["text"].split()) == WORDS


async def test_the_text_of_a_picture_is_not_taken_for_an_invention(tmp_path):
    pictured = "Quarterly profits doubled because customers bought umbrellas in November. " * 6
    pictured += "Warehouse clerks counted twelve thousand raincoats, galoshes and hats. " * 12
    with pymupdf.open(text_pdf(tmp_path / "text.pdf", [WORDS * 3])) as document:
        picture = page_image(pictured, font_size=16).crop((0, 150, 1020, 900))
        document[0].insert_image(pymupdf.Rect(40, 320, 570, 720), stream=encoded(picture))
        path = save(document, tmp_path / "a.pdf")
    job = await run_ocr(path, replying(WORDS * 3 + pictured))
    assert (job.pages[0]["status"], job.pages[0]["method"]) == ("done", "model")


async def test_a_page_that_really_repeats_itself_is_no_loop(tmp_path, layer_needs_model):
    text = "Keep this label on the parcel. " * 70
    model = replying(text)
    job = await run_ocr(text_pdf(tmp_path / "a.pdf", [text]), model)
    assert job.pages[0]["status"] == "done"
    assert model.requests[0].loops is None


async def test_the_second_model_gets_only_what_the_first_failed(tmp_path):
    models = {"read": replying("One.", ""), "second_model": replying("Two.")}
    path = scan_pdf(tmp_path / "a.pdf", ["One.", "Two."])
    job = await run_ocr(path, models, second_model={**SERVER, "model": "larger"})
    assert [(p["text"], p["recipe"]) for p in job.pages] == [
        ("One.", "read"),
        ("Two.", "second_model"),
    ]
    assert len(models["second_model"].requests) == 1


async def test_a_page_taken_for_a_picture_gets_a_warning(tmp_path):
    job = await run_ocr(scan_pdf(tmp_path / "a.pdf", [WORDS]), replying("![](figure)"))
    assert (job.pages[0]["status"], job.markdown) == ("done", "")
    assert "only pictures" in job.pages[0]["warnings"][0]


def olmocr(upright, correction, text):
    facts = f"is_rotation_valid: {upright}\nrotation_correction: {correction}"
    return f"---\nprimary_language: en\n{facts}\nis_table: False\nis_diagram: False\n---\n{text}"


async def test_olmocr_is_shown_the_page_again_as_it_asks(tmp_path):
    model = replying(olmocr(False, 90, "garble"), olmocr(True, 0, "Upright."))
    path = scan_pdf(tmp_path / "a.pdf", [WORDS])
    job = await run_ocr(path, model, model_profile="olmocr", max_attempts=1)
    first, second = (PIL.Image.open(io.BytesIO(image_of(r).data)) for r in model.requests)
    assert (max(first.size), second.size) == (1288, first.size[::-1])
    assert (job.markdown, job.pages[0]["rotation"]) == ("Upright.\n", 270)


async def test_a_page_that_is_never_upright_is_kept_with_a_warning(tmp_path):
    model = replying(olmocr(False, 180, "The longer reading."), olmocr(False, 180, "Less."))
    job = await run_ocr(scan_pdf(tmp_path / "a.pdf", [WORDS]), model, model_profile="olmocr")
    assert (job.markdown, len(model.requests)) == ("The longer reading.\n", 2)
    assert "upright in no position" in job.pages[0]["warnings"][0]


async def test_the_boxes_of_tiles_are_fractions_of_the_page(tmp_path, monkeypatch):
    prepare = DocumentPool.prepare

    async def in_tiles(*arguments, **options):
        prepared = await prepare(*arguments, **options)
        boxes = [(0, 0, 1, 0.5), (0, 0.5, 1, 1), (0, 0.9, 1, 1)]
        return replace(prepared, tiles=[replace(prepared.tiles[0], box=box) for box in boxes])

    monkeypatch.setattr(DocumentPool, "prepare", in_tiles)
    tag = "<BLOCK>header[100, 0, 900, 100]<FORK>"
    model = replying(tag + "Running head", tag + "Middle of the page", "")
    path = scan_pdf(tmp_path / "a.pdf", [WORDS])
    job = await run_ocr(path, model, model_profile="unlimited-ocr-2", max_attempts=1)
    assert [(block["label"], block["box"]) for block in job.pages[0]["blocks"]] == [
        ("header", [0.1, 0, 0.9, 0.05]),
        ("text", [0.1, 0.5, 0.9, 0.55]),
    ]
    assert job.pages[0]["warnings"] == ["The model found nothing in 1 of the page's 3 tiles."]


def test_the_canary_is_a_tiny_request_of_the_usual_shape():
    canary = ocr_kind(engine="sglang").stages[0].canary("sglang")
    assert canary.ngram_guard and canary.keep_special_tokens and canary.extra["images_config"]
    assert canary.sampling.max_tokens < 10
    assert max(PIL.Image.open(io.BytesIO(image_of(canary).data)).size) < 100


@pytest.mark.parametrize(
    ("stored_reason", "status"),
    [("the page has text in pictures or outlines", "done"), ("it has formulas", "failed")],
)
async def test_a_reply_may_add_to_the_layer_only_for_text_in_pictures(
    tmp_path, monkeypatch, stored_reason, status
):
    async def reroute(*arguments, **options):
        return Reroute(stored_reason)

    monkeypatch.setattr(DocumentPool, "read_layer", reroute)
    reply = " ".join([WORDS, WORDS[::-1], WORDS.replace("e", "uq")])
    job = await run_ocr(text_pdf(tmp_path / "a.pdf", [WORDS]), replying(reply, reply, reply))
    assert job.pages[0]["status"] == status
