"""KEY.md joins what runs over a page's end, and each page keeps its own text."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagemill.core.blocks import Block
from pagemill.kinds.base import Finished
from pagemill.kinds.ocr.assembly import document_markdown, page_entry
from pagemill.kinds.ocr.figures import PageFigures
from pagemill.kinds.ocr.page import Page

TOP, FOOT = (0.1, 0.1, 0.9, 0.3), (0.1, 0.6, 0.9, 0.9)
OPEN = "The rags are left to soften in"
HEAD = "| Item | Sacks |\n| --- | --- |\n"


def entries(*pages, running_heads=False):
    units = (
        Finished("page", number, 0, {}, "model", "r", Page(blocks).to_json())
        for number, blocks in enumerate(pages, 1)
    )
    return [page_entry(unit, None, PageFigures(), "model", running_heads) for unit in units]


def joined(*pages):
    return document_markdown(entries(*pages)).removesuffix("\n").split("\n\n")


def text(words, box=TOP, label="text"):
    return Block(label, box, words)


def table(markup, box=TOP):
    return Block("table", box, markup)


@pytest.mark.parametrize(
    ("end", "start", "whole"),
    [
        (OPEN, "water.", f"{OPEN} water."),
        (OPEN, "Dutch vats.", f"{OPEN} Dutch vats."),
        (f"{OPEN} the wa-", "ter.", f"{OPEN} the water."),
        (f"{OPEN} warm n-", "heptane.", f"{OPEN} warm n-heptane."),
        ("造纸" * 30, "厂" * 20, "造纸" * 30 + "厂" * 20),
        (f"{OPEN} water.", "pH is then measured.", None),
        (f"{OPEN} water.”³", "then", None),
        ("Signed by the miller", "and his son", None),
        ("The rags are sorted by hand today", "Paper is sold by the ream.", None),
    ],
)
def test_only_an_unfinished_sentence_goes_on(end, start, whole):
    assert joined([text(end, FOOT)], [text(start)]) == ([whole] if whole else [end, start])


def test_a_paragraph_passes_notes_and_furniture_and_pages_keep_their_text():
    pages = entries(
        [text(OPEN), text("¹ A note.", FOOT, "footnote"), text("7", FOOT, "page_number")],
        [text("Mills", label="header"), text("water for a week, and then go to the")],
        [text("hammers."), text("Next.")],
    )
    assert document_markdown(pages) == (
        f"{OPEN} water for a week, and then go to the hammers.\n\n¹ A note.\n\nNext.\n"
    )
    assert [page["text"] for page in pages[::2]] == [f"{OPEN}\n\n¹ A note.", "hammers.\n\nNext."]


def test_nothing_is_joined_across_a_blank_failed_or_edited_page():
    assert joined([text(OPEN)], [], [text("water.")]) == [OPEN, "water."]
    first, second = entries([text(OPEN)], [text("water.")])
    assert document_markdown([first, {**second, "edit": {}}]) == f"{OPEN}\n\nwater.\n"
    failed = {**second, "error": {"cause": "loop"}, "fallback": "builtin"}
    assert document_markdown([first, failed]).startswith(f"{OPEN}\n\n> ")


@pytest.mark.parametrize(
    "second",
    [
        [table(HEAD + "| Felt | 30 |\n| Alum | 3 |")],
        [table("| Felt | 30 |\n| --- | --- |\n| Alum | 3 |")],
        [table("|  |  |\n| --- | --- |\n| Felt | 30 |\n| Alum | 3 |")],
        [text("Table 2 (continued)", label="caption"), table(HEAD + "| Felt | 30 |\n| Alum | 3 |")],
    ],
)
def test_a_table_goes_on_under_one_head(second):
    pages = [text("Stores."), table(HEAD + "| Rags | 12 |", FOOT)], second
    third = [table(HEAD + "| Lime | 1 |"), text("End.")]
    rows = "| Rags | 12 |\n| Felt | 30 |\n| Alum | 3 |\n| Lime | 1 |"
    assert joined(*pages, third) == ["Stores.", HEAD + rows, "End."]


@pytest.mark.parametrize(
    "second",
    [
        [table("| Town | Mills |\n| --- | --- |\n| Ely | 3 |")],
        [table("| Felt | 30 | 4 |\n| --- | --- | --- |\n| Alum | 3 | 5 |")],
        [text("Table 3. Last year", label="caption"), table(HEAD + "| Felt | 30 |")],
    ],
)
def test_another_table_stays_apart(second):
    first = HEAD + "| Rags | 12 |"
    assert joined([table(first, FOOT)], second) == [first, *(block.text for block in second)]


def test_html_tables_join_with_their_heads_of_two_rows_and_with_pipe_tables():
    head = '<tr><th colspan="2">Stores</th></tr><tr><th>Item</th><th>Sacks</th></tr>'
    rows = [f"<tr><td>{name}</td><td>{n}</td></tr>" for n, name in enumerate("ABCD")]
    assert joined(
        [table(f"<table>{head}{rows[0]}</table>", FOOT)],
        [table(f"<table>{head}{rows[1]}</table>", FOOT)],
        [table("| C | 2 |\n| --- | --- |\n| D | 3 |")],
    ) == [f"<table>{head}{''.join(rows)}</table>"]


def test_running_heads_are_kept_on_request():
    page = [text("Mills", label="header"), text("Rags."), text("7", FOOT, "page_number")]
    assert document_markdown(entries(page, running_heads=True)) == "Mills\n\nRags.\n\n7\n"


SHAPES = [
    ("text", "w{} are left to soften in"),
    ("text", "Paper w{}."),
    ("list_item", "• w{} and other things to be had"),
    ("footnote", "¹ w{}"),
    ("title", "w{}"),
    ("table", HEAD + "| w{} | 12 |"),
    ("table", "<table><tr><td>w{}</td><td>4</td></tr></table>"),
]


@given(st.lists(st.lists(st.sampled_from(SHAPES), max_size=3), max_size=5))
def test_joining_loses_and_repeats_nothing(shapes):
    names = iter(range(100))
    pages = [[Block(label, FOOT, form.format(next(names))) for label, form in p] for p in shapes]
    found = re.findall(r"w(\d+)", document_markdown(entries(*pages)))
    assert sorted(map(int, found)) == list(range(sum(map(len, pages))))
