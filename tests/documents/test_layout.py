"""Layout on placed words, apart from any file."""

import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagemill.documents.layout.page import lay_out
from pagemill.documents.layout.pieces import PageWords, Rect, Text
from pagemill.documents.layout.wrapping import Unwrapper

TABLE = [("Item", "Sacks", "Price"), ("Rags", "12", "4.50"), ("Felt", "30", "0.75")]


def typed(*lines: str) -> list[Text]:
    """Words placed as on a typewriter, in the middle of a page."""
    found = [(row, word) for row, line in enumerate(lines) for word in re.finditer(r"\S+", line)]
    return [
        Text(
            72 + 4 * word.start(),
            200 + 12 * row,
            72 + 4 * word.end(),
            210 + 12 * row,
            word[0],
            10,
            order,
        )
        for order, (row, word) in enumerate(found)
    ]


def blocks(*lines: str, rules=()) -> list[tuple[str, str]]:
    layout = lay_out(PageWords(612, 792, typed(*lines), digital=False, rules=rules))
    return [(block.label, block.text) for block in layout.blocks]


@pytest.mark.parametrize(
    ("first", "second", "page", "expected"),
    [
        ("admix-", "ture", [], "admixture"),
        ("farm-", "yard", ["farm-yard"], "farm-yard"),
        ("Anglo-", "Saxon", [], "Anglo-Saxon"),
        ("state-of-the-", "art", [], "state-of-the-art"),
        ("pre-", "and post-war", [], "pre- and post-war"),
        ("a p-", "value", [], "a p-value"),
        ("the α-", "helix", [], "the α-helix"),
        ("vitamin-", "D", [], "vitamin-D"),
        ("a pH-", "sensitive dye", [], "a pH-sensitive dye"),
        ("long-", "term", [], "long-term"),
        ("inter-", "related", [], "interrelated"),
        ("up-", "to-date", [], "up-to-date"),
        ("at https://example.org/annual-", "report", [], "at https://example.org/annual-report"),
        ("mary@paper-", "mill.example", [], "mary@paper-mill.example"),
        ("www.example.", "org/rules", [], "www.example.org/rules"),
        ("see www.example.org.", "Then stop.", [], "see www.example.org. Then stop."),
        ("12–", "18", [], "12–18"),
        ("soft\u00ad", "ware", [], "software"),
        ("造纸", "厂", [], "造纸厂"),
    ],
)
def test_unwrapping(first, second, page, expected):
    assert Unwrapper([first, second, *page]).join(first, second) == expected


def test_an_indent_begins_a_paragraph_and_verse_keeps_its_lines():
    assert blocks(
        "   Rags are sorted and left to soften in the",
        "water until the hammers can beat them to pulp.",
        "   A mould is dipped in the vat and lifted out",
        "level, as the old rhyme has it:",
        "",
        "Rags make paper",
        "Paper makes money",
        "Money makes banks",
    ) == [
        (
            "text",
            "Rags are sorted and left to soften in the water "
            "until the hammers can beat them to pulp.",
        ),
        ("text", "A mould is dipped in the vat and lifted out level, as the old rhyme has it:"),
        ("text", "Rags make paper\nPaper makes money\nMoney makes banks"),
    ]


def test_a_wrapped_cell_stays_in_its_row_and_sparse_columns_stay_apart():
    assert blocks(
        "Date     Entry              Debit     Credit",
        "3 May    Rags from the      12.00           ",
        "         lower town                         ",
        "9 May    Paper sold                    40.00",
        "12 May   Alum                3.50           ",
    ) == [
        (
            "table",
            "| Date | Entry | Debit | Credit |\n| --- | --- | --- | --- |\n"
            "| 3 May | Rags from the lower town | 12.00 |  |\n"
            "| 9 May | Paper sold |  | 40.00 |\n| 12 May | Alum | 3.50 |  |",
        )
    ]


def test_a_grid_without_level_rules_still_has_rows():
    level = [Rect(68, y, 200, y + 0.5) for y in (198, 211, 248)]
    upright = [Rect(x, 198, x + 0.5, 248) for x in (68, 120, 200)]
    found = blocks(
        "Item         Count",
        "Rags         12",
        "Alum         3",
        "Felt         40",
        rules=level + upright,
    )
    assert found == [
        ("table", "| Item | Count |\n| --- | --- |\n| Rags | 12 |\n| Alum | 3 |\n| Felt | 40 |")
    ]


def test_a_large_initial_rejoins_its_word():
    initial = Text(50, 200, 70, 224, "T", 24)
    page = PageWords(
        612, 792, [initial, *typed("he mill stands where the", "river narrows.")], False
    )
    assert lay_out(page).blocks[0].text == "The mill stands where the river narrows."


def test_a_wide_table_is_not_cut_at_the_gutter_of_the_columns_around_it():
    columns = [
        "the rags are sorted and then       and the sheets are hung in a",
        "left to soften in the water        loft until they are dry, and",
        "until the hammers beat them        then are sized and pressed a",
        "to a pulp for the great vat        second time before the sale.",
    ]
    rows = [f"{name:15}{size:20}{price}" for name, size, price in TABLE]
    found = blocks(*columns, "", "", *rows, "", "", *columns)
    assert [label for label, _ in found] == ["text", "text", "table", "text", "text"]
    assert found[2][1].endswith("| Felt | 30 | 0.75 |")


def test_line_numbers_leave_the_text():
    lines = [f"{number:2}    and so the witness went on to say" for number in range(1, 13)]
    assert [label for label, _ in blocks(*lines)] == ["text", "page_number"]


TOKENS = [
    "12",
    "3.50",
    "mill",
    "The",
    "paper",
    "I",
    "a)",
    "1.",
    "•",
    "Table",
    "self-",
    "שלום",
    "紙",
    "$",
    "*",
]
words = st.builds(
    lambda column, row, text, size, bold, tilt: Text(
        22 * column,
        11 * row,
        22 * column + 0.45 * size * len(text),
        11 * row + size,
        text,
        size,
        bold=bold,
        tilt=tilt,
    ),
    st.integers(0, 9),
    st.integers(0, 14),
    st.sampled_from(TOKENS),
    st.sampled_from([6, 10, 10, 10, 24]),
    st.booleans(),
    st.sampled_from([0] * 12 + [45, 90]),
)
starts, lengths = (
    st.integers(0, 8).map(lambda n: 22 * n - 1),
    st.integers(1, 9).map(lambda n: 22 * n),
)
rules = st.builds(lambda x, y, n: Rect(x, y, x + n, y + 0.5), starts, starts, lengths) | st.builds(
    lambda x, y, n: Rect(x, y, x + 0.5, y + n), starts, starts, lengths
)
pictures = st.builds(lambda x, y, w, h: Rect(x, y, x + w, y + h), starts, starts, lengths, lengths)


def letters(text: str) -> Counter[str]:
    plain = re.sub(r"</?t\w+[^>]*>", "", text).translate(str.maketrans("¹²", "12"))
    return Counter(filter(str.isalnum, plain))


@given(
    st.lists(words, max_size=90),
    st.lists(rules, max_size=14),
    st.lists(pictures, max_size=2),
    st.booleans(),
)
def test_no_layout_loses_or_repeats_a_word(words, rules, pictures, digital):
    for order, word in enumerate(words):
        word.order = order
    layout = lay_out(PageWords(230, 190, words, digital, rules, pictures))
    assert letters(" ".join(block.text for block in layout.blocks)) == letters(
        " ".join(word.text for word in words)
    )
