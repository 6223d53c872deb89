"""Walking a folder tree."""

import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from pagemill.core.batches import batched
from pagemill.storage.names import to_key
from pagemill.storage.store import Batch, Entry, IncompleteListing, Skip, is_below

BATCH = 1000
ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)


def stamp_of(status: os.stat_result) -> str:
    # The change time catches an edit whose modification time was put back.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def entry_at(key: str, path: str) -> Entry | None:
    """The entry of a regular file or a broken link. Folders, pipes and devices have none."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each file doubles the cost)
    except OSError as error:
        if os.path.islink(path):  # noqa: PTH114
            problem = f"it is a link that leads nowhere ({error.strerror}); mend or remove it"
        elif error.errno in ABSENT:
            return None
        else:
            problem = f"it cannot be examined ({error.strerror}); check its folder's permissions"
        return Entry(key, 0, f"error:{error.errno}", 0.0, problem=problem)
    if not stat.S_ISREG(status.st_mode):
        return None
    return Entry(key, status.st_size, stamp_of(status), status.st_mtime)


class FolderListing:
    def __init__(self, root: Path, prefix: str, skip: Skip, follow_links: bool) -> None:
        self._root = root
        self._prefix = prefix
        self._skip = skip
        self._follow_links = follow_links
        self._unreadable: list[str] = []
        self._scanning: list[str] = []
        """The folder that the walk is in, until it has ended."""
        self._first_error = ""

    def batches(self, start: Path) -> Iterator[list[Entry]]:
        """List from `start`, the deepest folder that the prefix names in full."""
        for entries in batched(self._walk(start), BATCH):
            yield Batch(entries, self._may_continue)
        if self._unreadable:
            raise IncompleteListing.with_remedy(
                f"{len(self._unreadable)} folder(s) could not be listed, such as "
                f"{self._first_error}",
                "make them readable or exclude them",
            )

    def _may_continue(self, folder: str) -> bool:
        # The walk is depth first, so it has finished with each folder that it has left.
        return any(is_below(key, folder) for key in (*self._scanning, *self._unreadable))

    def _walk(self, start: Path) -> Iterator[Entry]:
        folder, slash, _ = self._prefix.rpartition("/")
        # Each folder comes with the targets of the links that led to it, to detect loops.
        waiting: list[tuple[str, str, tuple[Path, ...]]] = [
            (str(start), folder + slash, (self._root,))
        ]
        while waiting:
            path, base, trees = waiting.pop()
            self._scanning = [base.removesuffix("/")]
            for item in self._scan(path):
                key = base + to_key(item.name)
                if not key.startswith(self._prefix):
                    continue
                if item.is_dir(follow_symlinks=False):
                    if not self._skip(key):
                        waiting.append((item.path, key + "/", trees))
                elif item.is_symlink() and not self._follow_links:
                    continue
                elif entry := entry_at(key, item.path):
                    yield entry
                elif (tree := _new_tree(item.path, trees)) and not self._skip(key):
                    waiting.append((item.path, key + "/", (*trees, tree)))
        self._scanning = []

    def _scan(self, path: str) -> Iterator[os.DirEntry[str]]:
        try:
            with os.scandir(path) as items:
                yield from items
        except OSError as error:
            # A source that has vanished whole is more likely unmounted than emptied.
            source_gone = self._follow_links and not os.access(self._root, os.F_OK)
            if source_gone or error.errno not in (errno.ENOENT, errno.ENOTDIR):
                self._unreadable += self._scanning
                self._first_error = self._first_error or f"{to_key(path)!r} ({error.strerror})"


def _new_tree(link: str, trees: tuple[Path, ...]) -> Path | None:
    """The folder that a link leads to, or None if that is a loop or is listed anyway."""
    target = Path(os.path.realpath(link))
    if any(target.is_relative_to(tree) or tree.is_relative_to(target) for tree in trees):
        return None
    return target if target.is_dir() else None
