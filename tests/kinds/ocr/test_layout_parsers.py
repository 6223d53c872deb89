"""The replies of dots.mocr, OvisOCR, Chandra and PaddleOCR-VL."""

import html
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pagemill.core.blocks import WHOLE_PAGE
from pagemill.kinds.ocr.markdown import to_markdown
from pagemill.kinds.ocr.parsers import STRUCTURED, parse
from pagemill.kinds.repetition import has_loop

TABLE = "<table><tr><td>A</td><td>B</td></tr></table>"
NAMES = {
    "dots": {"text": "Text", "title": "Section-header", "header": "Page-header"},
    "ovis": {"text": "text", "title": "paragraph_title", "header": "header"},
    "chandra": {"text": "Text", "title": "Section-Header", "header": "Page-Header"},
}
seeded = settings(max_examples=60, derandomize=True)
each_format = pytest.mark.parametrize("reply_format", sorted(STRUCTURED))


def written(reply_format, regions):
    """The reply that a model would write for these categories, boxes and contents."""
    if reply_format == "chandra":
        return "".join(
            f'<div data-bbox="{" ".join(map(str, box))}" data-label="{name}">{content}</div>'
            for name, box, content in regions
        )
    key = "text" if reply_format == "dots" else "content"
    return json.dumps([{"bbox": box, "category": name, key: text} for name, box, text in regions])


def read(reply_format, *regions):
    parsed = parse(reply_format, written(reply_format, [(n, [1, 2, 3, 4], t) for n, t in regions]))
    assert parsed.understood
    return [block.label for block in parsed.blocks], to_markdown(parsed.blocks).split("\n\n")


words = st.lists(st.sampled_from(["mill", "Åbo", "紙", '"so"', "a < b", "R&D", "{x}"]), min_size=1)
spans = st.lists(st.integers(0, 999), min_size=2, max_size=2).map(sorted)
pages = st.lists(
    st.tuples(st.sampled_from(["text", "title", "header"]), spans, spans, words.map(" ".join)),
    min_size=1,
    max_size=6,
)


def reply_for(reply_format, page):
    quote = html.escape if reply_format == "chandra" else str
    regions = [
        (NAMES[reply_format][label], [x[0], y[0], x[1], y[1]], quote(text))
        for label, x, y, text in page
    ]
    return written(reply_format, regions)


@each_format
@seeded
@given(pages)
def test_a_page_comes_back_as_it_was_written(reply_format, page):
    parsed = parse(reply_format, reply_for(reply_format, page), (1400, 2800))
    across, down = (1400, 2800) if reply_format == "dots" else (1000, 1000)
    assert parsed.understood and not parsed.says_blank
    assert [(block.label, block.box, block.text) for block in parsed.blocks] == [
        (label, (x[0] / across, y[0] / down, x[1] / across, y[1] / down), text)
        for label, x, y, text in page
    ]


@each_format
@seeded
@given(pages, st.data())
def test_a_reply_that_stops_inside_a_region_is_not_understood(reply_format, page, data):
    reply = reply_for(reply_format, page)
    cut = reply[: data.draw(st.integers(1, len(reply) - 1))]
    assert parse(reply_format, cut).understood == cut.endswith("</div>")


@pytest.mark.parametrize("reply_format", ["dots", "ovis"])
@seeded
@given(
    st.recursive(
        st.none() | st.floats() | st.integers() | st.text(st.characters(codec=None), max_size=8),
        lambda inner: (
            st.lists(inner, max_size=4)
            | st.dictionaries(st.sampled_from(["bbox", "category", "text", "content"]), inner)
        ),
    )
)
def test_any_json_gives_blocks_on_the_page(reply_format, value):
    blocks = parse(reply_format, json.dumps([value])).blocks
    assert all(0 <= b.box[0] <= b.box[2] <= 1 and 0 <= b.box[1] <= b.box[3] <= 1 for b in blocks)
    assert b"\x00" not in to_markdown(blocks).encode()


@pytest.mark.parametrize(
    "reply",
    [
        "The page is blank.",
        '["Words"]',
        '{"error": "no"}',
        '[{"bbox": [1, 2, 3, 4], "category": "Text", "text": ["Words"]}]',
        '[{"bbox": [1, 2, 3, 4], "category": "Text"}]',
        "[" * 5000,
    ],
    ids=lambda reply: reply[-20:],
)
def test_json_of_another_shape_is_not_understood(reply):
    assert not parse("dots", reply).understood


@pytest.mark.parametrize("form", ["{}", '{{"layout": [{}]}}', "```json\n[{}]\n```"])
def test_a_region_may_come_alone_or_wrapped(form):
    parsed = parse("dots", form.format('{"bbox": "none", "category": "Text", "text": "Words"}'))
    assert parsed.understood
    assert [(block.box, block.text) for block in parsed.blocks] == [(WHOLE_PAGE, "Words")]


