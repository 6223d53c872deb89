"""Lists the documents that a job should hold, from the source's files."""

import hashlib
import heapq
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath

from pagemill.core import user_files
from pagemill.core.batches import batched
from pagemill.core.errors import SettingsError
from pagemill.destination.layout import JOB_FILE, OWN_FOLDER
from pagemill.settings import JobSettings
from pagemill.source.books import Books
from pagemill.source.file_names import folder_of, is_image, is_named_mets, is_xml
from pagemill.source.globs import matcher
from pagemill.source.subtrees import Subtree, Subtrees
from pagemill.storage import Entry, IncompleteListing, Store
from pagemill.storage.indexes import Indexes
from pagemill.storage.item import Item
from pagemill.storage.ocr_results import is_ocr_result
from pagemill.storage.packages.names import is_package, possible_packages
from pagemill.storage.packages.store import Packages
from pagemill.storage.store import is_below, may_continue

BATCH = 1000
ABSENT = "absent"
"""The stamp of a key that was asked for by name and is not there."""

_LONGEST_KEY = 2000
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
        self,
        settings: JobSettings,
        source: Store,
        is_record_file: Callable[[str], bool],
        indexes: Indexes | None = None,
    ) -> None:
        self._settings = settings
        self._source = source
        self._is_record_file = is_record_file
        self._filter = _KeyFilter(settings, source)
        self._is_grouping = bool(settings.group) and source.only is None
        if indexes and isinstance(source, Packages):
            source.indexes = indexes
        self._books = Books(source, indexes or Indexes(), self._filter.takes, self._filter.allows)
        self._unopened: set[str] = set()
        """The packages that could not be opened."""
        self.is_whole = not settings.keys_file and not settings.sample
        """Whether a file that it does not show can be taken for gone."""

    def batches(self, keys: list[str] | None) -> Iterator[list[Item]]:
        """List the named keys, or else the whole source, in batches of about `BATCH` files."""
        items = self._listed("") if keys is None else self._named(keys)
        if self._settings.sample:
            items = iter(heapq.nsmallest(self._settings.sample, items, key=_sample_rank))
        batch, files = [], 0
        try:
            for item in items:
                batch.append(item)
                if (files := files + len(item.files)) >= BATCH:
                    yield batch
                    batch, files = [], 0
        except IncompleteListing:
            yield from filter(None, [batch])
            raise
        yield from filter(None, [batch])

    def would_show(self, item: Item) -> bool:
        """Whether a known document would be listed if it were still there."""
        key, unpacks = item.entry.key, self._settings.unpack
        if not all(self._filter.takes(entry.key) for entry in item.files):
            return False
        is_hidden = not unpacks or not self._unopened.isdisjoint(possible_packages(key))
        if is_hidden and any(entry.place for entry in item.files):
            return False
        return bool(self._settings.group) if item.members else not self._is_page(key)

    def look_again(self, item: Item, *, without_mets: bool = False) -> Item | None:
        """Look a document up afresh. Return None if it is gone."""
        key = item.entry.key
        if item.members:
            found = self.documents_around(item)
            if without_mets:
                found = [plain for each in found for plain in each.without_mets or [each]]
            return next((each for each in found if each.entry.key == key), None)
        entry = self._source.stat(key)
        return self._item(entry) if entry else None

    def documents_around(self, item: Item, mets_folder: str | None = None) -> list[Item]:
        """List afresh the package or folder of a grouped document, or that of its METS file."""
        place = next((member.place for member in item.members if member.place), None)
        if place:
            return list(self._listed(place.container))
        folder = folder_of_document(item) if mets_folder is None else mets_folder
        return list(self._listed(folder, only=folder))

    def _item(self, entry: Entry) -> Item:
        return Item(entry, is_record_file=is_ocr_result(entry) or self._is_record_file(entry.key))

    def _listed(self, folder: str, only: str | None = None) -> Iterator[Item]:
        """The documents below a folder or in a package. With `only`, just that folder's own."""
        subtrees, last = Subtrees(), may_continue([])

        def grouped(found: Iterable[Subtree]) -> Iterator[Item]:
            for some in batched(found, BATCH):
                for item in self._books.documents(some):
                    if only in (None, item.entry.key):
                        yield self._with_own_name(item)

        try:
            for batch in self._source.list(folder and f"{folder}/", self._filter.skips_folder):
                for entry in batch:
                    # `--include` chooses pages, and is not meant to hide what orders them.
                    if self._is_grouping and is_xml(entry.key) and self._filter.allows(entry.key):
                        subtrees.add(entry)
                    if not self._takes(entry):
                        continue
                    if self._is_page((entry := _storable(entry)).key):
                        subtrees.add(entry)
                    elif only is None:
                        yield self._item(entry)
                yield from grouped(subtrees.whole(last := may_continue(batch)))
        except IncompleteListing:
            yield from grouped(subtrees.rest(last))
            raise
        yield from grouped(subtrees.whole(lambda _: False))

    def _takes(self, entry: Entry) -> bool:
        if entry.place and entry.problem and is_package(entry.key):
            self._unopened.add(entry.key)
            return self._filter.allows(f"{entry.key}/")  # It may hold what `--include` asks for.
        return self._filter.takes(entry.key)

    def _named(self, keys: list[str]) -> Iterator[Item]:
        if self._is_grouping:
            keys = list(dict.fromkeys(self._folder_or_file(key) for key in keys))
        with ThreadPoolExecutor(16) as threads:
            for batch in batched(keys, 64 if self._is_grouping or self._settings.unpack else BATCH):
                yield from chain.from_iterable(threads.map(self._look_up, batch))

    def _folder_or_file(self, key: str) -> str:
        return folder_of(key) if self._is_page(key) else key.rstrip("/")

    def _look_up(self, key: str) -> list[Item]:
        packages = list(possible_packages(key)) if self._settings.unpack else []
        if packages and (packages[-1] == key or self._is_grouping):
            found = list(self._listed(packages[-1]))
            if packages[-1] != key:
                found = [item for item in found if _has(item, key)]
        else:
            found = list(self._listed(key, only=key)) if self._is_grouping else []
        if found:
            return found
        problem = "it is named in --keys but is not in the source; check its spelling"
        entry = self._source.stat(key) or Entry(key, 0, ABSENT, 0, problem=problem)
        return [self._item(_storable(entry))] if self._takes(entry) else []

    def _is_page(self, key: str) -> bool:
        return self._is_grouping and is_image(key)

    def _with_own_name(self, item: Item) -> Item:
        """Give a key to the document whose images lie directly in SOURCE."""
        if item.without_mets:
            item = replace(item, without_mets=tuple(map(self._with_own_name, item.without_mets)))
        if item.entry.key:
            return item
        return replace(item, entry=replace(item.entry, key=self._own_name))

    @cached_property
    def _own_name(self) -> str:
        def is_a_document(folder: str) -> bool:
            keys = (entry.key for batch in self._source.list(f"{folder}/") for entry in batch)
            return any(folder_of(k) == folder and (is_image(k) or is_named_mets(k)) for k in keys)

        name = PurePosixPath(self._source.location).name or "pages"
        while self._source.stat(name) or is_a_document(name):
            name += "_"
        return name


