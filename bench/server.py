"""Your own server: pages and tokens a second, and the CPU that each page costs here."""

import json
import os

from bench.harness import corpora
from bench.harness.figure import Figure, require
from bench.harness.session import NO_TEXT_LAYER, OFFLINE
from bench.harness.slope import Slope

SETS = 40


def _ocr(session, source):
    options = session.options
    flags = ["--server", options.server, "--model", options.model, *NO_TEXT_LAYER]
    if options.model_profile:
        flags += ["--model-profile", options.model_profile]
    kept = ("PAGEMILL_API_KEY", "PAGEMILL_PDF_PASSWORD", "AWS_")
    environment = {k: v for k, v in session.environment.items() if k not in OFFLINE}
    environment |= {k: v for k, v in os.environ.items() if k.startswith(kept)}
    with session.meter() as meter:
        places = source, session.new_folder()
        command = session.start(meter, "ocr", *places, *flags, environment=environment)
        report = json.loads(command.finish(0, 3))
    return report, meter.usage


def measure(session):
    options = session.options
    require(options.server, "give --server and --model")
    source = options.source or corpora.page_sets(options.data, session.scaled(SETS)).folder
    _, small = _ocr(session, corpora.book(1).folder)
    report, large = _ocr(session, source)
    pages, run = report["pages"], report["run"]
    require(pages["done"] > 1, f"{pages['done']} pages were read, and {pages['failed']} failed")
    note = f"{pages['done']:,} done and {pages['failed']:,} failed in {run['seconds']:.0f} s"
    yield Figure("Pages, with warm-up and tail", pages["done"] / run["seconds"], "pages/s", note)
    yield Figure("Tokens, prompts included", run["tokens_per_second"], "tokens/s")
    yield Slope(1, small, pages["done"], large).cpu_figure("CPU for each further page")
