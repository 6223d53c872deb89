import json

from hypothesis import given
from hypothesis import strategies as st

from pagemill.core.blocks import Block
from pagemill.reports.export.exporting import export
from pagemill.reports.export.page_labels import page_labels
from pagemill.reports.export.passages import passages
from tests.reports.export.test_export import query
from tests.support.destinations import Destination, block, page

BOX = (0.1, 0.1, 0.9, 0.3)


def title(text, level):
    return Block("title", BOX, text, level)


def chunks(tmp_path, name, *pages):
    destination = Destination(tmp_path / name, "ocr")
    destination.add_pages("book.pdf", *pages)
    export(destination.results(), str(tmp_path / name / "x"), "chunks")
    lines = (tmp_path / name / "x/pagemill-00000.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def test_passages_follow_headings_and_cite_printed_pages(tmp_path):
    def book(preface):
        return (
            page(1, preface),
            page(2, title("Birds", 1), title("Owls", 2), "They hunt.", block("11", "page_number")),
            page(3, block("12 BIRDS OF 1887", "header"), "By night.", title("Larks", 2), "Sing."),
        )

    rows = chunks(tmp_path, "first", *book("A preface."))
    assert [(row["text"], row["headings"], row["pages"], row["citation"]) for row in rows] == [
        ("A preface.", [], [1], "book.pdf, page 1 of the file"),
        (
            "# Birds\n\n## Owls\n\nThey hunt.\n\nBy night.",
            ["Birds", "Owls"],
            [2, 3],
            "book.pdf, pp. 11–12",
        ),
        ("## Larks\n\nSing.", ["Birds", "Larks"], [3], "book.pdf, p. 12"),
    ]
    sql = "select boxes[1].page, boxes[1].box[3] from read_json(?) where position = 3"
    assert query(sql, tmp_path / "first/x/*.jsonl") == [(3, 0.9)]
    again = chunks(tmp_path, "second", *book("Another preface. " * 400))
    assert [row["id"] for row in again[-2:]] == [row["id"] for row in rows[-2:]]
    assert len({row["id"] for row in again}) == len(again) > 4


def test_a_printed_number_needs_a_neighbour_that_continues_it():
    printed = ["iii", "iv", "", "1", "", "8", "4", "1887"]
    pages = [page(n, block(text, "page_number")) for n, text in enumerate(printed, 1)]
    pages[2]["label"] = "Plate A"
    assert page_labels(pages) == {1: "iii", 2: "iv", 3: "Plate A", 4: "1", 5: "2", 6: "3", 7: "4"}


def test_each_part_of_a_long_table_has_its_first_row_and_whole_spans():
    rows = '<tr><td rowspan="2">a</td><td>b</td></tr><tr><td>c</td></tr>' * 9
    head = "<table><tr><th>Name</th><th>Sum</th></tr>"
    found = passages(
        [(1, block("Table 1", "caption")), (1, block(f"{head}{rows}</table>", "table"))], 8
    )
    texts = [passage.text for passage in found]
    assert len(texts) > 2 and texts[0].startswith(f"Table 1\n\n{head}")
    assert all(head in text and text.count(">a<") == text.count(">c<") for text in texts)
    assert sum(text.count(">c<") for text in texts) == 9


@given(
    st.lists(st.tuples(st.sampled_from(["text", "title", "caption"]), st.integers(1, 60))),
    st.integers(5, 40),
)
def test_passages_hold_every_word_once_and_in_order(shapes, words):
    texts = [" ".join(f"w{n}x{i}" for i in range(size)) for n, (_, size) in enumerate(shapes)]
    blocks = [(1, block(text, label)) for text, (label, _) in zip(texts, shapes, strict=True)]
    found = " ".join(passage.text for passage in passages(blocks, words))
    assert found.replace("#", "").split() == " ".join(texts).split()
