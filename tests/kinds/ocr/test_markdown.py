import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pagemill.core.blocks import WHOLE_PAGE, Block
from pagemill.kinds.ocr.markdown import to_markdown

render = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render
PIECES = [
    *"<>&*_`~\\[]()!#-+=|:.$ \n\t",
    *["a", "b1", "1", "  ", "\n\n", "```", "~~~", "&lt;", "&#60;", "](", "]:", "![", "x@y.z"],
    *["<script>", "<img src=x onerror=y>", "<!--", "<b>", "<br>", "<table>", "</table>", "<td>"],
    *['<td onclick="y">', "http://x/y", "javascript:y", "](http://x/y)", "\r", "\x00", "\ud800"],
]
tricky = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
LABELS = ["text", "title", "list_item", "table", "formula", "code", "figure", "caption"]
HARMLESS = re.compile(
    r"</?(?:p|h\d|[ou]l|li|pre|code|blockquote|hr|br|em|strong|[bs]|table|t[rdh]|thead|tbody|a)"
    r'(?: (?:start|class|style)="[^"]*"| href="http://[^"]*"| /)?>'
)


def block(text, label="text", **more):
    return Block(label, WHOLE_PAGE, text, **more)


def shown(markdown):
    return "".join(html.unescape(re.sub("<[^>]*>", "", render(markdown))).split())


@settings(max_examples=600)
@given(tricky, st.sampled_from(["text", "title", "code"]))
def test_plain_text_is_shown_as_it_is(text, label):
    text = re.sub("[\x00\ud800]", "", text)
    assert shown(to_markdown([block(text, label)])) == "".join(text.split())


@settings(max_examples=600)
@given(
    st.lists(
        st.builds(block, tricky, st.sampled_from(LABELS), markdown=st.none() | tricky), max_size=3
    )
)
def test_no_blocks_give_scripts_images_or_bad_characters(blocks):
    markdown = to_markdown(blocks)
    assert b"\x00" not in markdown.encode()
    assert "<" not in HARMLESS.sub("", render(markdown))


@pytest.mark.parametrize(
    "text",
    [
        "It costs $5, or $6 with tax (see [31]); 3 < 4 & 5 > 2 * 1.",
        "Call snake_case_name in C:\\Users\\me, AT&T's #1 tool!",
        "Name: ________ Date: ________",
        "A note* and 1.5 kg - more or less ~ 3 lb.",
        "1984 was the year.\n-5 degrees",
    ],
)
def test_ordinary_prose_gets_no_backslashes(text):
    assert to_markdown([block(text)]) == text


def test_a_page():
    blocks = [
        block("Gazette", "header"),
        block("Winter\nships", "title", level=1),
        block("• one", "list_item"),
        block("2) two\nlines", "list_item"),
        block("", "figure"),
        block("\\[ a<b \\]", "formula"),
        block("x = 1\n```", "code"),
        block("| a |\n|---|\n| <i onclick=x> |", "table"),
        block("3", "page_number"),
    ]
    assert to_markdown(blocks, {4: "a.png"}) == (
        "# Winter ships\n\n- one\n2) two\n   lines\n\n![Figure](a.png)\n\n$$a< b$$\n\n"
        "````\nx = 1\n```\n````\n\n| a |\n|---|\n| &lt;i onclick=x> |"
    )


def test_a_table_keeps_its_spans_and_text_and_nothing_else():
    table = "<TABLE border=1>\n\n<tr><td colspan='2' onclick=\"x()\">a < b &amp; <script>c</script>"
    assert to_markdown([block(table, "table")]) == (
        '<table><tr><td colspan="2">a &lt; b &amp; &lt;script&gt;c&lt;/script&gt;</table>'
    )
