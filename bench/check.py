"""Measures the page check on pages whose true text is known.

python -m bench.check DATA [faults] [honest] [replies] [builtin] [cases] [--mode full]

DATA holds scans/, replies/, layout/dp-bench/ and cases/. Every other page of each set is for
tuning, and the rest are held out. Exits 3 if a target is missed.
"""

import argparse
import json
import random
import re
import sys
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import mean

import pymupdf
from PIL import Image, ImageFilter
from rapidfuzz.distance import Levenshtein

from bench.harness.figure import Figure
from bench.harness.markups import WRITERS, through_markup
from pagemill.core.blocks import FURNITURE
from pagemill.documents.worker import operations
from pagemill.documents.worker.open_documents import OpenDocumentCache
from pagemill.kinds.ocr.parsers import parse

PARTS = ("tuning", "held out")
GOOD, BAD = 0.02, 0.04
FIRST, SECOND = "gpt-4o", "gemini-2.0"


class Checker:
    """Runs the check in this process, and keeps the CPU time of each call."""

    def __init__(self, options):
        self.options, self.documents, self.seconds = options, OpenDocumentCache([]), []

    def __call__(self, path, number, *replies, note=""):
        blocks = [parse("markdown", r).blocks if isinstance(r, str) else r for r in replies]
        began = time.process_time()
        checked = operations.check(self.documents.get(path), number, 0, blocks, self.options.mode)
        self.seconds.append(time.process_time() - began)
        if self.options.verbose:
            verdict = checked.verdicts[checked.best]
            confidence = verdict.confidence and round(verdict.confidence, 3)
            messages = (doubt.message for doubt in verdict.doubts)
            print(f"{path.name[-24:]} {note}: {confidence} {self.seconds[-1]:.2f} s", *messages)
        return checked

    def doubts(self, path, reply, note):
        return bool(self(path, 0, reply, note=note).verdicts[0].doubts)


def parted(pages):
    return zip(PARTS, (pages[::2], pages[1::2]), strict=True)


def share(what, outcomes, **target):
    return Figure(
        f"{what} ({sum(outcomes)} of {len(outcomes)})", 100 * mean(outcomes), "%", **target
    )


def scans(data):
    files = [file for file in sorted((data / "scans").glob("*_*")) if file.suffix != ".txt"]
    return [(file, file.with_suffix(".txt").read_text()) for file in files]


