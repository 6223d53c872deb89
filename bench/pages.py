"""CPU for each further page, at 1288 px and lossless, with an engine that answers at once."""

import json
from collections import Counter
from functools import partial

from bench.harness import corpora, lookalikes, peers
from bench.harness.figure import Figure, require
from bench.harness.session import NO_TEXT_LAYER, OLMOCR_PROFILE, attached, scripted_engine
from bench.harness.slope import Slope

MASTERS = {"jp2": "JPEG 2000 at 10:1", "tif": "uncompressed TIFF"}


def _sets(session, further):
    """pagemill gets more sets than olmOCR, or the noise of start-up would hide their cost."""
    return (corpora.page_sets(session.options.data, n) for n in (1, 1 + session.scaled(further)))


def _ocr(session, engine, corpus):
    return session.run_on(engine, "ocr", corpus, *OLMOCR_PROFILE, *NO_TEXT_LAYER)


def measure(session):
    with scripted_engine() as engine:
        ours = Slope.of(partial(_ocr, session, engine), *_sets(session, 10))
        yield ours.cpu_figure("pagemill, text layer off")
        for name, baseline in session.baselines.items():
            yield Slope.of(partial(_ocr, baseline, engine), *_sets(session, 10)).cpu_figure(name)
        if session.options.peers:
            theirs = Slope.of(partial(peers.run_olmocr, session, engine), *_sets(session, 2))
            yield theirs.cpu_figure("olmOCR")
            yield Figure("olmOCR's CPU over pagemill's", theirs.cpu / ours.cpu, "x", at_least=12)


def measure_auto(session):
    """The same with the default --text-layer auto, which reads some pages without the engine."""
    methods = Counter()

    def run(corpus):
        out, before = session.new_folder(), engine.stats()["count"]
        usage = session.run("ocr", corpus, *attached(engine), *OLMOCR_PROFILE, destination=out)
        methods.clear()
        for sidecar in out.glob("*.json"):
            methods.update(page["method"] for page in json.loads(sidecar.read_bytes())["pages"])
        asked = engine.stats()["count"] - before
        require(asked == methods["model"], f"{asked} requests for {methods['model']} pages")
        return usage

    few, many = _sets(session, 4)
    with scripted_engine(lookalikes.write_script(few, session.new_folder())) as engine:
        yield Slope.of(run, few, many).cpu_figure("pagemill, --text-layer auto")
    yield Figure("Pages sent to the engine", 100 * methods["model"] / methods.total(), "%")


def measure_masters(session):
    """The same for colour masters of 3400 x 4400 px."""
    with scripted_engine() as engine:
        for extension, name in MASTERS.items():
            sizes = (corpora.masters(extension, n) for n in (4, 4 + session.scaled(24)))
            yield Slope.of(partial(_ocr, session, engine), *sizes).cpu_figure(f"pagemill, {name}")
