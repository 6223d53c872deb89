"""Running heads, line numbers, titles, lists and code in digital PDFs."""

import pymupdf
import pytest

from pagemill.kinds.ocr.markdown import to_markdown
from tests.support.documents import save
from tests.support.pages import SENTENCE, read_layer

PROSE = [
    "The miller shall keep the race clear of weed and",
    "shall open the sluice at dusk on every day of",
    "the week, unless the river stands above the mark",
    "that is cut in the north pier of the old bridge,",
] * 4


def markdown(document, tmp_path):
    path = save(document, tmp_path / "a.pdf")
    return [to_markdown(read_layer(path, page).blocks) for page in range(len(document))]


def with_edges(*pages, size=9):
    """Pages of prose, each given as its head and its foot. A tab parts left from right."""
    document = pymupdf.open()
    for edges in pages:
        page = document.new_page(width=612, height=792)
        page.insert_textbox((72, 110, 540, 700), SENTENCE * 16, fontsize=11)
        for y, line in zip((42, 760), edges, strict=True):
            for x, part in zip((72, 450), line.split("\t"), strict=False):
                page.insert_text((x, y), part, fontsize=size)
    return document


def typed(*lines, font="helv"):
    """A page of lines, each a string or (indent, text, options)."""
    document = pymupdf.open()
    page = document.new_page(width=612, height=792)
    for number, line in enumerate(lines):
        indent, text, options = (0, line, {}) if isinstance(line, str) else line
        options = {"fontname": font, "fontsize": 11, **options}
        page.insert_text((100 + indent, 150 + 14 * number), text, **options)
    return document


@pytest.mark.parametrize(
    ("head", "foot"),
    [
        ("Journal of Rag Studies 12 (2019) 101-118", "104"),
        ("A. Miller et al.", "© 2019 The Paper Press. All rights reserved."),
        ("214\tTHE RAG TRADE", "https://doi.org/10.1000/182"),
        ("THE RAG TRADE 215", "Downloaded from example.org on 3 May 2020"),
        ("Water and wheels", "48 | A History of Paper"),
        ("Vol. 12, No. 3", "Page 2 of 9"),
    ],
)
def test_a_single_page_of_a_journal_or_book_loses_its_furniture(tmp_path, head, foot):
    assert markdown(with_edges((head, foot)), tmp_path) == [(SENTENCE * 16).strip()]


@pytest.mark.parametrize(
    "pages",
    [
        [("Receipt 58\tTill 2", "Paid $14.20"), ("Receipt 59\tTill 2", "Paid $9.75")],
        [("Delivery note 4410", "Weight 12 kg"), ("Delivery note 4411", "Weight 31 kg")],
        [("Batch 77-C\tTested 4 June 2021", "Keep away from children")],
        [("Certificate of analysis", "This water is not fit to drink.")],
        [("880214", "[4] Miller et al. Journal of Rag Studies, 2019.")],
    ],
)
def test_facts_at_a_pages_edge_stay(tmp_path, pages):
    for text, edges in zip(markdown(with_edges(*pages), tmp_path), pages, strict=True):
        assert all(part in text for line in edges for part in line.split("\t"))


def test_a_number_that_every_page_repeats_stays_on_the_first(tmp_path):
    pages = [(f"Invoice no. 5120\tPage {number} of 3", "Rag & Co") for number in (1, 2, 3)]
    body = (SENTENCE * 16).strip()
    assert markdown(with_edges(*pages), tmp_path) == [f"Invoice no. 5120\n\n{body}", body, body]


@pytest.mark.parametrize(
    ("count", "numbers", "x"),
    [
        (16, {4: 5, 9: 10, 14: 15}, 70),
        (16, {0: 1, 4: 5, 9: 10, 14: 15}, 70),
        (12, {2: 120, 7: 125}, 360),
        (7, {4: 5}, 70),
        (6, {line: line + 31 for line in range(6)}, 70),
    ],
)
def test_line_numbers_leave_the_text(tmp_path, count, numbers, x):
    document = typed(*PROSE[:count])
    for line, number in numbers.items():
        document[0].insert_text((x, 150 + 14 * line), str(number), fontsize=8)
    assert markdown(document, tmp_path) == [" ".join(PROSE[:count])]


def test_numbers_of_items_and_quantities_are_no_line_numbers(tmp_path):
    items = [
        "Sacks of white linen rags",
        "Barrels of alum from the coast",
        "Felts for the press",
    ] * 2
    for numbers in (range(1, 7), range(5, 35, 5)):
        document = typed(*items)
        for line, number in enumerate(numbers):
            document[0].insert_text((70, 150 + 14 * line), str(number))
        (text,) = markdown(document, tmp_path)
        assert [int(word) for word in text.split() if word.isdecimal()] == list(numbers)


def test_lists_nest_with_letters_and_drawn_bullets(tmp_path):
    document = typed(
        "1. Sort the rags",
        (20, "(a) take off every button and hook", {}),
        (20, "(b) cut the seams", {}),
        (52, "with the long knife", {}),
        (52, "away from the hand", {}),
        "2. Wash them",
        (20, "i. twice", {}),
    )
    document[0].draw_circle((143, 188.5), 1.8, fill=(0, 0, 0))
    document[0].draw_rect((141, 201, 144.5, 204.5), width=0.6)
    assert markdown(document, tmp_path)[0].splitlines() == [
        "1. Sort the rags",
        "   - (a) take off every button and hook",
        "   - (b) cut the seams",
        "     - with the long knife",
        "     - away from the hand",
        "2. Wash them",
        "   - i. twice",
    ]


@pytest.mark.parametrize("prose", [PROSE[:4], []])
def test_a_listing_keeps_its_blank_lines_indents_and_comments(tmp_path, prose):
    code = [
        "int weigh(int sacks) {",
        "    int total = 0;      // in kg",
        "    int left = sacks;   // to do",
        "",
        "",
        "        total += left;  // at last",
        "}",
    ]
    document = typed(*prose, "", *((0, line, {"fontname": "cour"}) for line in code))
    assert markdown(document, tmp_path)[0].endswith("\n".join(["```", *code, "```"]))


def test_the_entries_of_an_index_keep_their_lines(tmp_path):
    entries = ["alum, 12, 40", "beaters, 7", "couching, 31-33", "deckle, 9", "felts, 18, 22, 51"]
    assert markdown(typed(*entries), tmp_path) == ["\n".join(entries)]


@pytest.mark.parametrize(
    ("line", "options", "is_title"),
    [
        ("Duties of the miller.", {"fontname": "hebo"}, True),
        ("What the river owes to the mill and the town.", {"fontsize": 16}, True),
        ("Duties Towards the River", {}, True),
        ("IV. Duties of the miller", {}, True),
        ("He agreed to this.", {}, False),
        ("Dear Miss Adams,", {}, False),
    ],
)
def test_titles_may_end_in_a_full_stop_or_have_the_bodys_size(tmp_path, line, options, is_title):
    document = typed(*PROSE[:4], "", "", (0, line, options), "", *PROSE[:4])
    blocks = read_layer(save(document, tmp_path / "a.pdf")).blocks
    assert [block.text for block in blocks if block.label == "title"] == [line] * is_title