def folder_of_document(item: Item) -> str:
    """The folder that a grouped document stands for, which is "" for SOURCE itself."""
    return item.entry.key if all(is_below(m.key, item.entry.key) for m in item.members) else ""


def _has(item: Item, key: str) -> bool:
    """Whether this is the document of that key, or has pages in that folder."""
    return item.entry.key == key or any(folder_of(member.key) == key for member in item.members)


class _KeyFilter:
    """Applies `--include` and `--exclude`, and leaves out system files and the job's results."""

    def __init__(self, settings: JobSettings, source: Store) -> None:
        self._settings = settings
        self._included = matcher(settings.include)
        self._excluded = matcher(settings.exclude)
        below = source.location.rstrip("/") + "/"
        inside = settings.destination.startswith(below) and settings.share_an_endpoint
        self._results = settings.destination.removeprefix(below) + "/" if inside else None
        self._catalogue = settings.metadata and settings.metadata.removeprefix(below)
        self._holds_results = source.only is None and source.stat(JOB_FILE) is not None

    def takes(self, key: str) -> bool:
        if self._holds_results and key.endswith(".json"):
            return False
        return self.allows(key) and (not self._settings.include or self._included(key))

    def skips_folder(self, folder: str) -> bool:
        return not self.allows(f"{folder}/") or self._links_to_results(folder)

    def allows(self, key: str) -> bool:
        """Like `takes`, whatever `--include` says."""
        if (self._results and key.startswith(self._results)) or key == self._catalogue:
            return False
        return not (_SYSTEM_FILES.search(key) or (self._settings.exclude and self._excluded(key)))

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
