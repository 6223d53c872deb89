"""The share of 64 slots kept busy once warm: 4 s a page with a long tail, no --concurrency."""

import math
import time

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
        yield _watch("pagemill", engine, command, corpus, *times, at_least=97)
    if session.options.peers:
        with _engine() as engine:
            line = peers.olmocr_command(engine, corpus, session.new_folder())
            with Meter() as meter:
                command = peers.start_peer(session, meter, line)
                yield _watch("olmOCR", engine, command, corpus, *times)
