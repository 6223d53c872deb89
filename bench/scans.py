"""The built-in reader's character error rate on scans whose true text lies beside them.

python -m bench.scans FOLDER [GLOB] [--tesseract] [--language PACK]
"""

import argparse
import asyncio
import os
import re
import subprocess
import unicodedata
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from bench.documents import Usage, new_pool

STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


def normalised(text: str) -> str:
    """NFKC, straight quotes, line-end hyphens joined, white space collapsed."""
    text = unicodedata.normalize("NFKC", text).translate(STRAIGHT_QUOTES)
    return " ".join(re.sub(r"-[ \t]*\n\s*", "", text).split())


def errors_in(text: str, scan: Path) -> tuple[int, int]:
    truth = normalised(scan.with_suffix(".txt").read_text())
    return Levenshtein.distance(normalised(text), truth), len(truth)


def report(reader: str, counts: list[tuple[int, int]], seconds: float) -> None:
    errors, characters = map(sum, zip(*counts, strict=True))
    rate, each = errors / characters, seconds / len(counts)
    print(f"{reader}: {rate:.2%} character errors, {each:.2f} s of CPU a page")


async def measure(scans: list[Path], hint: str | None) -> None:
    counts = []
    async with new_pool() as pool:
        usage = Usage()
        for scan in scans:
            reading = await pool.read_builtin(scan, 0, language=hint)
            counts.append(errors_in("\n".join(block.text for block in reading.blocks), scan))
            causes = [doubt.cause for doubt in reading.doubts]
            rate = counts[-1][0] / counts[-1][1]
            print(f"{scan.name:45} {rate:6.2%}", *causes, *reading.warnings, flush=True)
        report("built-in reader", counts, usage.cpu_seconds())


def measure_tesseract(scans: list[Path], pack: str) -> None:
    counts, usage = [], Usage()
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    for scan in scans:
        command = ["tesseract", str(scan), "stdout", "-l", pack]
        ran = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
        counts.append(errors_in(ran.stdout, scan))
    report("Tesseract", counts, usage.cpu_seconds())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("glob", nargs="?", default="en_oldbooks_*")
    parser.add_argument("--tesseract", action="store_true", help="measure Tesseract alone too")
    parser.add_argument("--language", help="a pack for a script that the reader lacks, such as frk")
    options = parser.parse_args()
    files = sorted(options.folder.glob(options.glob))
    scans = [file for file in files if file.suffix != ".txt" and file.with_suffix(".txt").exists()]
    if not scans:
        parser.error("no scan with a .txt beside it matches")
    asyncio.run(measure(scans, options.language))
    if options.tesseract:
        measure_tesseract(scans, options.language or "eng")


if __name__ == "__main__":
    main()
