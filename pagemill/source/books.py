"""Makes documents of a subtree's images: one for each METS file's book, or else each folder."""

import hashlib
import logging
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from natsort import natsorted, ns

from pagemill.core.errors import ACCESS_CAUSES, InputError
from pagemill.source import mets
from pagemill.source.file_names import folder_of, is_image, is_named_mets
from pagemill.source.subtrees import Subtree
from pagemill.storage import Entry, Store
from pagemill.storage.indexes import Indexes
from pagemill.storage.item import Item
from pagemill.storage.packages import names
from pagemill.storage.packages.store import PACKED

logger = logging.getLogger(__name__)

_MOST_UNNAMED = 8
"""Among more XML files than this, only those with `mets` in their names are looked at."""
NOT_THERE = "not there"
"""The stamp of a page that METS lists, and whose image is absent."""
_NO_IMAGE = "the METS file lists this page, but its image is not there; copy the book again"


@dataclass
class _Book:
    """What the METS files of one folder say."""

    pages: dict[Entry, str | None] = field(default_factory=dict)
    """Each with its printed label."""
    mentioned: set[Entry] = field(default_factory=set)
    problem: str | None = None
    modified: float = 0


class Books:
    def __init__(
        self,
        source: Store,
        indexes: Indexes,
        takes: Callable[[str], bool],
        allows: Callable[[str], bool],
    ) -> None:
        """`takes` says whether the job would read an image of a key, and `allows` a METS file."""
        self._source, self._indexes, self._takes, self._allows = source, indexes, takes, allows
        self._has_warned = False

    def documents(self, subtrees: Sequence[Subtree]) -> Iterator[Item]:
        """The documents in these subtrees. Images that lie directly in SOURCE have the key ""."""
        with ThreadPoolExecutor(16, "mets") as threads:
            found = list(threads.map(self._candidates, subtrees))
        files = [file for candidates in found for _, file in candidates]
        indexes = self._indexes.read(files, mets.VERSION, self._index)
        for subtree, candidates in zip(subtrees, found, strict=True):
            by_folder = defaultdict(list)
            for folder, file in candidates:
                by_folder[folder].append((file, next(indexes)))
            items = self._split(subtree, by_folder)
            if subtree.is_package and len(items) == 1:
                items = [replace(items[0], entry=replace(items[0].entry, key=subtree.folder))]
            yield from items

    def _candidates(self, subtree: Subtree) -> list[tuple[str, Entry]]:
        """The files that may be METS, each with the folder that it would be for."""
        stems, with_images, by_folder = set(), set(), defaultdict(list)
        for entry in subtree.files:
            if is_image(entry.key):
                stems.add(_stem(entry.key))
                folder = entry.key
                while folder and (folder := folder_of(folder)) not in with_images:
                    with_images.add(folder)
            else:
                by_folder[folder_of(entry.key)].append(entry)
        found = []
        for folder in with_images & by_folder.keys():
            named = [entry for entry in by_folder[folder] if is_named_mets(entry.key)]
            # One that is named as a page is that page's ALTO.
            others = [entry for entry in by_folder[folder] if _stem(entry.key) not in stems]
            chosen = named or (others if len(others) <= _MOST_UNNAMED else [])
            found += [(folder, entry) for entry in sorted(chosen, key=lambda entry: entry.key)]
        if subtree.is_package and stems and not any(is_named_mets(e.key) for _, e in found):
            # HathiTrust keeps `ID.mets.xml` beside `ID.zip`.
            key = f"{names.stem(subtree.folder)}.mets.xml"
            if self._allows(key) and (beside := self._source.stat(key)):
                found.append((subtree.folder, beside))
        return found

    def _index(self, file: Entry) -> Any:
        """A file's pages and images as JSON, or what is wrong with it."""
        try:
            with self._source.open(file) as stream:
                head = stream.read(mets.HEAD)
                if not (is_named_mets(file.key) or mets.may_be_mets(head)):
                    return [], []
                if file.size > mets.LARGEST:
                    return f"is over the limit of {mets.LARGEST // 2**20} MB"
                pages, images = mets.read(head + stream.read())
        except InputError as fault:
            if fault.cause in ACCESS_CAUSES:
                raise
            return fault.message
        return [(label, [*map(tuple, own)]) for label, own in pages], [*map(tuple, images)]

    def _split(self, subtree: Subtree, by_folder: dict[str, list[tuple[Entry, Any]]]) -> list[Item]:
        images = defaultdict(list)
        for entry in subtree.files:
            if is_image(entry.key):
                images[folder_of(entry.key)].append(entry)
        below = defaultdict(list)
        for own in images if by_folder else ():
            parts = own.split("/") if own else []
            for folder in ("/".join(parts[:depth]) for depth in range(len(parts) + 1)):
                below[folder].append(own)
        items = []
        # The nearest METS file comes first, so that a volume's own wins over its series'.
        for folder in sorted(by_folder, key=len, reverse=True):
            free = [entry for own in below[folder] for entry in images.get(own, ())]
            book = self._book(folder, by_folder[folder], free) if free else _Book()
            if book.pages or book.problem:
                used = {folder, *(folder_of(entry.key) for entry in book.mentioned)}
                if book.problem and folder not in images:
                    used.update(below[folder])
                used.update(own for own in below[folder] if mets.is_for_copies(own[len(folder) :]))
                plain = [_plain(own, images.pop(own)) for own in sorted(used & images.keys())]
                items.append(_item(folder, book, plain))
        return items + [_plain(folder, entries) for folder, entries in images.items()]

    def _book(self, folder: str, files: list[tuple[Entry, Any]], images: list[Entry]) -> _Book:
        book = _Book()
        for file, index in files:
            if isinstance(index, str | Exception):
                if isinstance(index, str) or is_named_mets(file.key):
                    what = index if isinstance(index, str) else f"cannot be read ({index})"
                    book.problem = f"{file.key} {what}; mend it, or leave it out with --exclude"
                continue
            pages = [mets.Page(label, [mets.Image(*i) for i in own]) for label, own in index[0]]
            found = _find(folder, [mets.Image(*image) for image in index[1]], images)
            if pages and not found and not self._has_warned:
                self._has_warned = True
                logger.warning("%s names none of the images beside it, so it is not used", file.key)
            # A second METS file for the same images is another copy of the first.
            if found and book.mentioned.isdisjoint(found.values()):
                book.mentioned.update(found.values())
                book.modified = max(book.modified, file.modified)
                for entry, label in self._chosen(folder, pages, found):
                    book.pages.setdefault(entry, label)
        return book

    def _chosen(
        self, folder: str, pages: list[mets.Page], found: dict[str, Entry]
    ) -> Iterator[tuple[Entry, str | None]]:
        """The best image that is there of each page, or else an entry that will fail."""
        ranks = (image.rank for page in pages for image in page.images if image.path in found)
        worst = mets.THUMBNAIL - (min(ranks, default=0) < mets.THUMBNAIL)
        for label, all_images in pages:
            images = [image for image in all_images if image.rank <= worst]
            if there := [image for image in images if image.path in found]:
                best = min(there, key=lambda image: (image.rank, -found[image.path].size))
                sides = [i for i in there if (i.group, i.rank) == (best.group, best.rank)]
                if len({_stem(side.path) for side in sides}) < len(sides):
                    sides = [best]  # They are one scan in two formats.
                yield from ((found[i.path], None if n else label) for n, i in enumerate(sides))
            elif images:
                path = names.as_path(min(images, key=lambda image: image.rank).path)
                if self._takes(key := posixpath.join(folder, path)):
                    yield Entry(key, 0, NOT_THERE, 0, problem=_NO_IMAGE), label


