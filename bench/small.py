"""What a whole document costs where it is small: a text file, or one image."""

from functools import partial

from bench.harness import corpora
from bench.harness.figure import Figure, require
from bench.harness.meter import COMMAND
from bench.harness.prose import mended
from bench.harness.session import OLMOCR_PROFILE, REPLIES, scripted_engine
from bench.harness.slope import Slope

REPLY_SECONDS = 10
LONG_REPLIES = REPLIES.with_name("long_replies.py")


def _correct(session, engine, corpus):
    out = session.new_folder()
    usage = session.run_on(engine, "correct", corpus, destination=out)
    right = sum(
        (out / path.relative_to(corpus.folder)).read_text() == mended(path.read_text())
        for path in corpus.folder.rglob("*.txt")
    )
    require(right == corpus.units, f"{right} of {corpus.units} files were mended")
    return usage


def _files(session, name):
    sizes = [corpora.text_files(session.scaled(size)) for size in (500, 6500)]
    with scripted_engine() as engine:
        slope = Slope.of(partial(_correct, session, engine), *sizes)
    yield Figure(f"{name}, each further file", slope.rate, "files/s")
    yield slope.cpu_figure(f"{name}, CPU for each further file")
    return slope


def measure_files(session):
    """Text files of 250 words a second, with an engine that answers at once."""
    ours = yield from _files(session, "pagemill")
    for name, baseline in session.baselines.items():
        theirs = yield from _files(baseline, name)
        yield Figure(f"CPU of {name} over pagemill's", theirs.cpu / ours.cpu, "x")
        yield Figure(f"pagemill's rate over {name}'s", ours.rate / theirs.rate, "x", at_least=3)


def _images(session, name, **target):
    """The smaller run outlasts the first replies, from which the client learns their length."""
    sizes = [corpora.images(session.scaled(size)) for size in (500, 2000)]
    with scripted_engine(LONG_REPLIES, delay=REPLY_SECONDS, steps="token") as engine:
        slope = Slope.of(lambda c: session.run_on(engine, "ocr", c, *OLMOCR_PROFILE), *sizes)
    yield slope.cpu_figure(f"{name}, all processes")
    note = f"at {slope.rate:.0f} documents/s; what it spends on waiting counts for more if slower"
    yield Figure(f"{name}, its own process", slope.cpu_of(COMMAND) * 1000, "ms", note, **target)


def measure_images(session):
    """CPU for a document of one image, whose 1,000 tokens come one by one over 10 s."""
    yield from _images(session, "pagemill", at_most=12)
    for name, baseline in session.baselines.items():
        yield from _images(baseline, name)
