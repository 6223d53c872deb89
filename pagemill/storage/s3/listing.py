"""Listing a bucket in parallel, whatever the shape of its keys.

The work is a set of spans: the keys with some prefix, after some key. While a thread is idle, a
span is cut in two where its keys branch: the rest of the current branch, and all that follows.
Both are spans again, so no key is fetched twice and a flat bucket splits as well as a tree.
A server that cannot be trusted to start after any key is listed as one span, by its own tokens.
"""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

from pagemill.storage.s3.listing_page import ListingPage, Pages
from pagemill.storage.store import Batch, Entry, IncompleteListing, Skip

THREADS = 16
PAGE = 1000
_PAGES_BEFORE_SPLITTING = 2
_LAST_CHARACTER = "\U0010ffff"


@dataclass(frozen=True)
class _Span:
    prefix: str
    after: str = ""
    token: str | None = None
    past: str | None = None
    """A prefix that `after` jumps over. The rare keys of it that sort later are filtered out."""

    def may_hold(self, folder: str) -> bool:
        """Whether more may come below a folder of which some keys have been listed."""
        below = folder and f"{folder}/"
        if self.past and below.startswith(self.past):
            return False
        overlaps = below.startswith(self.prefix) or self.prefix.startswith(below)
        return overlaps and (self.after.startswith(below) or self.after < below)


def _past(prefix: str, branch: str) -> _Span:
    return _Span(prefix, branch + _LAST_CHARACTER, past=branch)


def _shared_start(one: str, other: str) -> str:
    same = takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))
    return one[: len(list(same))]


def _is_in_order(page: ListingPage) -> bool:
    """Whether keys are sorted, whole or folder by folder. Either keeps a folder together."""
    keys = [entry.key for entry in page.entries]
    return keys == sorted(keys) or keys == sorted(keys, key=lambda key: key.split("/"))


class BucketListing:
    def __init__(self, pages: Pages, skip: Skip | None) -> None:
        self._pages = pages
        self._skip = skip
        self._last_folder: tuple[str, str | None] = ("", None)
        self._is_ordered = True

    def batches(self, prefix: str) -> Iterator[list[Entry]]:
        pool = ThreadPoolExecutor(THREADS, "s3-listing")
        running: dict[Future[tuple[ListingPage, list[_Span]]], _Span] = {}
        waiting, seen = [_Span(prefix)], 0
        try:
            while waiting or running:
                while waiting and len(running) < THREADS:
                    idle = len(running) + len(waiting) < THREADS
                    span = waiting.pop()
                    split = idle and seen >= _PAGES_BEFORE_SPLITTING
                    running[pool.submit(self._advance, span, split)] = span
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    span = running.pop(future)
                    page, rest = future.result()
                    seen += 1
                    waiting += self._unskipped(rest, page)
                    self._is_ordered &= page.ordered and _is_in_order(page)
                    if batch := [entry for entry in page.entries if self._wanted(entry, span)]:
                        spans = [*waiting, *running.values()]
                        yield Batch(batch, partial(self._may_continue, spans))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _may_continue(self, spans: list[_Span], folder: str) -> bool:
        return not self._is_ordered or any(span.may_hold(folder) for span in spans)

    def _advance(self, span: _Span, split: bool) -> tuple[ListingPage, list[_Span]]:
        """A span's next page, and the spans that hold the rest of it."""
        page = self._pages.get(span.prefix, span.after, span.token, PAGE)
        if not page.more:
            return page, []
        if not page.token or page.token == span.token:
            raise IncompleteListing.with_remedy(
                "the S3 server cut a listing short and gave no way to go on",
                "use a server that supports ListObjectsV2, or name the files with --keys",
            )
        last = page.entries[-1].key if page.entries else span.after
        rest = replace(span, after=last, token=page.token)
        if split and page.seekable and page.entries and (branch := self._widest_branch(span, page)):
            return page, [replace(rest, prefix=branch, token=None), _past(span.prefix, branch)]
        return page, [rest]

    def _widest_branch(self, span: _Span, page: ListingPage) -> str | None:
        """The shortest prefix of the page's last key that leaves some of the span after it."""
        last = page.entries[-1].key
        if _LAST_CHARACTER in last:
            return None
        widest, branch = None, _shared_start(page.entries[0].key, last)
        while len(branch) > len(span.prefix):
            following = self._pages.get(span.prefix, branch + _LAST_CHARACTER, None, 1).entries
            if not following or following[0].key.startswith(branch):
                break
            branch = _shared_start(last, following[0].key)
            widest = last[: len(branch) + 1]
        return widest

    def _unskipped(self, rest: list[_Span], page: ListingPage) -> list[_Span]:
        """Where a page ends inside a skipped folder, jump over the rest of that folder."""
        last = page.entries[-1].key if page.entries else ""
        folder = self._skipped_folder(last) if page.seekable else None
        if folder is None or _LAST_CHARACTER in last:
            return rest
        return [
            _past(span.prefix, folder) if span.after.startswith(folder) else span
            for span in rest
            if not span.prefix.startswith(folder)
        ]

    def _wanted(self, entry: Entry, span: _Span) -> bool:
        key = entry.key
        if not key or key.endswith("/") or (key.endswith("_$folder$") and not entry.size):
            return False
        return not (span.past and key.startswith(span.past)) and not self._skipped_folder(key)

    def _skipped_folder(self, key: str) -> str | None:
        """The outermost skipped folder that holds the key, with its final slash."""
        if self._skip is None:
            return None
        folder = key[: key.rfind("/") + 1]
        if folder != self._last_folder[0]:
            parents = (folder[:end] for end, letter in enumerate(folder) if letter == "/")
            self._last_folder = folder, next((f"{p}/" for p in parents if self._skip(p)), None)
        return self._last_folder[1]
