import asyncio
import base64
import io
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pagemill.core.doubts import Doubt
from pagemill.core.errors import SettingsError
from pagemill.core.messages import Reply
from pagemill.documents.types import Geometry, Reason
from pagemill.reading import ResultItem
from pagemill.reports.review import write_review
from pagemill.reports.review.passages import differences, passages
from tests.support.browser import chromium
from tests.support.destinations import FAILED, Destination, block, page
from tests.support.documents import scan_image, text_pdf

KINDS = ("ocr", "correct", "generate")
HOSTILE = (
    "</p></script></style></title>\"'><script>window.ran=1</script>"
    "<img src=http://127.0.0.1:9/x onerror=window.ran=1><svg onload=window.ran=1>{{ 7*7 }}"
)


def shown(review):
    return {s.name: [card.item.name for card in s.cards] for s in review.sections}


def images(review):
    found = re.findall(r'src="data:image/webp;base64,([^"]+)"', Path(review.location).read_text())
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in found]


@given(st.text("ab ,\n"), st.text("ab ,\n"))
def test_differences_spell_both_texts(old, new):
    pieces = differences(old, new)
    assert "".join(text for mark, text in pieces if mark != "added") == old
    assert "".join(text for mark, text in pieces if mark != "removed") == new


def test_a_table_is_shown_row_by_row():
    table = "<table><tr><th>a</th><th>b</th></tr><tr><td>1 &lt; 2</td><td>3</td></tr></table>"
    [passage] = passages(ResultItem({}, "", page(1, block(table, "table"))))
    assert passage.pieces == [("same", "a │ b\n1 < 2 │ 3\n")]


def test_failed_and_doubtful_come_first_then_a_sample(tmp_path):
    destination = Destination(tmp_path, "ocr")
    destination.add_pages("good.pdf", *(f"Contents {'.' * 200} {n}" for n in range(50)))
    odd = [page(1, "a", warnings=["Turned."]), page(2), page(3, "~^% a" * 40)]
    destination.add_pages("odd.pdf", *odd, page(4, error=FAILED))
    destination.add_unopened("broken.pdf")
    review = write_review(destination.results(), sample=5)
    first = shown(review)
    assert review.location == str(destination.path / "_pagemill/review.html")
    assert first["failed"] == ["broken.pdf", "odd.pdf, page 4"]
    assert first["doubtful"] == [f"odd.pdf, page {n}" for n in (1, 2, 3)]
    assert review.to_json()["sample"] == {"shown": 5, "total": 50}
    assert review.without_image == 9
    assert shown(write_review(destination.results(), sample=5)) == first
    again = shown(write_review(destination.results(), sample=5, limit=1, seed=1))
    assert again["sample"] != first["sample"]
    assert len(again["doubtful"]) == 1


def test_the_least_confident_pages_are_chosen_and_come_first(tmp_path):
    destination, doubts = Destination(tmp_path, "ocr"), [Doubt("misread-text", "Words differ.")]
    levels = enumerate([0.9, None, 0.2, 0.95, 0.6], 1)
    destination.add_pages("a.pdf", *(page(n, "a", confidence=c, doubts=doubts) for n, c in levels))
    plate = page(3, reason=Reason.NO_WRITING)
    destination.add_pages("b.pdf", page(1, "a", confidence=1), page(2, "a", confidence=0.98), plate)
    names = shown(write_review(destination.results(), limit=3))
    assert names["doubtful"] == [f"a.pdf, page {n}" for n in (3, 5, 1)]
    assert names["sample"] == [f"b.pdf, page {n}" for n in (2, 1, 3)]


def test_images_are_turned_as_they_were_read_and_never_stale(tmp_path):
    destination = Destination(tmp_path, "ocr")
    for name in ("a.pdf", "changed.pdf"):
        text_pdf(destination.source / name, ["An upright page of text."] * 2)
        turned = page(2, "b", geometry=Geometry(792, 612, "pt", 90))
        destination.add_pages(name, page(1, "a", geometry=Geometry(612, 792, "pt")), turned)
    text_pdf(destination.source / "changed.pdf", ["Another"] * 2)
    scan_image(destination.source / "vol" / "1.png", "A member")
    member = page(1, "c") | {"member": {"index": 0, "name": "1.png", "page": 1}}
    destination.add_pages("vol", member, members=["vol/1.png"])
    review = write_review(destination.results(), str(tmp_path / "mine" / "r.html"))
    assert [image.width > image.height for image in images(review)] == [False, True, False]
    assert Path(review.location).read_text().count("has changed since it was read") == 2
    assert [path.name for path in (tmp_path / "mine").iterdir()] == ["r.html"]


