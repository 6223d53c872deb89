"""The inputs. Each is made once and kept in the cache."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import orjson
import pymupdf
from PIL import Image, ImageChops

from bench.harness import prose as prose_module
from bench.harness.prose import misread, prose
from tests.support.documents import encoded, page_image, scan_pdf, text_pdf

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pagemill-bench"
REAL_PDFS = {
    "paper-plos-single-column.pdf": 6,
    "latex-two-column-table.pdf": 2,
    "long-irs-instructions.pdf": 4,
    "mixed-federal-register.pdf": 4,
    "scan-ccitt.pdf": 1,
    "scan-jpeg-book.pdf": 1,
}
"""How many pages are taken from the start of each."""
REAL_SCANS = (
    "de_ocrd_clauren_mimil_1815_0023.jpg",
    "de_ocrd_herder_geschichte03_1787_0007.jpg",
    "en_oldbooks_a013.png",
    "en_oldbooks_c020.png",
    "en_oldbooks_e021.png",
    "en_oldbooks_h020.png",
)
SET_PAGES = sum(REAL_PDFS.values()) + len(REAL_SCANS)
MASTER_SIZE = (3400, 4400)
MASTER_FORMATS = {
    "jp2": ("JPEG2000", {"irreversible": True, "quality_layers": [10], "tile_size": (1024, 1024)}),
    "tif": ("TIFF", {}),
}
RECORD_BYTES = 1500


@dataclass(frozen=True)
class Corpus:
    folder: Path
    units: int


def page_sets(data, sets):
    """Sets of the same 24 pages, two thirds born digital and one third scanned, each page with
    a mark of its own. They are real pages if there is a data folder."""

    def make(folder):
        for path in sorted(_originals(data).iterdir()):
            for number in range(sets):
                with pymupdf.open(path) as document:
                    for page in document:
                        _mark(page, number)
                    document.save(folder / f"{number:04}-{path.name}")

    return Corpus(_kept(f"{'real' if data else 'made'}-sets-{sets}", make), sets * SET_PAGES)


def masters(extension, count):
    """A letter page in colour at 400 dpi. Encoding is slow, so copies differ in a trailer alone."""

    def make(folder):
        for number in range(count):
            free_box = b"\0\0\0\x0cfree" + number.to_bytes(4)
            (folder / f"{number:04}.{extension}").write_bytes(_master(extension) + free_box)

    return Corpus(_kept(f"masters-{extension}-{count}", make), count)


def images(count):
    """A full page of print as a PNG of 1288 px. Copies differ in a trailer alone."""

    def make(folder):
        data = encoded(page_image(prose(0, 900), dpi=234, font_size=9).reduce(2))
        for number in range(count):
            (folder / f"{number:05}.png").write_bytes(data + number.to_bytes(4))

    return Corpus(_kept(f"images-{count}", make), count)


def book(pages):
    def make(folder):
        text_pdf(folder / "book.pdf", [prose(number, 400) for number in range(pages)])

    return Corpus(_kept(f"book-{pages}", make), pages)


def records(count):
    def make(folder):
        with (folder / "records.jsonl").open("wb") as file:
            for number in range(count):
                record = {"id": str(number), "text": misread(prose(number, 250))}
                file.write(orjson.dumps(record) + b"\n")

    return Corpus(_kept(f"records-{count}", make), count)


def text_files(count, words=250, heading=""):
    def make(folder):
        for number in range(count):
            path = folder / f"{number // 1000:03}" / f"{number:06}.txt"
            path.parent.mkdir(exist_ok=True)
            path.write_text(heading + misread(prose(number, words)))

    return Corpus(_kept(f"files-{count}-{words}-{heading.strip()}", make), count)


def _kept(name, make):
    """A change to the makers starts a new cache."""
    makers = Path(__file__).read_bytes() + Path(prose_module.__file__).read_bytes()
    folder = CACHE / "corpora" / hashlib.sha256(makers).hexdigest()[:8] / name
    if not folder.exists():
        unfinished = folder.with_name(f"{name}.unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        make(unfinished)
        unfinished.rename(folder)
    return folder


def _originals(data):
    def take(folder):
        for name, pages in REAL_PDFS.items():
            with pymupdf.open(data / "documents" / "files" / name) as document:
                document.select(range(pages))
                document.save(folder / name, garbage=3)
        with pymupdf.open() as document:
            for name in REAL_SCANS:
                with Image.open(data / "scans" / name) as image:
                    page = document.new_page(width=792 * image.width / image.height, height=792)
                page.insert_image(page.rect, filename=data / "scans" / name)
            document.save(folder / "scanned-book.pdf", deflate=True)

    def invent(folder):
        scans = SET_PAGES // 3
        text_pdf(folder / "paper.pdf", [prose(number, 450) for number in range(scans, SET_PAGES)])
        scan_pdf(folder / "scan.pdf", [prose(number, 300) for number in range(scans)])

    return _kept("real-originals", take) if data else _kept("made-originals", invent)


def _mark(page, number):
    """Dots in a corner. Words would give a scan a text layer."""
    page.wrap_contents()
    shape = page.new_shape()
    for bit in range(16):
        if (number + 1) >> bit & 1:
            shape.draw_rect(pymupdf.Rect(8 + 3 * bit, 8, 10 + 3 * bit, 10))
    shape.finish(color=None, fill=(0.5, 0.5, 0.5))
    shape.commit()


@cache
def _master(extension):
    def make(folder):
        page = page_image(prose(0, 400), dpi=400, font_size=12).resize(MASTER_SIZE)
        grain = Image.effect_noise(MASTER_SIZE, 4)
        bands = [ImageChops.add(page, grain, offset=-offset) for offset in (145, 155, 180)]
        name, options = MASTER_FORMATS[extension]
        (folder / "master").write_bytes(encoded(Image.merge("RGB", bands), name, **options))

    return (_kept(f"master-{extension}", make) / "master").read_bytes()
