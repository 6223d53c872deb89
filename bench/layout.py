"""pagemill's Markdown beside that of pymupdf4llm with Tesseract. Needs chromium and tesseract.

    python -m bench.layout SCANS [--pages 12] [--first 0]

The pages have one to three columns, four kinds of table, and a running head and foot. Their words
come from the true texts in SCANS. Each is read as a digital PDF, and again as a scan.
"""

import argparse
import asyncio
import re
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pymupdf4llm
from pymupdf4llm.ocr.tesseract_api import exec_ocr
from rapidfuzz import fuzz

from bench.documents import comparable, new_pool, read_page
from bench.harness.typeset import scanned, typeset
from bench.scans import normalised
from pagemill.kinds.ocr.markdown import to_markdown

LIKENESS = 80
PASSAGE_WORDS = 8


def by_pagemill(pages):
    async def read():
        async with new_pool() as pool:
            return [(await read_page(pool, page.path, 0))[1].blocks for page in pages]

    return map(to_markdown, asyncio.run(read()))


def by_peer(pages):
    options = {"header": False, "footer": False, "ocr_function": exec_ocr, "ocr_dpi": 300}
    return (pymupdf4llm.to_markdown(page.path, **options) for page in pages)


def words(text):
    return re.findall(r"[^\W_]+", comparable(text))


def table_rows(markdown):
    lines = re.sub(r"</t[dh]>", "|", re.sub(r"\s*<tr>\s*", "\n|", markdown)).splitlines()
    rows = (line.split("|") for line in lines if line.startswith("|"))
    return [[cell for cell in map(words, row) if cell] for row in rows]


def passages(page):
    for paragraph in map(words, page.paragraphs):
        for at in range(0, len(paragraph) - PASSAGE_WORDS + 1, PASSAGE_WORDS):
            yield " ".join(paragraph[at : at + PASSAGE_WORDS])


def judge(page, markdown):
    """For each measure, what was right and what could have been."""
    found = words(markdown)
    text, rows = " ".join(found), table_rows(markdown)
    truth = Counter(words(" ".join([*page.paragraphs, *map(" ".join, page.table)])))
    places = [fuzz.partial_ratio_alignment(passage, text) for passage in passages(page)]
    in_order = [
        min(a.score, b.score) >= LIKENESS and a.dest_start < b.dest_start
        for a, b in pairwise(places)
    ]
    dropped = [fuzz.partial_ratio(" ".join(words(f)), text) < LIKENESS for f in page.furniture]
    return {
        "words found": ((truth & Counter(found)).total(), truth.total()),
        "pages in order": (all(in_order), 1),
        "table rows exact": (sum([*map(words, r)] in rows for r in page.table), len(page.table)),
        "heads and feet dropped": (sum(dropped), len(dropped)),
    }


def compare(name, pages):
    for reader, read in (("pagemill", by_pagemill), ("pymupdf4llm", by_peer)):
        right, possible = Counter(), Counter()
        for page, markdown in zip(pages, read(pages), strict=True):
            for measure, (got, of) in judge(page, markdown).items():
                right[measure] += got
                possible[measure] += of
        scores = (f"{measure} {right[measure]}/{of}" for measure, of in possible.items())
        print(f"{name}, {reader}: {', '.join(scores)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pages", type=int, default=12)
    parser.add_argument("--first", type=int, default=0, help="the first page's seed")
    options = parser.parse_args()
    texts = sorted(options.folder.glob("en_*.txt"))
    if not texts:
        parser.error(f"{options.folder} holds no en_*.txt")
    prose = normalised(" ".join(text.read_text() for text in texts)).split()
    with tempfile.TemporaryDirectory() as scratch:
        seeds = range(options.first, options.first + options.pages)
        pages = [typeset(seed, prose, Path(scratch)) for seed in seeds]
        compare("digital", pages)
        compare("scanned", [scanned(page) for page in pages])


if __name__ == "__main__":
    main()
