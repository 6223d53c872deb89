"""Lists the documents that a job should hold, from the source's files."""

import hashlib
import heapq
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath

from natsort import natsorted, ns

from pagemill.core import user_files
from pagemill.core.batches import batched
from pagemill.core.errors import SettingsError
from pagemill.destination.layout import JOB_FILE, OWN_FOLDER
from pagemill.settings import JobSettings
from pagemill.source.globs import matcher
from pagemill.storage import Entry, Store
from pagemill.storage.item import Item
from pagemill.storage.ocr_results import is_ocr_result

BATCH = 1000
ABSENT = "absent"
"""The stamp of a key that was asked for by name and is not there."""

_LONGEST_KEY = 2000
_IMAGE = re.compile(r"\.(png|jpe?g|tiff?|webp|jp[2x]|j2k|bmp|gif|avif|p[bgpn]m)\Z", re.IGNORECASE)
_SYSTEM_FILES = re.compile(
    rf"""(?:^|/)(?:
        (?:\.DS_Store|[Tt]humbs\.db|[Dd]esktop\.ini|Icon\r|\.directory|\.gitkeep|_SUCCESS
           |\._[^/]*|~\$[^/]*|\.~lock\.[^/]*\#)\Z
      | (?:{OWN_FOLDER}|__MACOSX|@eaDir|\.git|\.Trash(?:es|-\d+)?|\$RECYCLE\.BIN|lost\+found
           |\.Spotlight-V100|\.fseventsd|\.AppleDouble|\.ipynb_checkpoints
           |System\ Volume\ Information)/)""",
    re.VERBOSE,
)


class Listing:
    def __init__(
        self, settings: JobSettings, source: Store, is_record_file: Callable[[str], bool]
    ) -> None:
        self._settings = settings
        self._source = source
        self._is_record_file = is_record_file
        self._filter = _KeyFilter(settings, source)
        self.is_whole = not settings.keys_file and not settings.sample
        """Whether a file that it does not show can be taken for gone."""

    def batches(self, keys: list[str] | None) -> Iterator[list[Item]]:
        """List the named keys, or else the whole source, in batches."""
        entries = self._listed() if keys is None else self._named(keys)
        taken = (_storable(entry) for entry in entries if self._filter.takes(entry.key))
        items = self._grouped(taken) if self._settings.group else map(self._item, taken)
        if self._settings.sample:
            items = iter(heapq.nsmallest(self._settings.sample, items, key=_sample_rank))
        yield from batched(items, BATCH)

    def would_show(self, item: Item) -> bool:
        """Whether a known document would be listed if it were still there."""
        if not all(self._filter.takes(entry.key) for entry in item.files):
            return False
        if item.members:
            return bool(self._settings.group)
        return not self._is_page(item.entry.key)

    def look_again(self, item: Item) -> Item | None:
        """Look a document up afresh. Return None if it is gone."""
        if item.members:
            folder = item.members[0].key.rpartition("/")[0]
            pages = [e for e in self._pages_in(folder) if self._filter.takes(e.key)]
            return self._folder(folder, pages) if pages else None
        entry = self._source.stat(item.entry.key)
        return self._item(entry) if entry else None

    def _item(self, entry: Entry) -> Item:
        return Item(entry, is_record_file=is_ocr_result(entry) or self._is_record_file(entry.key))

    def _listed(self) -> Iterator[Entry]:
        return chain.from_iterable(self._source.list(skip=self._filter.skips_folder))

    def _named(self, keys: list[str]) -> Iterator[Entry]:
        if self._settings.group:
            keys = list(dict.fromkeys(self._folder_or_file(key) for key in keys))
        with ThreadPoolExecutor(16) as threads:
            for batch in batched(keys, BATCH):
                yield from chain.from_iterable(threads.map(self._look_up, batch))

    def _folder_or_file(self, key: str) -> str:
        return key.rpartition("/")[0] if self._is_page(key) else key.rstrip("/")

    def _look_up(self, key: str) -> list[Entry]:
        if self._settings.group and (pages := self._pages_in(key)):
            return pages
        problem = "it is named in --keys but is not in the source; check its spelling"
        return [self._source.stat(key) or Entry(key, 0, ABSENT, 0, problem=problem)]

    def _is_page(self, key: str) -> bool:
        grouping = self._settings.group and self._source.only is None
        return bool(grouping and _IMAGE.search(key))

    def _pages_in(self, folder: str) -> list[Entry]:
        entries = chain.from_iterable(self._source.list(f"{folder}/" if folder else ""))
        return [e for e in entries if self._is_page(e.key) and e.key.rpartition("/")[0] == folder]

    def _grouped(self, entries: Iterable[Entry]) -> Iterator[Item]:
        folders = defaultdict(list)
        for entry in entries:
            if self._is_page(entry.key):
                folders[entry.key.rpartition("/")[0]].append(entry)
            else:
                yield self._item(entry)
        while folders:
            yield self._folder(*folders.popitem())

    def _folder(self, folder: str, pages: list[Entry]) -> Item:
        pages.sort(key=lambda entry: entry.key)
        members = natsorted(pages, key=lambda entry: entry.key, alg=ns.PATH | ns.IGNORECASE)
        stamp = hashlib.sha256(repr([(m.key, m.stamp) for m in members]).encode()).hexdigest()
        size, modified = sum(m.size for m in members), max(m.modified for m in members)
        return Item(Entry(folder or self._own_name(), size, stamp, modified), tuple(members))

    def _own_name(self) -> str:
        """The key of the images that lie directly in SOURCE."""
        name = PurePosixPath(self._source.location).name or "pages"
        while self._source.stat(name) or self._pages_in(name):
            name += "_"
        return name


