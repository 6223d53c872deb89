"""The built-in reader's character error rate on scans whose true text lies beside them.

python -m bench.scans FOLDER [GLOB]
"""

import argparse
import asyncio
import re
import unicodedata
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from bench.documents import Usage, new_pool

STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


def normalised(text: str) -> str:
    """NFKC, straight quotes, line-end hyphens joined, white space collapsed."""
    text = unicodedata.normalize("NFKC", text).translate(STRAIGHT_QUOTES)
    return " ".join(re.sub(r"-[ \t]*\n\s*", "", text).split())


async def measure(scans: list[Path]) -> None:
    errors = characters = 0
    async with new_pool() as pool:
        usage = Usage()
        for scan in scans:
            reading = await pool.read_builtin(scan, 0)
            truth = normalised(scan.with_suffix(".txt").read_text())
            text = normalised("\n".join(block.text for block in reading.blocks))
            distance = Levenshtein.distance(text, truth)
            errors, characters = errors + distance, characters + len(truth)
            print(f"{scan.name:45} {distance / len(truth):6.2%}", *reading.warnings, flush=True)
        seconds = usage.cpu_seconds()
    print(f"character error rate {errors / characters:.2%} over {len(scans)} pages")
    print(f"CPU {seconds / len(scans):.1f} s a page")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("glob", nargs="?", default="en_oldbooks_*")
    options = parser.parse_args()
    files = sorted(options.folder.glob(options.glob))
    scans = [file for file in files if file.suffix != ".txt" and file.with_suffix(".txt").exists()]
    if not scans:
        parser.error("no scan with a .txt beside it matches")
    asyncio.run(measure(scans))


if __name__ == "__main__":
    main()
