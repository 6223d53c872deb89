"""Scores Markdown against true Markdown, from 0 to 1, for its text, tables and headings."""

import unicodedata
from collections import Counter, defaultdict
from html.parser import HTMLParser
from itertools import count, pairwise, product

from markdown_it import MarkdownIt
from rapidfuzz import fuzz

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
SAME_HEADING = 80


class Structure(HTMLParser):
    """The letters and digits of a document, of each heading and of each table cell."""

    def __init__(self, markdown: str) -> None:
        super().__init__()
        self.text = ""
        self.headings: list[str] = []
        self.pairs: Counter[tuple[str, str, str]] = Counter()
        """Cells with text that are neighbours across or down, once empty ones are skipped."""
        self._cells: list[str] = []
        self._places: dict[tuple[int, int], int] = {}
        self._row = self._start = 0
        self.feed(RENDERER.render(markdown))

    def handle_data(self, data):
        self.text += "".join(filter(str.isalnum, unicodedata.normalize("NFKC", data).casefold()))

    def handle_starttag(self, tag, attrs):
        self._row += tag == "tr"
        if tag in (*HEADINGS, "td", "th"):
            self._start = len(self.text)
        if tag in ("td", "th"):
            left = next(column for column in count() if (self._row, column) not in self._places)
            rows, columns = (int(dict(attrs).get(name) or 1) for name in ("rowspan", "colspan"))
            for place in product(range(self._row, self._row + rows), range(left, left + columns)):
                self._places[place] = len(self._cells)
            self._cells.append("")

    def handle_endtag(self, tag):
        if tag in HEADINGS:
            self.headings.append(self.text[self._start :])
        elif tag in ("td", "th"):
            self._cells[-1] = self.text[self._start :]
        elif tag == "table":
            lines = defaultdict(list)
            for (row, column), cell in sorted(self._places.items()):
                if self._cells[cell]:
                    lines["across", row].append(cell)
                    lines["down", column].append(cell)
            found = {(way, *pair) for (way, _), line in lines.items() for pair in pairwise(line)}
            self.pairs.update(
                (way, self._cells[a], self._cells[b]) for way, a, b in found if a != b
            )
            self._places = {}


def scores(true_markdown: str, markdown: str) -> dict[str, float]:
    """Tables and headings are F1 scores, and are left out if the truth has none."""
    true, got = Structure(true_markdown), Structure(markdown)
    found = {"text": fuzz.ratio(true.text, got.text) / 100}
    if true.pairs:
        shared = (true.pairs & got.pairs).total()
        found["tables"] = 2 * shared / (true.pairs.total() + got.pairs.total())
    if true.headings:
        best = (max((fuzz.ratio(h, g) for g in got.headings), default=0) for h in true.headings)
        shared = min(sum(ratio >= SAME_HEADING for ratio in best), len(got.headings))
        found["headings"] = 2 * shared / (len(true.headings) + len(got.headings))
    return found