class _KeyFilter:
    """Applies `--include` and `--exclude`, and leaves out system files and the job's results."""

    def __init__(self, settings: JobSettings, source: Store) -> None:
        self._settings = settings
        self._included = matcher(settings.include)
        self._excluded = matcher(settings.exclude)
        below = source.location.rstrip("/") + "/"
        inside = settings.destination.startswith(below) and settings.share_an_endpoint
        self._results = settings.destination.removeprefix(below) + "/" if inside else None
        self._holds_results = source.only is None and source.stat(JOB_FILE) is not None

    def takes(self, key: str) -> bool:
        if self._holds_results and key.endswith(".json"):
            return False
        return not self._refuses(key) and (not self._settings.include or self._included(key))

    def skips_folder(self, folder: str) -> bool:
        return self._refuses(f"{folder}/") or self._links_to_results(folder)

    def _refuses(self, key: str) -> bool:
        if self._results and key.startswith(self._results):
            return True
        return bool(_SYSTEM_FILES.search(key) or (self._settings.exclude and self._excluded(key)))

    def _links_to_results(self, folder: str) -> bool:
        if self._settings.source.startswith("s3://"):
            return False
        real = os.path.realpath(Path(self._settings.source, folder))
        return Path(real).is_relative_to(self._settings.destination)


def read_keys(path: str, source: str) -> list[str]:
    """The keys in a file, one a line. They may be written in full, with SOURCE before them."""
    try:
        text = user_files.decode(Path(path).read_bytes())
    except OSError as error:
        raise SettingsError(f"--keys {path} cannot be read ({error.strerror})") from None
    except UnicodeError:
        raise SettingsError(f"--keys {path} is not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise SettingsError(f"--keys {path} is not a text file of keys; save it as UTF-8")
    lines = (line.strip() for line in text.replace("\r", "\n").split("\n"))
    keys = (line.removeprefix(f"{source}/").removeprefix("./") for line in lines)
    return list(dict.fromkeys(filter(None, keys)))


def _sample_rank(item: Item) -> bytes:
    """A key's place in the sample. It never changes, so two models get the same sample."""
    return hashlib.sha256(item.entry.key.encode()).digest()


def _storable(entry: Entry) -> Entry:
    """Rename a key that the ledger cannot hold, so that it ends as a named failure."""
    key = entry.key
    if "\0" in key:
        problem = "its name holds a NUL character, shown here as ␀"
    elif len(key) * 4 > _LONGEST_KEY and len(key.encode()) > _LONGEST_KEY:
        problem = f"its path is over {_LONGEST_KEY} bytes"
    else:
        return entry
    shown = key[:200].replace("\0", "␀")
    digest = hashlib.sha256(key.encode()).hexdigest()[:16]
    return replace(entry, key=f"{shown}…{digest}", problem=f"{problem}; rename it")
