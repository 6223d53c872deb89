"""How many words of a scan's true text are placed where Tesseract sees them.

python -m bench.placing FOLDER [GLOB] [--cache FOLDER] [--turn 90] [--skew 2] [--no-letters]

The true text is given as one block with no box. A word counts if Tesseract reads it too, and is
right if the two boxes each hold the other's middle. An unplaced word is wrong.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from PIL import Image
from rapidfuzz.distance import Indel

from pagemill.core.blocks import WHOLE_PAGE
from pagemill.documents.check.letters import letters_of
from pagemill.documents.layout.frame import Frame
from pagemill.documents.layout.pieces import Rect
from pagemill.documents.placing import by_letters
from pagemill.documents.placing.page import place_text
from pagemill.documents.placing.types import BlockText, PageText
from pagemill.documents.worker.open_documents import OpenDocumentCache


def tesseract_words(scan: Path, cache: Path) -> list[tuple[str, tuple[int, int, int, int]]]:
    table = cache / f"{scan.stem}.tsv"
    if not table.exists():
        pack = "frk" if scan.name.startswith("de_") else "eng"
        command = ["tesseract", str(scan), str(cache / scan.stem), "-l", pack, "tsv"]
        environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
        subprocess.run(command, check=True, capture_output=True, env=environment)
    words = []
    for row in table.read_text().splitlines()[1:]:
        *_, left, top, width, height, _, text = row.split("\t")
        if letters := letters_of(text):
            x, y = int(left), int(top)
            words.append((letters, (x, y, x + int(width), y + int(height))))
    return words


def measure(scan: Path, options: argparse.Namespace, scratch: Path) -> Counter[str]:
    seen = tesseract_words(scan, options.cache or scratch)
    truth = scan.with_suffix(".txt").read_text().split()
    with Image.open(scan) as image:
        frame = Frame(*image.size, options.turn, options.skew)
        if options.turn or options.skew:
            turned = image.convert("L").rotate(-options.turn, expand=True)
            skewed = turned.rotate(-options.skew, Image.Resampling.BILINEAR, fillcolor=255)
            skewed.save(scan := scratch / "page.tif")
    text = PageText([BlockText("text", WHOLE_PAGE, truth)], -options.turn % 360, "image")
    started = time.process_time()
    placed = list(place_text(OpenDocumentCache([]).get(scan).page(0), text, False).words())
    counts = Counter(seconds=time.process_time() - started, words=len(truth), pages=1)
    counts["unplaced"] = sum(not word.is_placed for word in placed)
    placed = [word for word in placed if letters_of(word.text)]
    for run in Indel.opcodes([letters_of(word.text) for word in placed], [w for w, _ in seen]):
        if run.tag == "equal":
            ours, theirs = placed[run.src_start : run.src_end], seen[run.dest_start : run.dest_end]
            for word, (_, box) in zip(ours, theirs, strict=True):
                one, other = Rect(*word.box), Rect(*frame.box(box))
                counts["compared"] += 1
                counts["right"] += word.is_placed and one.holds(other) and other.holds(one)
    return counts


def line(name: str, counts: Counter[str]) -> str:
    return (
        f"{name:42} {counts['right'] / counts['compared']:6.1%} of {counts['compared']:5,};"
        f" {counts['unplaced']:3} of {counts['words']:5,} unplaced;"
        f" {counts['seconds'] / counts['pages']:.1f} s of CPU a page"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("glob", nargs="?", default="*")
    parser.add_argument("--cache", type=Path, help="where to keep Tesseract's readings")
    parser.add_argument("--turn", type=int, default=0, choices=(0, 90, 180, 270))
    parser.add_argument("--skew", type=float, default=0, help="degrees")
    parser.add_argument("--no-letters", action="store_true", help="as for an unknown script")
    options = parser.parse_args()
    if options.no_letters:
        by_letters.match = lambda words, lines: [[] for _ in words]
    total: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for scan in sorted(options.folder.glob(options.glob)):
            if scan.suffix != ".txt" and scan.with_suffix(".txt").exists():
                total.update(counts := measure(scan, options, Path(scratch)))
                print(line(scan.name, counts), flush=True)
    print(line("all", total))


if __name__ == "__main__":
    main()
