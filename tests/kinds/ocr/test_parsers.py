import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pagemill.core.blocks import FURNITURE, WHOLE_PAGE
from pagemill.kinds.ocr.markdown import to_markdown
from pagemill.kinds.ocr.parsers import PARSERS
from tests.support.shared import DATA, needs_shared_data

COMMON = [
    "\n",
    "\n\n",
    "# ",
    "- ",
    "|",
    "---",
    "$$",
    "\\(",
    "\\)",
    "\ufdd0",
    "**",
    "```",
    "\x00",
    "\ud800",
]
TABLE = ["<table>", "</table>", "<tr>", "<td>", "</td>"]
TOKENS = {
    "det": [
        *["<|det|>text [1, 2, 3, 4]<|/det|>", "<|det|>title [1, 2, 3000, -4]<|/det|>"],
        *["<|det|>image [5, 6]<|/det|>", "<|ref|>table<|/ref|><|det|>[[1, 2, 3, 4]]<|/det|>"],
        *["<|det|>equation [1, 2, 3, 4]<|/det|>", "<|det|>", "<|/det|>", "<|ref|>", "<|/ref|>"],
        *["<PAGE>", "<｜end▁of▁sentence｜>"],
    ],
    "block": [
        *["<BLOCK>title<LEVEL1>[1, 2, 3, 4]<FORK>", "<BLOCK>append_text[1, 2, 3, 4]<FORK>"],
        *["<BLOCK>", "<FORK>", "<MERGE>", "<PAGE>"],
    ],
    "doctags": [
        *(
            f"<{slash}{name}>"
            for slash in ("", "/")
            for name in (
                "doctag",
                "text",
                "otsl",
                "picture",
                "caption",
                "inline",
                "formula",
                "code",
                "ordered_list",
                "list_item",
                "section_header_level_1",
                "page_footer",
            )
        ),
        *["<loc_1>", "<loc_1><loc_2><loc_3><loc_900>", "<fcel>", "<lcel>", "<ucel>", "<xcel>"],
        *["<nl>", "<_Python_>", "<page_break>", "<end_of_utterance>"],
    ],
    "lighton": ["![text+](1,2,3,4)", "![image](1,2,3,4)", "![title](9,2,3,4)"],
    "chandra": [
        *['<div data-bbox="1 2 3 4" data-label="Text">', '<div data-label="Page-Footer">'],
        *['<div data-bbox="9 -2 3000 4" data-label="Equation-Block">', "</div>", "<br/>"],
        *['<math display="block">', '<input type="checkbox">', "&amp;", "&#0;"],
        *(
            f"<{slash}{name}>"
            for slash in ("", "/")
            for name in ("p", "b", "i", "h2", "ul", "ol", "li", "math", "pre", "code")
        ),
    ],
    "paddle": ["<fcel>", "<ecel>", "<lcel>", "<ucel>", "<nl>", "<|LOC_12|>"],
    "markdown": ['<img src="images/bbox_9_2_3_4000.jpg" />', "![](figure)", "<|im_end|>"],
    "front-matter": ["<|im_end|>"],
}
LEAK = re.compile(r"<\||<｜|<(?:PAGE|BLOCK|FORK|MERGE|LEVEL|loc_|.cel>|nl>|_Py|/?doctag|/?otsl)")


def parsed(reply_format, reply):
    return [(b.label, b.text) for b in PARSERS[reply_format](reply).blocks]


def markdown(reply_format, reply):
    return to_markdown(PARSERS[reply_format](reply).blocks)


