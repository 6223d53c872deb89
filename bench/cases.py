"""Reads small files that each show one kind of fault, with no model, and checks their Markdown.

python -m bench.cases FOLDER [NAME...] [--show]

FOLDER has the files and cases.jsonl. With white space collapsed, a file's Markdown must hold every
string in `contains`, none in `lacks`, and those in `order` in that order. Where `or_flagged` is
true, a doubt on the page will do. Exits 1 if a file is wrong, or too many pass by a doubt alone.
"""

import argparse
import asyncio
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench.documents import new_pool, read_page
from pagemill.kinds.ocr.markdown import to_markdown

MOST_BY_DOUBT = 6


def faults(case: dict, markdown: str) -> Iterator[str]:
    text = " ".join(markdown.split())
    yield from (f"lacks {wanted!r}" for wanted in case["contains"] if wanted not in text)
    yield from (f"has {unwanted!r}" for unwanted in case["lacks"] if unwanted in text)
    place = 0
    for wanted in case["order"]:
        if (place := text.find(wanted, place)) < 0:
            yield f"{wanted!r} is missing or out of order"
            return
        place += len(wanted)


async def measure(folder: Path, names: list[str], show: bool) -> Counter[str]:
    verdicts: Counter[str] = Counter()
    async with new_pool() as pool:
        for line in (folder / "cases.jsonl").read_text().splitlines():
            case = json.loads(line)
            path = folder / case["file"]
            if names and not {path.name, path.stem} & set(names):
                continue
            count = (await pool.inspect(path)).pages
            pages = [(await read_page(pool, path, page))[1] for page in range(count)]
            markdown = "\n\n".join(to_markdown(page.blocks) for page in pages)
            doubts = [doubt.cause for page in pages for doubt in page.doubts]
            doubts += ["warning" for page in pages if page.warnings]
            found = list(faults(case, markdown))
            excused = "doubted" if doubts and case["or_flagged"] else "wrong"
            verdicts[verdict := excused if found else "right"] += 1
            print(f"{path.name:16} {verdict:8}", "; ".join(found), doubts or "", flush=True)
            if show:
                print(markdown, end="\n\n")
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every file")
    parser.add_argument("--show", action="store_true", help="print each file's Markdown")
    options = parser.parse_args()
    verdicts = asyncio.run(measure(options.folder, options.names, options.show))
    if not verdicts:
        parser.error("cases.jsonl has no such file")
    print(
        f"Of {verdicts.total()} files, {verdicts['right']} are right, "
        f"{verdicts['doubted']} pass by a doubt alone and {verdicts['wrong']} are wrong."
    )
    sys.exit(verdicts["wrong"] > 0 or verdicts["doubted"] > MOST_BY_DOUBT)


if __name__ == "__main__":
    main()
