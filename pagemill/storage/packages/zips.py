"""The members of a ZIP file, and their content."""

import lzma
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial

from pagemill.core import compression
from pagemill.core.errors import InputError
from pagemill.storage.packages import names
from pagemill.storage.packages.limits import Budget
from pagemill.storage.packages.members import LINK, Member, Step, damaged, header_stream
from pagemill.storage.packages.spans import BLOCK, Span

_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED, _UTF8 = 0x1, 0x800
_UNICODE_PATH = 0x7075
_ZIPFILE_METHODS = {zipfile.ZIP_STORED: BLOCK, zipfile.ZIP_DEFLATED: BLOCK, zipfile.ZIP_LZMA: 4096}
"""With how many bytes to read at a time, so that memory stays bounded."""
_STREAM_METHODS = (zipfile.ZIP_BZIP2, 93, 95)
"""The others are Zstandard and xz. Their data is a whole file of that format."""


def members(package: Span, budget: Budget, encoding: str | None) -> Iterator[Member]:
    try:
        with zipfile.ZipFile(header_stream(package)) as archive:
            infos, end = archive.infolist(), archive.start_dir
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, struct.error):
        raise damaged("is cut short, or is no ZIP or TAR file") from None
    for info in infos:
        budget.count(info.file_size)
    infos.sort(key=lambda info: info.header_offset)
    decode = names.decoder(filter(None, map(_unmarked_name, infos)), encoding)
    # Each member ends where the next begins, so none can share another's data.
    ends = [info.header_offset for info in infos[1:]] + [end]
    for info, end in zip(infos, ends, strict=False):
        if info.header_offset < 0 or info.header_offset + info.compress_size > end:
            raise damaged("has members that overlap or lie outside it")
        raw = _unmarked_name(info)
        name = (_unicode_path(info, raw) or decode(raw)) if raw else info.orig_filename
        if not name.endswith(("/", "\\")):
            place = info.header_offset, end - info.header_offset, info.compress_size
            step = Step("zip", info.file_size, *place, info.compress_type, info.CRC)
            yield Member(names.as_path(name), info.file_size, (step,), _fault(info))


def _unmarked_name(info: zipfile.ZipInfo) -> bytes | None:
    """The bytes of a name that is not marked as UTF-8."""
    return None if info.flag_bits & _UTF8 else info.orig_filename.encode("cp437")


def _unicode_path(info: zipfile.ZipInfo, raw: bytes) -> str | None:
    """The name in UTF-8 that Info-ZIP and WinZip put beside one in another encoding."""
    extra = info.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == _UNICODE_PATH and field[1:5] == zlib.crc32(raw).to_bytes(4, "little"):
            return field[5:].decode(errors="replace")
    return None


def _fault(info: zipfile.ZipInfo) -> tuple[str, str] | None:
    if info.flag_bits & _ENCRYPTED:
        return "password", "the member is encrypted; pack it again without a password"
    if info.compress_type not in (*_ZIPFILE_METHODS, *_STREAM_METHODS):
        method = "Deflate64" if info.compress_type == 9 else f"method {info.compress_type}"
        problem = f"the member is compressed with {method}; pack it again with plain Deflate"
        return "unsupported-format", problem
    return LINK if stat.S_ISLNK(info.external_attr >> 16) else None


def stored_data(package: Span, step: Step) -> Span | None:
    """A member's content, if it is not compressed."""
    if step.method != zipfile.ZIP_STORED:
        return None
    start = _data_start(package.read(step.offset, _HEADER.size))
    return package.part(step.offset + start, step.size)


def _data_start(header: bytes) -> int:
    if len(header) < _HEADER.size or not header.startswith(b"PK\3\4"):
        raise _damaged_member()
    return _HEADER.size + int(sum(_HEADER.unpack(header)[1:]))


def content(package: Span, step: Step) -> Iterator[bytes]:
    """Yield a member's content. Raises unless it has the size and checksum that are listed."""
    size = checksum = 0
    try:
        for block in _blocks(package, step):
            if (size := size + len(block)) > step.size:
                break
            checksum = zlib.crc32(block, checksum)
            yield block
    except (zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError):
        raise _damaged_member() from None
    if (size, checksum) != (step.size, step.checksum):
        raise _damaged_member()


def _blocks(package: Span, step: Step) -> Iterator[bytes]:
    stream = package.part(step.offset, step.length).open()
    start = _data_start(stream.read(_HEADER.size))
    if step.method in _STREAM_METHODS:
        return compression.read_blocks(package.part(step.offset + start, step.packed_size).open())
    stream.seek(start)
    info = zipfile.ZipInfo()
    info.compress_type, info.compress_size, info.file_size = (
        step.method,
        step.packed_size,
        step.size,
    )
    member = zipfile.ZipExtFile(stream, "r", info)
    return iter(partial(member.read1, _ZIPFILE_METHODS[step.method]), b"")


def _damaged_member() -> InputError:
    return damaged("has damaged data for this member")