@pytest.mark.parametrize("reply_format", TOKENS)
@settings(max_examples=200, derandomize=True)
@given(data=st.data())
def test_any_mix_of_markup_keeps_its_words_and_leaks_no_token(reply_format, data):
    markup = st.sampled_from(TOKENS[reply_format]) | st.sampled_from(COMMON + TABLE)
    pieces = data.draw(st.lists(markup | st.none(), max_size=16))
    reply = "".join(piece or f" word{place}x " for place, piece in enumerate(pieces))
    blocks = PARSERS[reply_format](reply).blocks
    text = " ".join(block.text for block in blocks)
    assert re.findall(r"word\d+x", text) == re.findall(r"word\d+x", reply)
    body = " ".join(block.text for block in blocks if block.label not in FURNITURE)
    assert re.findall(r"word\d+x", to_markdown(blocks)) == re.findall(r"word\d+x", body)
    assert not LEAK.search(text + to_markdown(blocks))
    assert all(0 <= b.box[0] <= b.box[2] <= 1 and 0 <= b.box[1] <= b.box[3] <= 1 for b in blocks)


@pytest.mark.parametrize("reply_format", PARSERS)
@given(reply=st.text(st.characters(codec=None)))
def test_any_string_gives_markdown_that_can_be_stored(reply_format, reply):
    assert b"\x00" not in markdown(reply_format, reply).encode()


@pytest.mark.parametrize(
    ("reply_format", "reply"),
    [
        ("det", "<|det|>text [1, 2 and on it goes"),
        ("block", "<BLOCK>text[1, 2, 3, 4] and on it goes"),
        ("doctags", "A picture of a page."),
        ("front-matter", "A picture of a page."),
        ("front-matter", "---\nis_rotation_valid: false\nrotation_correction: 45\n---\nText"),
    ],
)
def test_another_format_is_not_understood(reply_format, reply):
    assert not PARSERS[reply_format](reply).understood


def test_unlimited_ocr():
    reply = (
        "<PAGE>Before\n<|det|>title [0, 0, 999, 1000]<|/det|>4.1 Method\n"
        "<|det|>list [1, 1, 9, 9]<|/det|>\n"
        "<|det|>text [1, 1, 9, 9]<|/det|>- so  \\( a_1<b_1 \\)  *is* $5\n"
        "<|det|>text [1, 1, 9, 9]<|/det|># 9 in line\n<|det|>text [1, 1, 9, 9]<|/det|>[Non-Text]\n"
        "<|det|>equation [1, 1, 9, 9]<|/det|>\\[\nx^2\n\\]\n"
        "<|det|>seal [__import__('os')]<|/det|>Approved<｜end▁of▁sentence｜>"
    )
    assert markdown("det", reply) == (
        "Before\n\n### 4.1 Method\n\n- so $a_1< b_1$ \\*is\\* \\$5\n\n"
        "\\# 9 in line\n\n$$x^2$$\n\nApproved"
    )
    blocks = PARSERS["det"](reply).blocks
    assert blocks[1].box == blocks[-1].box == WHOLE_PAGE
    assert blocks[-1].label == "seal"


def test_unlimited_ocr_through_a_server_that_drops_special_tokens():
    reply = "header [1, 2, 3, 4]Gazette\ntext [1, 2, 3, 4]Words"
    assert parsed("det", reply) == [("header", "Gazette"), ("text", "Words")]


def test_deepseek_ocr_may_write_a_table_after_its_caption():
    reply = (
        "<|ref|>table<|/ref|><|det|>[[0, 333, 333, 666], [333, 333, 999, 999]]<|/det|>\n"
        "<|ref|>table_caption<|/ref|><|det|>[[0, 0, 999, 333]]<|/det|>\n"
        "<center>Table **1** </center>\n\n<table><tr><td>A</td></tr></table>"
    )
    caption, table = PARSERS["det"](reply).blocks
    assert (caption.label, caption.text, caption.markdown) == ("caption", "Table 1", "Table **1**")
    assert table.box == pytest.approx((0, 1 / 3, 1, 1))


def test_unlimited_ocr_2():
    reply = (
        "<PAGE><BLOCK>title<LEVEL3>[0, 0, 500, 100]<FORK>Results\n"
        "<BLOCK>cross_text[0, 0, 500, 100]<FORK>It goes on<PAGE>"
    )
    assert markdown("block", reply) == "### Results\n\nIt goes on"
    assert PARSERS["block"](reply).blocks[0].box == (0, 0, 0.5, 0.1)


