"""What the formats with word positions share: placing words in parallel, and skipping old work."""

import asyncio
import io
import re
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from pagemill.core import jsontext
from pagemill.core.errors import InputError, SourceChanged
from pagemill.core.unicode import fingerprint
from pagemill.destination.sidecar_format import BlockEntry, PageEntry
from pagemill.documents.placing.types import BlockText, PageText, PlacedPage
from pagemill.documents.pool import DocumentPool
from pagemill.kinds.ocr.tables import without_tags
from pagemill.reading import ResultDocument, Results
from pagemill.reports.export.shards import Written
from pagemill.reports.source_pages import open_pool, source_of
from pagemill.storage import Store

T = TypeVar("T")

VERSION = 1
"""Raise it when these formats change, so that an export replaces its earlier files."""
_BATCH = 100
_TAIL = 256
_STAMP = re.compile(rb"pagemill-export (\w+) words (\d+) unplaced (\d+)")
_PIPE_RULE = re.compile(r"^[ |:]*-[ |:-]*$", re.MULTILINE)
_CELL_EDGE = re.compile(r"(?<!\\)\|")


@dataclass(frozen=True)
class Stamp:
    """A comment near a file's end that says what the file was made from."""

    made_from: str
    words: int = 0
    unplaced: int = 0

    def __str__(self) -> str:
        return f"pagemill-export {self.made_from} words {self.words} unplaced {self.unplaced}"

    def counting(self, page: PlacedPage | None) -> "Stamp":
        words = [word for word in page.words() if not word.continues] if page else []
        unplaced = sum(not word.is_placed for word in words)
        return Stamp(self.made_from, self.words + len(words), self.unplaced + unplaced)


def new_stamp(*inputs: object) -> Stamp:
    return Stamp(fingerprint(str(VERSION), jsontext.encode(inputs).decode())[:32])


@dataclass
class Tally:
    """Counts what OUT holds, whether this export wrote it or an earlier one."""

    results: Results
    store: Store
    rows: int = 0
    files: int = 0
    counts: Counter[str] = field(default_factory=lambda: Counter(unchanged=0, words=0, unplaced=0))

    def earlier(self, name: str, wanted: Stamp) -> Stamp | None:
        """The stamp of the file in OUT, if it was made from the same things."""
        if self.store.key_problem(name) or not (entry := self.store.stat(name)):
            return None
        with self.store.open(entry) as file:
            file.seek(max(0, entry.size - _TAIL), io.SEEK_SET)
            found = _STAMP.findall(file.read())
        # A file that was made from an earlier export still has that one's stamp, before its own.
        if not found or found[-1][0].decode() != wanted.made_from:
            return None
        return Stamp(wanted.made_from, int(found[-1][1]), int(found[-1][2]))

    def add(self, name: str, stamp: Stamp, rows: int, *, unchanged: bool = False) -> None:
        self.rows += rows
        self.files += 1
        self.counts.update(unchanged=int(unchanged), words=stamp.words, unplaced=stamp.unplaced)
        if stamp.unplaced:
            self.results.left_out.add("unplaced", name, stamp.unplaced)

    def refuse(self, name: str, error: InputError | SourceChanged) -> None:
        if isinstance(error, InputError) and error.cause == "output-path":
            self.results.left_out.add("output-path", name)
        else:
            self.results.left_out.add("no-source", f"{name}: {error}")

    @property
    def written(self) -> Written:
        return Written(self.rows, self.files, dict(self.counts))


def for_each(
    results: Results,
    documents: Iterator[ResultDocument],
    export: Callable[[DocumentPool, ResultDocument], Awaitable[None]],
) -> None:
    """Export a few documents at a time, so that small ones keep every process busy too."""

    async def work(pool: DocumentPool, turn: asyncio.Lock) -> None:
        while True:
            async with turn:
                document = await asyncio.to_thread(next, documents, None)
            if document is None:
                return
            await export(pool, document)

    async def run() -> None:
        pool, turn = open_pool(results), asyncio.Lock()
        workers = [asyncio.create_task(work(pool, turn)) for _ in range(pool.slots + 1)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
            await pool.close()

    asyncio.run(run())


async def all_of(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Wait for every call, so that none outlives its files, and then raise the first error."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


class SourceFiles:
    """Local copies of a document's files. A folder's are kept only for one batch of pages."""

    def __init__(self, results: Results, document: ResultDocument) -> None:
        self._originals, self._source = results.originals, document.sidecar["source"]
        self._stack = ExitStack()
        self._paths: dict[str, Path] = {}

    @asynccontextmanager
    async def batches(
        self, pages: Sequence[PageEntry]
    ) -> AsyncIterator[Iterator[Sequence[PageEntry]]]:
        def each() -> Iterator[Sequence[PageEntry]]:
            for first in range(0, len(pages), _BATCH):
                if self._source.get("members"):
                    self._stack.close()
                    self._paths.clear()
                yield pages[first : first + _BATCH]

        with self._stack:
            yield each()

    async def locate(self, page: PageEntry) -> tuple[Path, int]:
        """A page's file, and its index there."""
        key, sha256, index = source_of(self._source, page)
        if key not in self._paths:
            fetching = self._originals.fetch(key, sha256)
            self._paths[key] = await asyncio.to_thread(self._stack.enter_context, fetching)
        return self._paths[key], index


def had_no_image(page: PageEntry) -> bool:
    """Whether the job never saw this page of a folder, as when METS lists one that is absent."""
    return "member" in page and page["status"] != "done" and page["width"] is None


def page_text(page: PageEntry) -> PageText:
    blocks = []
    for block in page["blocks"]:
        left, top, right, bottom = block["box"]
        blocks.append(BlockText(block["label"], (left, top, right, bottom), _words(block)))
    rotation = page["rotation"] or 0
    if "unedited" in page or page.get("uncorrected", page["text"]) != page["text"]:
        return PageText(blocks, rotation, "changed")
    is_own = "text-layer" in (page["method"], page.get("fallback"))
    return PageText(blocks, rotation, "text-layer" if is_own else "image")


def _words(block: BlockEntry) -> list[str]:
    text = block["text"]
    if block["label"] == "table":
        if not text.lstrip().startswith("<"):
            text = re.sub(r"\\(\W)", r"\1", _CELL_EDGE.sub(" ", _PIPE_RULE.sub("", text)))
        text = without_tags(text)
    return text.split()
