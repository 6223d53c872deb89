"""The share of 64 slots kept busy once warm: 4 s a page with a long tail, no --concurrency."""

import json
import math
import time
from dataclasses import replace

from bench.harness import corpora, peers
from bench.harness.figure import Figure, require
from bench.harness.meter import Meter
from bench.harness.session import (
    NO_TEXT_LAYER,
    OLMOCR_PROFILE,
    attached,
    require_running,
    scripted_engine,
    wait_until,
)

SLOTS, PAGE_SECONDS, SPREAD = 64, 4, 0.7
WARM_UP, WINDOW = 20, 30
SPARE_PAGES = 4 * SLOTS
H100_PAGES_PER_SECOND = 4.5


def _engine():
    return scripted_engine(slots=SLOTS, delay=PAGE_SECONDS, spread=SPREAD)


def _watch(name, engine, command, corpus, warm_up, window, **target):
    wait_until(lambda: engine.stats()["count"], command)
    time.sleep(warm_up)
    earlier = engine.stats(reset=True)["count"]
    time.sleep(window)
    stats = engine.stats()
    require_running(command)
    require(earlier + stats["count"] < corpus.units, f"{name} ran out of pages")
    note = (
        f"over {window} s, from {warm_up} s after the first request; "
        f"{stats['completed'] / window:.1f} pages/s, at most {stats['peak_in_flight']} in flight"
    )
    return Figure(name, 100 * stats["busy_share"], "%", note, **target)


def measure(session):
    times = session.scaled(WARM_UP), session.scaled(WINDOW)
    pages = sum(times) * SLOTS / PAGE_SECONDS + SPARE_PAGES
    corpus = corpora.page_sets(session.options.data, math.ceil(pages / corpora.SET_PAGES))
    with _engine() as engine, session.meter() as meter:
        flags = *attached(engine), *OLMOCR_PROFILE, *NO_TEXT_LAYER
        command = session.start(meter, "ocr", corpus.folder, session.new_folder(), *flags)
        yield _watch("pagemill", engine, command, corpus, *times, at_least=99.5)
    if session.options.peers:
        with _engine() as engine:
            line = peers.olmocr_command(engine, corpus, session.new_folder())
            with Meter() as meter:
                command = peers.start_peer(session, meter, line)
                yield _watch("olmOCR", engine, command, corpus, *times)


def measure_checked(session):
    """The same share at one H100's pace, 4.5 pages a second, while the check runs and may lag."""
    # No scripted reply fits its page, which is the check's worst case: it reads the most lines.
    times = session.scaled(2 * WARM_UP), session.scaled(2 * WINDOW)
    pages = sum(times) * H100_PAGES_PER_SECOND + SPARE_PAGES
    corpus = corpora.page_sets(session.options.data, math.ceil(pages / corpora.SET_PAGES))
    pace = {"slots": SLOTS, "delay": SLOTS / H100_PAGES_PER_SECOND, "spread": SPREAD}
    with scripted_engine(**pace) as engine, session.meter() as meter:
        out = session.new_folder()
        flags = *attached(engine), *OLMOCR_PROFILE, *NO_TEXT_LAYER, "--verify", "sample"
        command = session.start(meter, "ocr", corpus.folder, out, *flags)
        figure = _watch("pagemill", engine, command, corpus, *times, at_least=99)
        checked = json.loads(session.call("status", out, "--json"))["pages"]["done"]
        yield replace(figure, note=f"{figure.note}; {checked} pages had passed the check twice")
