"""Chunks a second for 250-word records, with the guard on and an engine that answers at once."""

from functools import partial

import psutil

from bench.harness import corpora, peers
from bench.harness.figure import Figure, require
from bench.harness.prose import mended
from bench.harness.session import scripted_engine
from bench.harness.slope import Slope
from tests.support.mill import read_lines

FEW, MANY = 1000, 11_000
DATATROVES = {"datatrove with checkpoints": True, "datatrove without": False}


def _run_pagemill(session, engine, corpus):
    out = session.new_folder()
    usage = session.run_on(engine, "correct", corpus, destination=out)
    results = read_lines(*out.glob("*/part-*.jsonl"))
    right = {r["id"] for r in results if r["corrected"] == mended(r["text"])}
    require(len(right) == corpus.units, f"pagemill mended {len(right)} of {corpus.units} records")
    return usage


def _contend(session, name, run):
    sizes = [corpora.records(session.scaled(size)) for size in (FEW, MANY)]
    with scripted_engine() as engine:
        process = psutil.Process(engine.pid)
        idle = sum(process.cpu_times()[:2])
        slope = Slope.of(partial(run, session, engine), *sizes)
        engine_cpu = (sum(process.cpu_times()[:2]) - idle) / (slope.few + slope.many)
    note = f"the engine took {engine_cpu * 1000:.2f} ms of the same cores for each"
    yield Figure(f"{name}, each further chunk", slope.rate, "chunks/s", note)
    yield Figure(f"{name}, whole command of {slope.many:,}", slope.whole_rate, "chunks/s")
    yield slope.cpu_figure(f"{name}, CPU for each further chunk")
    return slope


def measure(session):
    ours = yield from _contend(session, "pagemill", _run_pagemill)
    for name, resumable in DATATROVES.items() if session.options.peers else ():
        run = partial(peers.run_datatrove, resumable=resumable)
        theirs = yield from _contend(session, name, run)
        note = f"for each further chunk; {ours.whole_rate / theirs.whole_rate:.2f}x for the command"
        yield Figure(f"pagemill over {name}", ours.rate / theirs.rate, "x", note, at_least=1.5)
