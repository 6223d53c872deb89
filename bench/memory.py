"""Peak memory of a command and its children, as the sum of their RSS, at two sizes.

The targets' own sizes need --full.
"""

import json
import signal
import time
from contextlib import suppress

import psutil

from bench.harness import corpora
from bench.harness.figure import Figure, require
from bench.harness.session import (
    NO_TEXT_LAYER,
    OLMOCR_PROFILE,
    attached,
    require_running,
    scripted_engine,
    wait_until,
)

MB = 10**6
LIMIT_MB = 1500
MOST_RECORDS_TO_FINISH = 50_000
WORK_SECONDS = 30


def _pdf(session, engine, pages):
    flags = *OLMOCR_PROFILE, *NO_TEXT_LAYER
    usage = session.run_on(engine, "ocr", corpora.book(pages), *flags, memory=True)
    return f"A PDF of {pages:,} pages", usage


def _files(session, engine, count):
    usage = session.run_on(engine, "correct", corpora.text_files(count), memory=True)
    return f"{count:,} text files", usage


def _jsonl(session, engine, count):
    corpus = corpora.records(count)
    [path] = corpus.folder.iterdir()
    name = f"A JSONL of {path.stat().st_size / MB:,.0f} MB"
    if count <= MOST_RECORDS_TO_FINISH:
        return name, session.run_on(engine, "correct", corpus, memory=True)
    usage = _spool_and_work(session, engine, corpus, path)
    return f"{name}, stopped {WORK_SECONDS} s after it was spooled", usage


def _spool_and_work(session, engine, corpus, path):
    def is_reading():
        with suppress(psutil.Error):
            return any(path.samefile(file.path) for file in _open_files(command, path.name))

    with session.meter(memory=True) as meter:
        places = corpus.folder, session.new_folder()
        command = session.start(meter, "correct", *places, *attached(engine))
        wait_until(is_reading, command)
        wait_until(lambda: not is_reading(), command, seconds=7200)
        time.sleep(WORK_SECONDS)
        require_running(command)
        command.signal(signal.SIGTERM)
        report = json.loads(command.finish(4))
    known = report["documents"]["done"] + report["documents"]["pending"]
    require(known >= corpus.units, f"only {known} of {corpus.units} records were spooled")
    require(report["chunks"]["done"], "no chunk was done")
    return meter.usage


def _open_files(command, name):
    return [file for file in psutil.Process(command.pid).open_files() if file.path.endswith(name)]


CASES = (
    (_pdf, 200, 3000),
    (_files, 2000, 100_000),
    (_jsonl, 10_000, 5000 * MB // corpora.RECORD_BYTES),
)
"""Each with its usual size and its full one."""


def _peak(name, usage):
    note = (
        f"PSS {usage.pss / MB:.0f} MB, and {usage.services_pss / MB:.0f} MB more in Postgres and "
        f"Prefect; {usage.cpu:.1f} s of CPU in {usage.seconds:.1f} s"
    )
    return Figure(name, usage.rss / MB, "MB", note, at_most=LIMIT_MB)


def measure(session):
    with scripted_engine() as engine:
        for run, usual, full in CASES:
            size = session.scaled(full if session.options.full else usual, least=10)
            name, small = run(session, engine, size // 10)
            yield _peak(name, small)
            name, large = run(session, engine, size)
            yield _peak(name, large)
            note = f"start-up included; memory grew {large.rss / small.rss:.2f}x"
            yield Figure("CPU for ten times the work", large.cpu / small.cpu, "x", note, at_most=10)