async def test_lines_that_never_became_records_are_shown(tmp_path):
    destination = Destination(tmp_path, "correct")
    await destination.add_file("a.jsonl", '{"text": "a"}\n{"text"\n[1]\n')
    results = destination.results()
    [card] = write_review(results).sections[0].cards
    assert [note[:16] for note in card.notes] == ["bad-line: line 2", "bad-line: line 3"]
    assert results.left_out.counts == {"bad-line": 2}


def test_output_cannot_replace_a_result(tmp_path):
    destination = Destination(tmp_path, "ocr")
    with pytest.raises(SettingsError, match=r"\.html"):
        write_review(destination.results(), str(destination.path / "a.pdf.md"))


@pytest.fixture(scope="module")
def browser(reports):
    """After the reports, since Playwright holds this thread's event loop."""
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """One for each kind, with hostile text in every place that users or models fill."""
    kinds = {k: Destination(tmp_path_factory.mktemp(k), k, name=HOSTILE[:99]) for k in KINDS}
    name = HOSTILE.replace("/", "")
    scans = kinds["ocr"]
    text_pdf(scans.source / f"{name}.pdf", ["One", "Two"])
    blocks = block(HOSTILE, HOSTILE), block(HOSTILE, "table", (0.1, 0.5, 0.5, 0.75))
    doubts = [Doubt(HOSTILE, f"{HOSTILE}!", (0.2, 0.6, 0.5, 0.65))]
    first = page(1, *blocks, warnings=[HOSTILE], doubts=doubts, language=HOSTILE)
    scans.add_pages(f"{name}.pdf", first, "two")
    scans.add_unopened("broken.pdf")
    scans.store.write(name, b"")

    async def fill():
        records = [{"id": HOSTILE, "text": f"tbe {HOSTILE} \ud800"}]
        await kinds["correct"].add_file("a.jsonl", records, lambda text: f"the{text[3:]}")
        reply = Reply(HOSTILE, "length", HOSTILE, 1, 1)
        await kinds["generate"].add_file("a.jsonl", [{"prompt": "a", HOSTILE: 1}], lambda _: reply)

    asyncio.run(fill())
    return {kind: Path(write_review(made.results()).location) for kind, made in kinds.items()}


def opened(browser, path, **options):
    tab, events = browser.new_page(**options), []
    tab.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    tab.on("console", lambda message: events.append(message.text))
    tab.on("pageerror", lambda error: events.append(error.message))
    tab.goto(path.as_uri(), timeout=120_000)
    return tab, events


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("without_policy", [False, True])
def test_hostile_text_stays_text(reports, browser, kind, without_policy):
    tab, events = opened(browser, reports[kind], bypass_csp=without_policy)
    assert HOSTILE in tab.inner_text("main .text >> nth=-2" if kind == "ocr" else "main .text")
    assert tab.evaluate("[window.ran, document.scripts.length]") == [None, 1]
    assert events == [reports[kind].as_uri()]


def test_corrections_are_highlighted(reports, browser):
    tab, _ = opened(browser, reports["correct"])
    assert (tab.inner_text("del"), tab.inner_text("ins")) == ("tbe", "the")


def test_the_keyboard_reaches_every_card_and_block(reports, browser):
    tab, _ = opened(browser, reports["ocr"])
    visited = []
    for key in "jjjjk":
        tab.keyboard.press(key)
        visited.append(tab.evaluate("document.activeElement.id"))
    assert visited == ["failed-1", "doubtful-1", "sample-1", "sample-1", "doubtful-1"]
    for _ in ("the doubt's button", "the first block", "the second"):
        tab.keyboard.press("Tab")
    box, image = (tab.locator(s).bounding_box() for s in ("rect.lit", "#doubtful-1 img"))
    assert (box["y"] - image["y"]) / image["height"] == pytest.approx(0.5, abs=0.01)
    assert box["width"] / image["width"] == pytest.approx(0.4, abs=0.02)
    tab.keyboard.press("b")
    assert not tab.locator("rect.lit").is_visible()


def test_a_place_in_doubt_is_marked_and_the_page_zooms(reports, browser):
    tab, events = opened(browser, reports["ocr"], viewport={"width": 1280, "height": 800})
    card = tab.locator("#doubtful-1")
    assert card.locator(".in-doubt .label").all_inner_texts() == ["table"]

    def box(selector):
        return card.locator(selector).bounding_box()

    whole = box("img")["width"]
    card.get_by_role("button").click()
    frame, mark = box("figure"), box("rect.doubt")
    assert box("img")["width"] > 2.5 * whole
    for start, size in (("x", "width"), ("y", "height")):
        assert frame[start] <= mark[start] < mark[start] + mark[size] <= frame[start] + frame[size]
    tab.keyboard.press("z")
    assert box("img")["width"] == whole
    card.locator("figure").click(position={"x": 20, "y": 20})
    assert box("img")["width"] > 2 * whole
    assert events == [reports["ocr"].as_uri()]