def spoilt(text, other, draw):
    """The text with each kind of fault, at a random place."""
    words, others = re.findall(r"\S+\s*", text), re.findall(r"\S+\s*", other)
    size = len(words) // 5
    start = draw.randrange(len(words) - size)
    before, fifth, after = words[:start], words[start : start + size], words[start + size :]
    foreign = [" ", *others[len(others) // 3 :][:size], " "]
    faults = {
        "a fifth skipped": before + after,
        "a fifth invented and added": before + foreign + fifth + after,
        "a fifth invented in place": before + foreign + after,
        "a fifth doubled": before + fifth + fifth + after,
        "a third cut off": words[: 2 * len(words) // 3],
        "another page's text": others,
    }
    return {name: "".join(words) for name, words in faults.items()}


def faults(check, data):
    """True texts of scans, whole and with faults put in."""
    pages = scans(data)
    for part, own in parted(pages):
        caught, honest, seconds = defaultdict(list), [], []
        for path, text in own:
            honest.append(check.doubts(path, text, "true"))
            seconds.append(check.seconds[-1])
            alike = [t for p, t in pages if p != path and p.name[:2] == path.name[:2]]
            draw = random.Random(f"{path.name}{check.options.seed}")
            other = draw.choice(sorted(alike, key=lambda other: abs(len(other) - len(text)))[:3])
            for name, reply in spoilt(text, other, draw).items():
                caught[name].append(check.doubts(path, reply, name))
        for name, outcomes in caught.items():
            yield share(f"{part}: {name}, doubted", outcomes, at_least=90)
        yield share(f"{part}: true texts doubted", honest, at_most=5)
        yield Figure(f"{part}: CPU to check a true text", 1000 * mean(seconds), "ms")


def as_scan(pdf, number, folder):
    """The page as one of five kinds of scan."""
    dpi, mode, angle, blur, quality = [
        (200, "RGB", 0, 0, 90),
        (150, "L", 1.5, 0.6, 60),
        (100, "RGB", -0.5, 0, 70),
        (300, "1", 0.7, 0, None),
        (150, "RGB", -3, 0.8, 45),
    ][number % 5]
    path = folder / f"{pdf.stem}.{'jpg' if quality else 'png'}"
    if not path.exists():
        with pymupdf.open(pdf) as document:
            image = document[0].get_pixmap(dpi=dpi).pil_image()
        image = image.rotate(angle, Image.Resampling.BILINEAR, fillcolor="white")
        image = image.filter(ImageFilter.GaussianBlur(blur)) if blur else image
        if mode == "1":
            image = image.convert("L").point(lambda level: 255 * (level > 170))
        image.convert(mode).save(path, quality=quality)
    return path


def honest(check, data):
    """Modern pages as scans, with their true Markdown and with their text in each markup."""
    folder = data / "layout" / "dp-bench"
    for part, own in parted(sorted((folder / "pdfs").glob("*.pdf"))):
        true, marked, judged, caught, seconds = [], [], [], [], []
        for number, pdf in list(enumerate(own))[:: check.options.every]:
            scan = as_scan(pdf, number, check.options.scratch)
            markdown = (folder / "truth" / f"{pdf.stem}.md").read_text()
            verdict = check(scan, 0, markdown, note="true").verdicts[0]
            true.append(bool(verdict.doubts))
            judged.append(verdict.confidence is not None)
            seconds.append(check.seconds[-1])
            other = (folder / "truth" / f"{own[number - 7].stem}.md").read_text()
            draw = random.Random(f"{pdf.name}{check.options.seed}")
            name, reply = draw.choice(list(spoilt(markdown, other, draw).items()))
            caught.append(check.doubts(scan, reply, name))
            reading = operations.read_layer(check.documents.get(pdf), 0, False, True, False)
            blocks = [block for block in reading.blocks if block.label not in FURNITURE]
            markup = list(WRITERS)[(number + number // 10) % len(WRITERS)]
            marked.append(check.doubts(scan, through_markup(markup, blocks), markup))
        yield share(f"{part}: true Markdown doubted", true, at_most=5)
        yield share(f"{part}: in markup, no heads, doubted", marked, at_most=5)
        yield share(f"{part}: with one of the faults, doubted", caught)
        yield share(f"{part}: given a confidence", judged)
        yield Figure(f"{part}: CPU to check a true text", 1000 * mean(seconds), "ms")


def error_rate(reply, truth):
    """Over letters and digits."""
    reply, truth = (
        "".join(filter(str.isalnum, text.lower().replace("ſ", "s"))) for text in (reply, truth)
    )
    return Levenshtein.distance(reply, truth) / len(truth)


def replies(check, data):
    """Four real readings of each Fraktur page, each checked alone."""
    lines = (data / "replies" / "pages.jsonl").read_text().splitlines()
    for part, own in parted([json.loads(line) for line in lines]):
        rated, first, kept = [], [], []
        for page in own:
            place, texts = (data / "replies" / page["file"], page["page"] - 1), page["replies"]
            errors = {name: error_rate(text, page["truth"]) for name, text in texts.items()}
            verdicts = {
                name: check(*place, text, note=f"{name} {errors[name]:.1%}").verdicts[0]
                for name, text in texts.items()
            }
            rated += [(errors[name], verdict) for name, verdict in verdicts.items()]
            best = verdicts[FIRST].doubts and check(*place, texts[FIRST], texts[SECOND]).best
            first.append(errors[FIRST] * len(page["truth"]))
            kept.append(errors[SECOND if best else FIRST] * len(page["truth"]))
        good = [verdict for error, verdict in rated if error < GOOD]
        bad = [verdict for error, verdict in rated if error > BAD]
        ranked = [(b.confidence or 1) < (g.confidence or 0) for b, g in product(bad, good)]
        yield share(f"{part}: a bad reply ranks below a good one", ranked, at_least=85)
        left = 100 * sum(kept) / sum(first)
        yield Figure(f"{part}: {FIRST}'s errors left after {SECOND}", left, "%", at_most=50)
        yield share(f"{part}: bad replies doubted", [bool(v.doubts) for v in bad])
        yield share(f"{part}: good replies doubted", [bool(v.doubts) for v in good], at_most=50)
        misses = [abs(1 - error - v.confidence) for error, v in rated if v.confidence is not None]
        yield Figure(f"{part}: confidence's mean distance from the truth", 100 * mean(misses), "%")


def builtin(check, data):
    """The built-in reader's confidence in its own readings of the scans."""
    for part, own in parted(scans(data)):
        rated = []
        for path, text in own:
            reading = operations.read_builtin(check.documents.get(path), 0, False)
            error = error_rate(" ".join(block.text for block in reading.blocks), text)
            rated.append((error, reading))
        misses = [abs(1 - error - reading.confidence) for error, reading in rated]
        yield Figure(f"{part}: confidence's mean distance from the truth", 100 * mean(misses), "%")
        bad = [bool(reading.doubts) for error, reading in rated if error > BAD]
        good = [bool(reading.doubts) for error, reading in rated if error < GOOD]
        yield share(f"{part}: bad readings doubted", bad, at_least=100)
        yield share(f"{part}: good readings doubted", good)


def cases(check, data):
    """Small scans, each with a faulty reply."""
    folder, caught = data / "cases" / "replies", []
    for case in map(json.loads, (folder / "replies.jsonl").read_text().splitlines()):
        caught.append(check.doubts(folder / case["file"], parse("det", case["reply"]).blocks, ""))
    yield share("faulty replies doubted", caught, at_least=100)


def main():
    measures = {measure.__name__: measure for measure in (faults, honest, replies, builtin, cases)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--mode", choices=("sample", "full"), default="sample")
    parser.add_argument("--seed", type=int, default=0, help="decides where faults are put")
    parser.add_argument("--every", type=int, default=1, help="honest: take every Nth page")
    parser.add_argument("--scratch", type=Path, help="keep the made scans here")
    parser.add_argument("--verbose", action="store_true", help="print every verdict")
    options, missed = parser.parse_args(), False
    if unknown := set(options.names) - set(measures):
        parser.error(f"no such measurement: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(prefix="pagemill-bench-") as scratch:
        options.scratch = options.scratch or Path(scratch)
        check = Checker(options)
        for name in options.names or measures:
            print(f"\n{name}: {measures[name].__doc__}")
            for figure in measures[name](check, options.data):
                print(figure, flush=True)
                missed |= figure.met is False
    return 3 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
