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


# Each with how many compressed bytes it is fed at a time. They are few where output has no
# limit: gzip unpacks to a thousand times as many, and Zstandard to thirty thousand.
_FORMATS: dict[bytes, tuple[Callable[[], _Decompressor], int]] = {
    rb"\x1f\x8b": (lambda: zlib.decompressobj(31), 2**12),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": (
        lambda: zstandard.ZstdDecompressor(max_window_size=2**31).decompressobj(),
        2**9,
    ),
    rb"BZh[1-9](1AY&SY|\x17rE8P)": (bz2.BZ2Decompressor, 2**12),
    rb"\xfd7zXZ\x00": (lzma.LZMADecompressor, 2**12),
}


def read_blocks(stream: BinaryIO) -> Iterator[bytes]:
    """The content from the start. Raises `InputError` after the last byte that can be unpacked."""
    stream.seek(0)
    blocks = iter(partial(stream.read, _BLOCK), b"")
    head = next(blocks, b"")
    for magic, (start, sip) in _FORMATS.items():
        if re.match(magic, head):
            return _gathered(_unpacked(chain([head], blocks), start, sip))
    return chain([head], blocks)


def _unpacked(
    blocks: Iterable[bytes], start: Callable[[], _Decompressor], sip: int
) -> Iterator[bytes]:
    # The libraries' file readers are not used. zstandard's takes a cut-off file for a whole one,
    # bz2's and lzma's drop a damaged later member in silence, and PyArrow's refuses `zstd --long`.
    member = start()
    for block in blocks:
        for at in range(0, len(block), sip):
            data = block[at : at + sip]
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
