"""Measures the document pool on a folder with manifest.jsonl and files/.

python -m bench.documents read FOLDER [--markdown OUT]   phrases, routes, refusals, memory
python -m bench.documents feed FOLDER                    CPU for each page sent to a model
python -m bench.documents memory                         a 3,000-page PDF, 100,000 files
"""

import argparse
import asyncio
import io
import json
import os
import sys
import tempfile
import time
import unicodedata
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil

from pagemill.core.errors import InputError
from pagemill.documents.pool import DocumentPool
from pagemill.documents.types import Reading, View
from pagemill.kinds.ocr.markdown import to_markdown
from pagemill.kinds.ocr.tables import without_tags

VIEW = View(1288)
FEEDS = {
    "papers": ["paper-*", "latex-*", "long-irs-*", "mixed-federal-*", "owner-password-*"],
    "scans": ["scan-ccitt*", "scan-jbig2*", "scan-jpeg*", "scan-layered*", "ocr-*", "photo-*"],
}


class Usage:
    """CPU and memory of this process and its children, from now on."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._start = self._cpu()
        self.peak = 0

    def cpu_seconds(self) -> float:
        return self._cpu() - self._start

    async def watch_memory(self) -> None:
        while True:
            self.peak = max(self.peak, self._total(lambda process: process.memory_info().rss))
            await asyncio.sleep(0.2)

    def _cpu(self) -> float:
        return self._total(lambda process: sum(process.cpu_times()[:4]))

    def _total(self, measure) -> float:
        total = 0
        for process in [self._process, *self._process.children()]:
            with suppress(psutil.Error):
                total += measure(process)
        return total


@asynccontextmanager
async def new_pool() -> AsyncIterator[DocumentPool]:
    pool = DocumentPool(passwords=[], open_timeout=60, render_timeout=120)
    try:
        yield pool
    finally:
        await pool.close()


@asynccontextmanager
async def watched() -> AsyncIterator[Usage]:
    usage = Usage()
    watcher = asyncio.create_task(usage.watch_memory())
    try:
        yield usage
    finally:
        watcher.cancel()


async def read_page(pool: DocumentPool, path: Path, page: int) -> tuple[str, Reading]:
    """The method and the result, as a job without a model gets them."""
    prepared = await pool.prepare(path, page, text_layer="auto", view=None)
    if prepared.route == "blank":
        return "blank", Reading([], prepared.geometry)
    if prepared.route == "text-layer":
        reading = await pool.read_layer(path, page, has_model=False)
        if isinstance(reading, Reading):
            return "text-layer", reading
        if reading.reading:
            return "builtin", reading.reading
    return "builtin", await pool.read_builtin(path, page, keep_layer=True)


def comparable(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", without_tags(text)).casefold().split())


def faults(entry: dict, pages: list[tuple[str, Reading]]) -> Iterable[str]:
    if entry["expect"] != "ok":
        yield "was not refused"
    if len(pages) != entry["pages"]:
        yield f"has {len(pages)} pages"
    methods = {method for method, _ in pages}
    # A right-to-left layer is bad only in its order, which is mended. Its phrases show that.
    if entry["text_layer"] == "bad" and "text-layer" in methods and "rtl" not in entry["traits"]:
        yield "a bad text layer was used"
    if ("blank" in methods) != ("blank" in entry["traits"]):
        yield "misjudged as blank or not"
    for phrase in entry.get("phrases", []):
        reading = pages[phrase["page"] - 1][1]
        text = comparable(" ".join(block.text for block in reading.blocks))
        if comparable(phrase["text"]) not in text:
            yield f"page {phrase['page']} lacks {phrase['text']!r}"


async def read(folder: Path, markdown: Path | None) -> int:
    good: Counter[str] = Counter()
    found, peak = [], 0
    async with new_pool() as pool:
        for line in (folder / "manifest.jsonl").read_text().splitlines():
            entry = json.loads(line)
            path = folder / "files" / entry["file"]
            pages = []
            async with watched() as usage:
                try:
                    count = (await pool.inspect(path)).pages
                    pages = [await read_page(pool, path, page) for page in range(count)]
                    problems = list(faults(entry, pages))
                except InputError as error:
                    expected = entry["expect"] == f"refused:{error.cause}"
                    problems = [] if expected else [f"refused: {error}"]
            methods = Counter(method for method, _ in pages)
            good += methods if entry["text_layer"] == "good" else Counter()
            found, peak = found + problems, max(peak, usage.peak)
            cost = f"{usage.cpu_seconds():5.1f} s {usage.peak / 2**20:5.0f} MB"
            print(f"{path.name:36} {cost} {dict(methods) or 'refused'}", *problems, flush=True)
            if markdown:
                markdown.mkdir(parents=True, exist_ok=True)
                texts = (to_markdown(reading.blocks) for _, reading in pages)
                (markdown / f"{path.name}.md").write_text("\n\n---\n\n".join(texts))
    print(f"faults: {len(found)}; most memory, all processes together: {peak / 2**20:.0f} MB")
    print(f"pages with a good layer that needed no OCR: {good['text-layer']} of {good.total()}")
    return len(found)


async def cost(pages: list[tuple[Path, int]], work, rounds: int = 1) -> float:
    """CPU milliseconds a page, in warm children. Each file is read afresh, so nothing is cached."""
    async with new_pool() as pool:
        for index, (path, page) in enumerate(pages * (rounds + 1)):
            if index == len(pages):
                usage = Usage()
            if page == 0:
                os.utime(path)
            await work(pool, path, page)
        return 1000 * usage.cpu_seconds() / len(pages) / rounds


async def feed(folder: Path, scratch: Path) -> None:
    async def image(pool: DocumentPool, path: Path, page: int) -> None:
        await pool.prepare(path, page, text_layer="never", view=VIEW)

    async def route(pool: DocumentPool, path: Path, page: int) -> None:
        await pool.prepare(path, page, text_layer="auto", view=VIEW)

    for name, globs in FEEDS.items():
        pages = []
        async with new_pool() as pool:
            for file in (file for glob in globs for file in (folder / "files").glob(glob)):
                (copy := scratch / file.name).write_bytes(file.read_bytes())
                pages += [(copy, page) for page in range(min(8, (await pool.inspect(copy)).pages))]
        rounds = max(1, 40 // len(pages))
        print(f"{name}, text layer never: {await cost(pages, image, rounds):.0f} ms")
        print(f"{name}, text layer auto, routing: {await cost(pages, route, rounds):.0f} ms")
        if name == "papers":
            print(f"{name}, text layer auto, to blocks: {await cost(pages, read_page):.0f} ms")
    for master in masters(folder / "files" / "scan-jpeg-book.pdf", scratch):
        print(f"{master.name}, 30 megapixels: {await cost([(master, 0)], image, 3):.0f} ms")


def masters(scan: Path, scratch: Path) -> list[Path]:
    import pymupdf

    page = pymupdf.open(scan)[0]
    scale = 6000 / page.rect.height
    image = page.get_pixmap(matrix=pymupdf.Matrix(scale, scale)).pil_image()
    image.save(scratch / "master.jpg", quality=90)
    image.save(scratch / "master.jp2", quality_layers=[20], irreversible=True)
    image.save(scratch / "master.tif")
    with pymupdf.open() as document:
        document.new_page().insert_image((0, 0, 595, 842), filename=scratch / "master.jp2")
        document.save(scratch / "master-jp2.pdf")
    return sorted(scratch.glob("master*"))


def make_corpus(scratch: Path, pages: int, files: int) -> None:
    import pymupdf

    from tests.support.documents import page_image, text_pdf

    sheet = page_image("The mill stands where the river narrows. " * 50, dpi=150)
    with pymupdf.open() as document:
        for number in range(pages):
            sheet.putpixel((number % 1000, number // 1000), 0)  # No two images alike.
            sheet.save(buffer := io.BytesIO(), "JPEG")
            document.new_page().insert_image((0, 0, 595, 842), stream=buffer.getvalue())
        document.save(scratch / "long.pdf")
    small = text_pdf(scratch / "small.pdf", ["The mill stands where the river narrows."])
    content = small.read_bytes()
    for number in range(files):
        (scratch / f"{number}.pdf").write_bytes(content)


async def memory(scratch: Path, pages: int, files: int) -> None:
    async def run(name: str, work: Iterable[tuple[Path, int]]) -> None:
        async def drain() -> None:
            for path, page in work:
                await pool.prepare(path, page, text_layer="auto", view=VIEW)

        started = time.monotonic()
        async with new_pool() as pool, watched() as usage:
            await asyncio.gather(*(drain() for _ in range(pool.slots)))
        print(f"{name}: {usage.peak / 2**20:.0f} MB at most, {time.monotonic() - started:.0f} s")

    # In a process of its own, so that making the files does not count as reading them.
    call = f"from bench.documents import *; make_corpus(Path({str(scratch)!r}), {pages}, {files})"
    await (await asyncio.create_subprocess_exec(sys.executable, "-c", call)).wait()
    await run(f"{pages:,} scanned pages", ((scratch / "long.pdf", page) for page in range(pages)))
    await run(f"{files:,} files", ((scratch / f"{number}.pdf", 0) for number in range(files)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["read", "feed", "memory"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--markdown", type=Path, help="write each file's Markdown here")
    parser.add_argument("--pages", type=int, default=3000)
    parser.add_argument("--files", type=int, default=100_000)
    options = parser.parse_args()
    if options.what != "memory" and not options.folder:
        parser.error(f"{options.what} needs a folder")
    if options.what == "read":
        sys.exit(bool(asyncio.run(read(options.folder, options.markdown))))
    with tempfile.TemporaryDirectory() as scratch:
        if options.what == "feed":
            asyncio.run(feed(options.folder, Path(scratch)))
        else:
            asyncio.run(memory(Path(scratch), options.pages, options.files))


if __name__ == "__main__":
    main()