def _find(folder: str, listed: list[mets.Image], images: list[Entry]) -> dict[str, Entry]:
    """The file that each of METS's paths stands for, if it is there.

    A group of which no path is right, such as one of URLs, is matched by the ends of its paths.
    """
    by_key = {_folded(entry.key): entry for entry in images} | {e.key: e for e in images}
    found = {}
    for image in listed:
        key = posixpath.normpath(posixpath.join(folder, image.path))
        if entry := by_key.get(key) or by_key.get(_folded(key)):
            found[image.path] = entry
    placed, taken = {image.group for image in listed if image.path in found}, set(found.values())
    by_stem = defaultdict(list)
    for entry in images:
        if entry not in taken:
            by_stem[_stem(entry.key)].append(entry)
    best: dict[Entry, tuple[tuple[int, bool, int], str]] = {}
    for image in (image for image in listed if image.group not in placed):
        scored = [(_likeness(image, entry.key), entry) for entry in by_stem[_stem(image.path)]]
        scored.sort(key=lambda pair: pair[0], reverse=True)
        if scored and (len(scored) == 1 or scored[0][0] > scored[1][0]):
            score, entry = scored[0]
            best[entry] = max(best.get(entry, (score, image.path)), (score, image.path))
    return found | {path: entry for entry, (_, path) in best.items()}


def _likeness(image: mets.Image, key: str) -> tuple[int, bool, int]:
    """How many of their last folders are the same, whether their formats are, and the rank."""
    one, other = (_folded(path).split("/")[::-1] for path in (image.path, key))
    same = [a == b for a, b in zip(one[1:], other[1:], strict=False)]
    return [*same, False].index(False), one[0] == other[0], -image.rank


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _stem(path: str) -> str:
    name = _folded(path.rpartition("/")[2]).rpartition(".")[0]
    return name.removesuffix(".alto")


def _plain(folder: str, images: list[Entry]) -> Item:
    images.sort(key=lambda entry: entry.key)
    members = natsorted(images, key=lambda entry: entry.key, alg=ns.PATH | ns.IGNORECASE)
    return Item(_summary(folder, members, ()), tuple(members))


def _item(folder: str, book: _Book, plain: list[Item]) -> Item:
    images = [entry for item in plain for entry in item.members]
    if book.problem:
        entry = replace(_summary(folder, images, [book.problem]), problem=book.problem)
        return Item(entry, tuple(images), without_mets=tuple(plain))
    labels = tuple(book.pages.values()) if any(book.pages.values()) else ()
    left_out = tuple(entry.key for entry in images if entry not in book.pages)
    entry = _summary(folder, list(book.pages), (*labels, *left_out))
    entry = replace(entry, modified=max(entry.modified, book.modified))
    return Item(entry, tuple(book.pages), labels=labels, left_out=left_out, without_mets=(*plain,))


def _summary(folder: str, members: Sequence[Entry], notes: Iterable[str | None]) -> Entry:
    stamp = hashlib.sha256(
        repr([*((m.key, m.stamp) for m in members), *notes]).encode()
    ).hexdigest()
    size, modified = sum(m.size for m in members), max(m.modified for m in members)
    return Entry(folder, size, PACKED * any(m.place for m in members) + stamp, modified)
