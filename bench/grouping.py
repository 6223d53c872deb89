"""Memory while a million images are listed with `--group folder`, in books of 200 pages."""

import os
from pathlib import Path

import psutil

from bench.harness.figure import Figure, require
from pagemill.core.environment import Environment
from pagemill.settings import JobSettings
from pagemill.source.listing import Listing
from pagemill.storage.job_stores import source_of

PAGES = 200
MB = 10**6


def _make_books(source, count):
    """Links are quicker to make than files."""
    for book in range(count):
        (folder := Path(source, f"book-{book:06}")).mkdir()
        (first := folder / "page-0000.jp2").touch()
        for page in range(1, PAGES):
            os.link(first, f"{folder}/page-{page:04}.jp2")


def measure(session):
    source, books = session.new_folder(), session.scaled(1_000_000 // PAGES, least=10)
    _make_books(source, books)
    places = {"source": str(source), "destination": str(session.new_folder())}
    settings = JobSettings(kind="ocr", group="folder", **places)
    listing = Listing(settings, source_of(settings, Environment()), lambda key: False)
    process, images, peaks = psutil.Process(), 0, [0, 0]
    before = process.memory_info().rss
    for batch in listing.batches(None):
        images += sum(len(item.members) for item in batch)
        is_later = images > books * PAGES / 10
        peaks[is_later] = max(peaks[is_later], process.memory_info().rss - before)
    require(images == books * PAGES, f"{images} of {books * PAGES} images were listed")
    yield Figure(f"Growth over the first {images // 10:,} images", peaks[0] / MB, "MB")
    yield Figure(f"Growth over all {images:,}", max(peaks) / MB, "MB")
    each = (max(peaks) - peaks[0]) / (0.9 * images)
    yield Figure("For each image after the first tenth", each, "bytes", at_most=10)
