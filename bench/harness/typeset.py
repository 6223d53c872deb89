"""Seeded pages that Chromium typesets, so that their text, order and table cells are known."""

import html
import io
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pymupdf
from PIL import Image, ImageFilter

from bench.harness.figure import require

FONTS = ("serif", "sans-serif", "Liberation Serif", "Liberation Sans")
TABLE_STYLES = (
    "td, th { border: 0.5pt solid }",
    "table { border-block: 1pt solid } th { border-bottom: 0.5pt solid }",
    "tr:nth-child(even) { background: #e8e8e8 }",
    "",
)
HEADS = ("Quarterly Gazette of the Valley", "Proceedings of the Harbour Society", "Annual Survey")
FOOTS = ("Printed at Millbrook", "Second edition, revised", "Not for resale")
HEADINGS = ("Background", "Method of the inquiry", "What was found", "Open questions", "Summary")
ROWS = ("Linen", "Cotton rags", "Timber", "Lamp oil", "Iron nails", "Size and alum", "Coal")
COLUMNS = ("Bought", "Sold", "In store", "Price")
SCAN_DPI = 200


@dataclass(frozen=True)
class Page:
    path: Path
    paragraphs: list[str]
    """With the headings, in reading order."""
    table: list[list[str]]
    furniture: list[str]


def typeset(seed, words, folder):
    draw = random.Random(seed)
    at, paragraphs, body = draw.randrange(len(words) - 400), [], []
    for heading in draw.sample(HEADINGS, 3):
        paragraphs.append(heading)
        body.append(f"<h2>{heading}</h2>")
        for _ in range(2):
            start, at = at, at + draw.randint(35, 65)
            paragraphs.append(" ".join(words[start:at]))
            body.append(f"<p>{html.escape(paragraphs[-1])}</p>")
    names = draw.sample(COLUMNS, draw.randint(2, 4))
    table = [["Article", *names]]
    table += [
        [row, *(f"{draw.randint(10, 9999):,}" for _ in names)] for row in draw.sample(ROWS, 5)
    ]
    rows = "".join(
        "<tr>" + "".join(f"<t{'d' if number else 'h'}>{cell}" for cell in row)
        for number, row in enumerate(table)
    )
    furniture = [draw.choice(HEADS), draw.choice(FOOTS)]
    source = folder / f"{seed}.html"
    source.write_text(
        f"""<!doctype html><meta charset="utf-8"><style>
        @page {{ size: A4; margin: 0 }}
        body {{ font: {draw.choice((9, 9.5, 10))}pt/1.3 {draw.choice(FONTS)}; margin: 26mm 20mm }}
        section {{ columns: {1 + seed % 3}; column-gap: {draw.randint(5, 9)}mm;
                   text-align: {draw.choice(("left", "justify"))} }}
        h2 {{ font-size: 1.25em; break-after: avoid; text-align: left }}
        h2:first-child {{ margin-top: 0 }}
        table {{ border-collapse: collapse; margin: 7mm auto; width: {draw.randint(60, 100)}% }}
        td, th {{ padding: 2pt 6pt; text-align: right }} tr > :first-child {{ text-align: left }}
        header, footer {{ position: fixed; left: 20mm; font-size: 8pt }}
        header {{ top: 12mm }} footer {{ bottom: 12mm }} {TABLE_STYLES[seed % 4]}
        </style><header>{furniture[0]}</header><footer>{furniture[1]}</footer>
        <section>{"".join(body[:6])}</section><table>{rows}</table>
        <section>{"".join(body[6:])}</section>"""
    )
    return Page(_print(source), paragraphs, table, furniture)


def _print(source):
    path = source.with_suffix(".pdf")
    flags = "--headless", "--no-sandbox", "--no-pdf-header-footer", "--no-first-run"
    offline = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    places = f"--user-data-dir={source.parent / 'profile'}", f"--print-to-pdf={path}"
    command = ["chromium", *flags, *offline, *places, source.as_uri()]
    subprocess.run(command, check=True, capture_output=True)
    with pymupdf.open(path) as document:
        require(len(document) == 1, f"{path.name} overflows its page")
    return path


def scanned(page):
    """The same page as a slightly skewed and blurred JPEG, in a PDF with no text."""
    path = page.path.with_stem(f"{page.path.stem}-scan")
    with pymupdf.open(page.path) as document:
        image = document[0].get_pixmap(dpi=SCAN_DPI, colorspace="gray").pil_image()
    angle = random.Random(path.name).uniform(-0.7, 0.7)
    image = image.rotate(angle, Image.Resampling.BICUBIC, fillcolor=255)
    image.filter(ImageFilter.GaussianBlur(0.5)).save(buffer := io.BytesIO(), "JPEG", quality=70)
    with pymupdf.open() as document:
        sheet = document.new_page()
        sheet.insert_image(sheet.rect, stream=buffer.getvalue())
        document.save(path)
    return Page(path, page.paragraphs, page.table, page.furniture)