def test_lighton_ocr():
    reply = "![page_header](0,0,500,100)Gazette\n![title](0,0,9,9)\n# Ships\n![text+](0,0,9,9)On."
    assert parsed("lighton", reply) == [("header", "Gazette"), ("title", "Ships"), ("text", "On.")]


def test_doctags():
    at = "<loc_50><loc_100><loc_250><loc_500>"
    reply = (
        f"<doctag><page_header>{at}Gazette</page_header>\n"
        f"<section_header_level_1>{at}Ships</section_header_level_1>\n<text>{at}a <b> c</text>"
        f"<ordered_list><list_item>{at}one</list_item><list_item>{at}two</list_item></ordered_list>"
        f"<picture>{at}<logo><caption>{at}A flag</caption></picture>"
        f"<otsl>{at}<ched>A<lcel><ched>B<nl><fcel>1 < 2<ecel><ucel><nl></otsl>"
        f"<code>{at}<_Python_>x = 1</code><formula>{at}x ^ 2</formula>"
        f"<checkbox_selected>{at}Yes</checkbox_selected>"
    )
    assert markdown("doctags", reply).split("\n\n") == [
        "## Ships",
        "a &lt;b> c",
        "1. one\n2. two",
        "A flag",
        '<table><tr><th colspan="2">A</th><th rowspan="2">B</th></tr>'
        "<tr><td>1 &lt; 2</td><td></td></tr></table>",
        "```python\nx = 1\n```",
        "$$x ^ 2$$",
        "☑ Yes",
    ]
    assert {block.box for block in PARSERS["doctags"](reply).blocks} == {(0.1, 0.2, 0.5, 1)}


def test_markdown_from_a_chat_model():
    reply = (
        "<think>Hm.</think>```markdown\n<header>Gazette</header>\n# Ships\nA *fine* [day](http://x)."
        "\n* one\n  * two\n\n| a | b |\n|---|---|\n| 1 | 2 |\nAfter\n\n![A flag](http://x/y.png)\n\n12\n```"
    )
    assert parsed("markdown", reply) == [
        ("header", "Gazette"),
        ("title", "Ships"),
        ("text", "A fine day."),
        ("list_item", "- one"),
        ("list_item", "- two"),
        ("table", "| a | b |\n|---|---|\n| 1 | 2 |"),
        ("text", "After"),
        ("figure", "A flag"),
        ("page_number", "12"),
    ]
    assert "A *fine* [day](http://x).\n\n- one\n  - two\n\n| a |" in markdown("markdown", reply)


@pytest.mark.parametrize(("facts", "turn"), [("true 0", None), ("False 90", 270), ("false 0", 0)])
def test_olmocr(facts, turn):
    head = "---\nprimary_language: null\nis_rotation_valid: {}\nrotation_correction: {}\n---"
    result = PARSERS["front-matter"](head.format(*facts.split()) + "\nWords")
    assert (result.understood, result.turn, to_markdown(result.blocks)) == (True, turn, "Words")


@needs_shared_data
def test_the_recorded_replies_keep_every_word():
    paths = sorted((DATA / "model-outputs").glob("*.txt"))
    assert paths
    for path in paths:
        reply = path.read_text()
        result = PARSERS["block" if "ocr-2" in path.name else "det"](reply)
        text = " ".join(block.text for block in result.blocks)
        markup = r"<\|(?:ref|det)\|>.*?<\|/det\|>|<BLOCK>.*?<FORK>|<[^<>]+>"
        words = [re.findall(r"\w+", re.sub(markup, " ", source)) for source in (reply, text)]
        assert result.understood
        assert words[0] == words[1], path.name
        assert not LEAK.search(to_markdown(result.blocks))
