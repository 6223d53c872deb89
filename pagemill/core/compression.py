"""Reading a file in blocks, unpacked if its first bytes say that it is compressed."""

import bz2
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO, Protocol

import zstandard

from pagemill.core.errors import InputError

SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")

_BLOCK = 2**20


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...

    @property
    def unused_data(self) -> bytes: ...

    def decompress(self, data: bytes, /) -> bytes: ...


# By magic bytes: a decompressor, and how many bytes it is fed at a time. Small feeds bound
# memory, since gzip can unpack to a thousand times its size and Zstandard to thirty thousand.
_FORMATS: dict[bytes, tuple[Callable[[], _Decompressor], int]] = {
    rb"\x1f\x8b": (lambda: zlib.decompressobj(31), 2**12),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": (
        lambda: zstandard.ZstdDecompressor(max_window_size=2**31).decompressobj(),
        2**9,
    ),
    rb"BZh[1-9](1AY&SY|\x17rE8P)": (bz2.BZ2Decompressor, 2**12),
    rb"\xfd7zXZ\x00": (lzma.LZMADecompressor, 2**12),
}


def is_compressed(head: bytes) -> bool:
    return any(re.match(magic, head) for magic in _FORMATS)


def read_blocks(stream: BinaryIO) -> Iterator[bytes]:
    """The content from the start. Raises `InputError` after the last byte that can be unpacked."""
    stream.seek(0)
    blocks = iter(partial(stream.read, _BLOCK), b"")
    head = next(blocks, b"")
    for magic, (start, feed_size) in _FORMATS.items():
        if re.match(magic, head):
            return _gathered(_unpacked(chain([head], blocks), start, feed_size))
    return chain([head], blocks)


def _unpacked(
    blocks: Iterable[bytes], start: Callable[[], _Decompressor], feed_size: int
) -> Iterator[bytes]:
    """Unpack each member of a compressed stream in turn, skipping zeros that pad them."""
    # The libraries' file readers would lose records. zstandard's takes a cut-off file for a whole
    # one, and bz2's and lzma's stop in silence at padding or at a damaged later member. PyArrow's
    # refuses padding and `zstd --long=28`, and drops the good bytes that precede an error.
    member = start()
    for block in blocks:
        for at in range(0, len(block), feed_size):
            data = block[at : at + feed_size]
            while data := data.lstrip(b"\0") if member.eof else data:
                member = start() if member.eof else member
                try:
                    yield from _pieces(member, data)
                except (OSError, zlib.error, zstandard.ZstdError, lzma.LZMAError):
                    raise _damaged("is damaged") from None
                data = member.unused_data if member.eof else b""
    if not member.eof:
        raise _damaged("ends too early")


def _pieces(member: _Decompressor, data: bytes) -> Iterator[bytes]:
    if not isinstance(member, bz2.BZ2Decompressor | lzma.LZMADecompressor):
        yield member.decompress(data)
        return
    # In these formats a hundred bytes can unpack to a hundred megabytes.
    yield member.decompress(data, _BLOCK)
    while not (member.eof or member.needs_input):
        yield member.decompress(b"", _BLOCK)


def _gathered(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Join pieces into blocks. What came before an error is yielded before it is raised."""
    block = bytearray()
    try:
        for piece in pieces:
            block += piece
            if len(block) >= _BLOCK:
                yield bytes(block)
                block.clear()
    except InputError:
        yield bytes(block)
        raise
    yield bytes(block)


def _damaged(problem: str) -> InputError:
    return InputError("damaged", f"the compressed data {problem}; copy or upload the file again")
