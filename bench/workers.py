"""The steady rate of 1, 2, 4 and 8 workers on one Postgres, each with a slow engine of its own."""

import json
import signal
import time
from contextlib import ExitStack

from bench.harness import corpora
from bench.harness.figure import Figure, require
from bench.harness.session import attached, require_running, scripted_engine, wait_until

FLEETS = (1, 2, 4, 8)
SLOTS, CHUNK_SECONDS, SPREAD = 16, 0.5, 0.2
WARM_UP, WINDOW = 5, 10
SPARE_SECONDS = 30
"""The first workers are at it while the last ones start."""


def _completed(engines):
    return sum(engine.stats()["completed"] for engine in engines)


def _done(session, out):
    return json.loads(session.call("status", out, "--json"))["chunks"]["done"]


def _steady_rate(session, out, engines, window):
    with session.meter() as meter:
        workers = [session.start(meter, "worker", out, "--server", e.url) for e in engines]
        earlier = [engine.stats()["count"] for engine in engines]
        for engine, count in zip(engines, earlier, strict=True):
            wait_until(lambda e=engine, count=count: e.stats()["count"] > count, *workers)
        time.sleep(WARM_UP)
        began, before = time.monotonic(), _completed(engines)
        time.sleep(window)
        rate = (_completed(engines) - before) / (time.monotonic() - began)
        require_running(*workers)
        for worker in workers:
            worker.signal(signal.SIGTERM)
        for worker in workers:
            worker.finish(4)
    return rate


def measure(session):
    window, capacity = session.scaled(WINDOW), SLOTS / CHUNK_SECONDS
    corpus = corpora.records(round(sum(FLEETS) * capacity * (WARM_UP + window + SPARE_SECONDS)))
    out, rates = session.new_folder(), {}
    with ExitStack() as stack:
        engines = [
            stack.enter_context(scripted_engine(slots=SLOTS, delay=CHUNK_SECONDS, spread=SPREAD))
            for _ in range(max(FLEETS))
        ]
        with session.meter() as meter:
            flags = *attached(engines[0]), "--plan-only"
            session.start(meter, "correct", corpus.folder, out, *flags).finish(0)
        for size in FLEETS:
            rate = rates[size] = _steady_rate(session, out, engines[:size], window)
            note = f"{rate:.1f} chunks/s over {window} s; the engines can do {size * capacity:.0f}"
            # Against the best rate for a worker so far, so that a slow first run flatters nobody.
            share = 100 * rate / (size * max(rates[n] / n for n in rates))
            yield Figure(f"Workers: {size}", share, "% linear", note, 90 if size > 1 else None)
        done, answered = _done(session, out), _completed(engines)
    require(done == answered, f"the engines answered {answered} requests for {done} chunks")
