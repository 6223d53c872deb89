"""Faulty replies to scans, from the scripted engine through the real check to DEST."""

import base64
import io
import json
import shutil

import pytest
from PIL import Image, ImageFilter, ImageOps

from pagemill.kinds.known_pages import known_text
from tests.support.documents import page_image, scan_pdf
from tests.support.mill import read_lines, wait_for
from tests.support.scripted_engine import ScriptedEngine, echo, image_urls
from tests.support.shared import DATA, needs_shared_data

CASES = DATA / "cases" / "replies"
PARAGRAPHS = [" ".join(known_text(number).split()[:45]) for number in range(3)]
TRUTH = "\n\n".join(PARAGRAPHS)
FIRST_REPLIES = {
    "honest": TRUTH,
    "skipped": PARAGRAPHS[0],
    "doubled": f"{TRUTH}\n\n{PARAGRAPHS[2]}",
    "show-through": "A wise miller oils the wheel before the flood, and sleeps well in April.",
}


def write_scans(folder):
    """Each has a width of its own, by which the engine knows it."""
    page = page_image(TRUTH)
    ghost = ImageOps.mirror(page).filter(ImageFilter.GaussianBlur(1.5))
    ghost = ghost.point(lambda grey: 195 + grey // 6)
    for place, name in enumerate(FIRST_REPLIES):
        image = ghost if name == "show-through" else page
        image.crop((0, 0, 1000 - 20 * place, 1000)).save(folder / f"{name}.png")


def first_reply(body):
    image = Image.open(io.BytesIO(base64.b64decode(image_urls(body)[0].partition(",")[2])))
    return [*FIRST_REPLIES.values()][round((1 - image.width / image.height) * 50)]


@pytest.mark.parametrize("has_second", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_faulty_replies_are_mended_or_doubted(mill, engine, has_second):
    write_scans(mill.source)
    engine.reply = first_reply
    with ScriptedEngine(lambda body: TRUTH) as second:
        table = {"server": second.url} if has_second else None
        outcome = mill.run("ocr", server=engine.url, verify="sample", second_model=table)
    pages = {name: mill.sidecar(f"{name}.png")["pages"][0] for name in FIRST_REPLIES}
    assert (outcome.exit_code, outcome.stats.pages_asked_again) == (0, 2)
    assert pages.pop("show-through")["text"] == ""
    honest = pages.pop("honest")
    assert (honest["doubts"], honest["language"]) == ([], "en")
    assert honest["confidence"] > 0.97
    if has_second:
        assert [(p["text"], p["doubts"]) for p in pages.values()] == [(honest["text"], [])] * 2
    else:
        causes = [page["doubts"][0]["cause"] for page in pages.values()]
        assert causes == ["skipped-text", "repeated-text"]
        assert pages["skipped"]["confidence"] < pages["doubled"]["confidence"] < 0.9


@pytest.mark.slow
@needs_shared_data
def test_the_recorded_cases_are_mended_or_doubted(mill, engine):
    for case in read_lines(CASES / "replies.jsonl"):
        shutil.copy(CASES / case["file"], mill.source)
        engine.reply = lambda body, case=case: case["reply"]
        outcome = mill.run("ocr", server=engine.url, model_profile="unlimited-ocr", verify="sample")
        [page] = mill.sidecar(case["file"])["pages"]
        text = " ".join(page["text"].split())
        is_mended = all(words in text for words in case["contains"]) and not any(
            words in text for words in case["lacks"]
        )
        assert outcome.exit_code == 0
        assert is_mended or page["doubts"], case["fault"]


@pytest.mark.slow
def test_replies_that_wait_for_the_check_outlast_a_kill(mill, pagemill, engine):
    scan_pdf(mill.source / "a.pdf", [f"{number}. {TRUTH}" for number in range(12)])
    engine.reply = lambda body: f"{TRUTH} {echo(body)[-5:]}"
    job = "ocr", "source", "out", "--server", engine.url, "--verify", "full", "--concurrency", 1
    process = pagemill.start(*job)
    wait_for(lambda: engine.count >= 8, 240)
    process.kill()
    pagemill.finish(process)
    ended = json.loads(pagemill(*job, "--json").out)
    assert (ended["pages"]["done"], ended["pages"]["doubtful"]) == (12, 0)
    assert engine.count <= 12 + 1
    worst = pagemill("doubts", "out", "--worst", 3, "--json").json
    assert [page["confidence"] for page in worst] == sorted(
        page["confidence"] for page in mill.sidecar("a.pdf")["pages"]
    )[:3]
