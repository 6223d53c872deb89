"""All CPU for each further book scan whose reply is true, with the check and without."""

from functools import partial

import pymupdf
from PIL import Image

from bench.check import scans
from bench.harness import lookalikes, peers
from bench.harness.corpora import Corpus
from bench.harness.figure import Figure
from bench.harness.session import OLMOCR_PROFILE, scripted_engine
from bench.harness.slope import Slope


def _corpus(folder, pages):
    """Each scan as a PDF, with its true text as the subject, where the engine's script finds it."""
    for number, (path, text) in enumerate(pages):
        with pymupdf.open() as document, Image.open(path) as image:
            page = document.new_page(width=792 * image.width / image.height, height=792)
            page.insert_image(page.rect, filename=path)
            page.draw_rect((8 + number, 8, 10 + number, 10), color=(0.5, 0.5, 0.5))  # No two alike.
            document.set_metadata({"subject": text})
            document.save(folder / f"{number:04}.pdf", deflate=True)
    return Corpus(folder, len(pages))


def measure(session):
    if not session.options.data:
        print("  Left out, since it needs --data.")
        return
    pages = scans(session.options.data)
    many = pages * (1 + session.scaled(5))
    sizes = [_corpus(session.new_folder(), some) for some in (pages, many)]
    with scripted_engine(lookalikes.write_script(sizes[0], session.new_folder())) as engine:

        def run(verify, corpus):
            return session.run_on(engine, "ocr", corpus, *OLMOCR_PROFILE, "--verify", verify)

        checked = Slope.of(partial(run, "sample"), *sizes)
        yield checked.cpu_figure("pagemill, --verify sample")
        yield Slope.of(partial(run, "off"), *sizes).cpu_figure("pagemill, --verify off")
        if session.options.peers:
            theirs = Slope.of(partial(peers.run_olmocr, session, engine), *sizes)
            yield theirs.cpu_figure("olmOCR, which has no check")
            yield Figure("pagemill's CPU over olmOCR's", checked.cpu / theirs.cpu, "x", at_most=2)
