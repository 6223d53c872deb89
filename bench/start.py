"""One text-layer page, from the command's start to its end."""

import json
import statistics
import time

from bench.harness import corpora
from bench.harness.figure import Figure, require

RUNS = 3
SETTLE_SECONDS = 5


def _timed(session, *arguments):
    began = time.monotonic()
    session.call(*arguments)
    return time.monotonic() - began


def _one_page(session, run):
    out = session.new_folder()
    seconds = run(corpora.book(1), out)
    [page] = json.loads((out / "book.pdf.json").read_bytes())["pages"]
    require(page["method"] == "text-layer", f"the page was read by {page['method']}")
    return seconds


def _median(session, what, run, **target):
    times = [run() for _ in range(session.scaled(RUNS))]
    note = "median of " + ", ".join(f"{seconds:.2f}" for seconds in times)
    return Figure(what, statistics.median(times), "s", note, **target)


def measure(session):
    def cold(corpus, out):
        return session.run("ocr", corpus, destination=out).seconds

    def warm(corpus, out):
        return _timed(session, "ocr", corpus.folder, out)

    yield _median(session, "Nothing running", lambda: _one_page(session, cold), at_most=15)
    with session.up():
        time.sleep(SETTLE_SECONDS)  # The runner is still importing when `up` returns.
        yield _median(session, "After `up`", lambda: _one_page(session, warm), at_most=4)
    yield _median(session, "`--help`", lambda: _timed(session, "--help"))
