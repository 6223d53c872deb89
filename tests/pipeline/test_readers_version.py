"""A new version of the CPU's readers outdates no page that a model read."""

import pymupdf

from pagemill.kinds.ocr import stages
from pagemill.settings.choices import BackfillChoice
from tests.support.documents import scan_pdf, text_pdf

WORDS = "A sound page with enough words to be read from its text layer."


def test_raising_it_redoes_only_what_the_cpu_read(mill, engine, monkeypatch):
    scan_pdf(mill.source / "scan.pdf", ["The first scanned page. " * 20])
    text_pdf(mill.source / "text.pdf", [WORDS])
    scan_pdf(other := mill.source.parent / "other.pdf", ["Another scanned page. " * 20])
    with pymupdf.open(other) as mixed, pymupdf.open(mill.source / "text.pdf") as text:
        mixed.insert_pdf(text)
        mixed.save(mill.source / "mixed.pdf")
    settings = {"server": engine.url, "image_size": 256}
    assert mill.run("ocr", **settings).counts.pages.by_method == {"model": 2, "text-layer": 2}
    scan, before, requests = mill.sidecar("scan.pdf"), mill.sidecar("mixed.pdf"), engine.count

    monkeypatch.setattr(stages, "READERS_VERSION", stages.READERS_VERSION + 1)
    assert mill.run("ocr", **settings).counts.documents.outdated == 2
    outcome = mill.resume("backfill", BackfillChoice(outdated=True))

    assert (outcome.exit_code, outcome.counts.documents.outdated) == (0, 0)
    assert (engine.count, outcome.stats.pages_by_method["text-layer"]) == (requests, 2)
    after = mill.sidecar("mixed.pdf")
    assert (mill.sidecar("scan.pdf"), after["pages"][0]) == (scan, before["pages"][0])
    assert after["pages"][1]["recipe"] != before["pages"][1]["recipe"]
