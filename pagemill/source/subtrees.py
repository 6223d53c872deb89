"""Holding a listing's files just until the folders that belong together are whole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from pagemill.source.file_names import is_image
from pagemill.storage import Entry

LARGEST = 50_000
"""A folder with more files below it is a collection, and its subfolders are taken one by one."""


@dataclass(frozen=True)
class Subtree:
    folder: str
    files: list[Entry]
    is_package: bool = False


@dataclass(slots=True)
class _Folder:
    key: str
    files: list[Entry] = field(default_factory=list)
    inner: dict[str, "_Folder"] = field(default_factory=dict)
    count: int = 0
    """Of all files that have been listed below it."""

    def all_files(self) -> list[Entry]:
        folders = [self]
        for folder in folders:
            folders += folder.inner.values()
        return [entry for folder in folders for entry in folder.files]


class Subtrees:
    """A book's METS file may be listed before or after its subfolders, so they go together."""

    def __init__(self) -> None:
        self._root = _Folder("")
        self._packages: dict[str, list[Entry]] = {}

    def add(self, entry: Entry) -> None:
        if entry.place:
            self._packages.setdefault(entry.place.container, []).append(entry)
            return
        folder = self._root
        folder.count += 1
        for name in entry.key.split("/")[:-1]:
            if name not in folder.inner:
                key = name if folder is self._root else f"{folder.key}/{name}"
                folder.inner[name] = _Folder(key)
            folder = folder.inner[name]
            folder.count += 1
        if len(folder.files) < LARGEST or is_image(entry.key):
            folder.files.append(entry)

    def whole(self, may_continue: Callable[[str], bool]) -> Iterator[Subtree]:
        """Give up the files of each subtree that the listing has finished with."""
        for key in list(self._packages):  # All members of a package are listed at once.
            yield Subtree(key, self._packages.pop(key), is_package=True)
        waiting: list[tuple[_Folder, dict[str, _Folder], str]] = [(self._root, {}, "")]
        for folder, siblings, name in waiting:
            is_large = folder.count > LARGEST
            if is_large:
                waiting += [(inner, folder.inner, own) for own, inner in folder.inner.items()]
            if not may_continue(folder.key):
                yield Subtree(folder.key, folder.files if is_large else folder.all_files())
                siblings.pop(name, None)
                if folder is self._root:
                    self._root = _Folder("")

    def rest(self, may_continue: Callable[[str], bool]) -> Iterator[Subtree]:
        """After a listing that could not be finished: the largest subtrees that are whole."""
        waiting = [self._root]
        for folder in waiting:
            if may_continue(folder.key):
                waiting += folder.inner.values()
            else:
                yield Subtree(folder.key, folder.all_files())
