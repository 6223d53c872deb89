"""The members of a TAR file."""

import posixpath
import tarfile
from collections.abc import Iterator

from pagemill.storage.packages import names
from pagemill.storage.packages.limits import Budget
from pagemill.storage.packages.members import LINK, Member, Step, damaged, header_stream
from pagemill.storage.packages.spans import Span

_SPARSE = "unsupported-format", "the member is a sparse file; pack it again without --sparse"


def is_tar(head: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return len(head) >= tarfile.BLOCKSIZE and not head.strip(b"\0")
    return True


def members(package: Span, budget: Budget, encoding: str | None) -> Iterator[Member]:
    infos = _headers(package, budget)
    decode = names.decoder((_raw(info.name) for info in infos), encoding)
    # A name that is added again replaces the earlier one, as it does when `tar` unpacks.
    latest = {posixpath.normpath(info.name): info for info in infos}
    for info in latest.values():
        path = names.as_path(decode(_raw(info.name)))
        if info.islnk() or info.issym():
            folder = posixpath.dirname(info.name) if info.issym() else ""
            target = latest.get(posixpath.normpath(posixpath.join(folder, info.linkname)), info)
            info = target if target.isreg() or target.isdir() else info
            budget.count(info.size, members=0)
        if info.isreg():
            step = Step("tar", info.size, info.offset_data)
            yield Member(path, info.size, (step,), _SPARSE if info.issparse() else None)
        elif info.islnk() or info.issym():
            yield Member(path, 0, (), LINK)


def _headers(package: Span, budget: Budget) -> list[tarfile.TarInfo]:
    infos = []
    try:
        with tarfile.open(fileobj=header_stream(package), mode="r:", encoding="utf-8") as archive:
            while info := archive.next():
                budget.count(max(info.size, 0) + info.offset_data - info.offset)
                if info.size < 0 or archive.offset <= info.offset:
                    raise tarfile.ReadError
                infos.append(info)
            # `tarfile` takes a damaged header, or a file that ends between members, for the end.
            if package.read(archive.offset, tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError
    except (tarfile.TarError, ValueError, RecursionError):
        raise damaged("is cut short or damaged") from None
    return infos


def _raw(name: str) -> bytes:
    return name.encode(errors="surrogateescape")
