"""Reads the PDFs named on standard input, as a job with no model does, and prints a line for each.

It also runs in a checkout of release 03c761f.
"""

import asyncio
import json
import sys
import time
from pathlib import Path

import psutil

from bench.documents import new_pool, read_page, to_markdown


def markdown(pages: list[list]) -> str:
    """What KEY.md would hold, given each page's blocks."""
    try:
        from pagemill.kinds.base import Finished
        from pagemill.kinds.ocr.assembly import document_markdown, page_entry
        from pagemill.kinds.ocr.figures import PageFigures
        from pagemill.kinds.ocr.page import Page
    except ModuleNotFoundError:  # The release, which joins nothing.
        return "\n\n".join(map(to_markdown, pages))
    units = (Finished("page", 1, 0, {}, "", "", Page(blocks).to_json()) for blocks in pages)
    return document_markdown([page_entry(unit, None, PageFigures(), "") for unit in units])


def cpu_seconds() -> float:
    """Of this process and its children, by Linux's clock for each. Ticks would be too coarse."""
    clocks = (~child.pid << 3 | 2 for child in psutil.Process().children())
    return time.process_time() + sum(map(time.clock_gettime, clocks))


async def read(pool, path: Path) -> dict:
    pages, seconds, doubts = [], [], []
    for number in range((await pool.inspect(path)).pages):
        start = cpu_seconds()
        _, reading = await read_page(pool, path, number)
        seconds.append(cpu_seconds() - start)
        causes = [doubt.cause for doubt in getattr(reading, "doubts", ())]
        doubts.append(sorted({*causes, *(warning[:40] for warning in reading.warnings)}))
        pages.append(reading.blocks)
    return {"markdown": markdown(pages), "seconds": seconds, "doubts": doubts}


async def main() -> None:
    async with new_pool() as pool:
        while name := (await asyncio.to_thread(sys.stdin.readline)).strip():
            print(json.dumps(await read(pool, Path(name))), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
