"""Scores the reading of digital PDFs with no model, on a set such as DP-Bench or ICDAR 2013.

python -m bench.layout FOLDER [--against CHECKOUT] [--markdown OUT]

FOLDER has pdfs/NAME.pdf and truth/NAME.md. Each score is a mean over documents. CHECKOUT is another
version of pagemill with its own .venv. The two take turns, file by file, so that their CPU times
can be compared on a busy machine.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean, median

from bench.harness.structure import scores

ROOT = Path(__file__).resolve().parents[1]


class Reader:
    """One version of pagemill, in a process of its own."""

    def __init__(self, python: Path, checkout: Path, stack: ExitStack) -> None:
        command = [python, "-P", ROOT / "bench/harness/page_reader.py"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        environment = {**os.environ, "PYTHONPATH": str(checkout)}
        self._process = stack.enter_context(
            subprocess.Popen(command, cwd=checkout, env=environment, **pipes)
        )
        self.results: dict[str, dict] = {}

    def read(self, path: Path) -> None:
        print(path.resolve(), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            sys.exit(f"The reader ended at {path.name}.")
        self.results[path.stem] = json.loads(line)


def report(name: str, results: dict[str, dict], truth: Path) -> tuple[float, float]:
    """Print a reader's figures, and return the median and the mean CPU seconds of a page."""
    print(name)
    scored = {
        stem: scores((truth / f"{stem}.md").read_text(), result["markdown"])
        for stem, result in results.items()
    }
    for measure in ("text", "tables", "headings"):
        if ranked := sorted((s[measure], stem) for stem, s in scored.items() if measure in s):
            worst = ", ".join(f"{stem} {score:.2f}" for score, stem in ranked[:5])
            print(f"  {measure} {fmean(score for score, _ in ranked):.3f}; worst: {worst}")
    doubts = [causes for result in results.values() for causes in result["doubts"]]
    by_cause = dict(Counter(cause for causes in doubts for cause in causes))
    print(f"  {sum(map(bool, doubts))} of {len(doubts)} pages have a doubt or warning: {by_cause}")
    seconds = [page for result in results.values() for page in result["seconds"]]
    middle, mean = median(seconds), fmean(seconds)
    print(f"  CPU for a page: median {1000 * middle:.0f} ms, mean {1000 * mean:.0f} ms")
    return middle, mean


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--markdown", type=Path, metavar="OUT", help="save the Markdown here")
    options = parser.parse_args()
    if not (files := sorted(options.folder.glob("pdfs/*.pdf"))):
        parser.error(f"{options.folder} holds no pdfs/*.pdf")
    with ExitStack() as stack:
        readers = [Reader(Path(sys.executable), ROOT, stack)]
        if options.against:
            checkout = options.against.resolve()
            readers.append(Reader(checkout / ".venv/bin/python", checkout, stack))
        # The last file is read first too, so that starting the processes counts for no page.
        for path in [files[-1], *files]:
            for reader in readers:
                reader.read(path)
    truth = options.folder / "truth"
    middle, mean = report("This version", readers[0].results, truth)
    if options.against:
        other_middle, other_mean = report(str(options.against), readers[1].results, truth)
        print(f"CPU ratio: median {middle / other_middle:.2f}, mean {mean / other_mean:.2f}")
    if options.markdown:
        options.markdown.mkdir(parents=True, exist_ok=True)
        for stem, result in readers[0].results.items():
            (options.markdown / f"{stem}.md").write_text(result["markdown"])


if __name__ == "__main__":
    main()