@pytest.mark.parametrize(
    ("image", "seen"), [((1697, 2400), (1708, 2408)), ((4000, 5657), (2800, 3976))]
)
def test_dots_boxes_are_pixels_of_the_image_as_the_engine_resizes_it(image, seen):
    reply = written("dots", [("Text", [0, 0, seen[0] // 2, seen[1] // 4], "Words")])
    assert parse("dots", reply, image).blocks[0].box == (0, 0, 0.5, 0.25)


def test_dots_mocr():
    labels, markdown = read(
        "dots",
        ("Page-header", "Gazette"),
        ("Title", "Ships"),
        ("Section-header", "### Pilots"),
        ("List-item", "* one *boat*"),
        ("Formula", "a_1 * b_2 * c"),
        ("Formula", "$$\nx^2\n$$"),
        ("Table", TABLE),
        ("Picture", None),
        ("Page-footer", "12"),
    )
    assert " ".join(labels) == "header title title list_item formula formula table figure footer"
    assert markdown == [
        *["# Ships", "### Pilots", "- one *boat*"],
        *["$$a_1 * b_2 * c$$", "$$x^2$$", TABLE],
    ]


def test_ovis_ocr_3():
    labels, markdown = read(
        "ovis",
        ("number", "12"),
        ("doc_title", "Ships"),
        ("display_formula", "\\frac{a}{b}"),
        ("formula_number", "(1)"),
        ("chart", '<img src="images/bbox_1_2_3_4.jpg" />'),
        ("figure_title", "Tides"),
        ("vision_footnote", "At noon."),
    )
    assert " ".join(labels) == "page_number title formula text figure caption footnote"
    assert markdown == ["# Ships", "$$\\frac{a}{b}$$", "(1)", "Tides", "At noon."]


def test_ovis_ocr_2_places_its_pictures():
    text, picture = parse("markdown", 'Words\n\n<img src="images/bbox_0_250_500_750.jpg" />').blocks
    assert (text.box, picture.label, picture.box) == (WHOLE_PAGE, "figure", (0, 0.25, 0.5, 0.75))


def test_chandra():
    labels, markdown = read(
        "chandra",
        ("Page-Header", "<p>Gazette</p>"),
        ("Section-Header", "<h3>Ships &amp;<br/>boats</h3>"),
        ("Text", "<p>A <b>fine</b> *day* for $5 and <math>a<b</math><sup>1</sup></p><p># 9</p>"),
        ("List-Group", "<ol><li>one<ul><li>• <i>in</i></li></ul></li><li><p>two</p></li></ol>"),
        ("List-Group", "<ol><li>7. own</li><li>(b) too</li></ol>"),
        ("Equation-Block", '<p><math display="block">x &lt; y &notx</math> (1)</p>'),
        ("Table", '<table border="1"><tr><td><math>a<b</math></td><td><a>B</a></td></tr></table>'),
        ("Form", '<p><input checked="" type="checkbox"/> Yes <input type="checkbox"> No</p>'),
        ("Code-Block", "<pre><code>if a &lt; b:\n    go()</code></pre>"),
        ("Footnote", "<script>alert(1)</script>"),
    )
    assert labels[:3] + labels[-3:] == ["header", "title", "text", "text", "code", "footnote"]
    assert markdown == [
        "### Ships & boats",
        "A **fine** \\*day\\* for \\$5 and $a< b$<sup>1</sup>",
        "\\# 9",
        "1. one\n    - *in*\n2. two\n7. own\n- (b) too",
        "$$x < y &notx$$",
        "(1)",
        "<table><tr><td>$a&lt; b$</td><td>B</td></tr></table>",
        "☑ Yes ☐ No",
        "```\nif a < b:\n    go()\n```",
        "&lt;script>alert(1)&lt;/script>",
    ]


def test_chandras_account_of_a_picture_is_not_the_pages_text():
    reply = written("chandra", [("Image", [0, 0, 500, 500], '<img alt="A > B"/>It shows a mill.')])
    (block,) = parse("chandra", reply).blocks
    assert (block.label, block.text) == ("figure", "A > B\nIt shows a mill.")
    assert to_markdown([block]) == ""


def test_paddle_ocr_vl():
    reply = "Let \\(a\\) be\n<fcel>A<lcel><nl>\n<fcel>1<ecel><nl>After\n\n\\[x^2\\]"
    assert to_markdown(parse("paddle", reply).blocks).split("\n\n") == [
        "Let $a$ be",
        '<table><tr><td colspan="2">A</td></tr><tr><td>1</td><td></td></tr></table>',
        "After",
        "$$x^2$$",
    ]


@each_format
def test_markup_neither_hides_a_loop_nor_looks_like_one(reply_format):
    def page(texts):
        name = NAMES[reply_format]["text"]
        return written(reply_format, [(name, [n, 7 * n, 90, 99], t) for n, t in enumerate(texts)])

    assert has_loop(page(["And then the ship came in again."] * 60))
    assert not has_loop(page([str(n * n * 37 % 1009) for n in range(250)]))
