"""A fast PNG encoder. The usual ones spend longer on a page than drawing it takes."""

import struct

import numpy as np
from isal import isal_zlib

from pagemill.core.messages import Image
from pagemill.documents.formats.page import Pixels

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _RGB = 0, 2
_FILTER_NONE, _FILTER_UP = 0, 2


def encode(pixels: Pixels) -> Image:
    rows, columns = pixels.shape[:2]
    samples = pixels.reshape(rows, -1)
    filtered = np.empty((rows, 1 + samples.shape[1]), np.uint8)
    # Differences between rows pack better on photographed paper, and worse on pure white.
    if (samples[::16, ::16] == 255).mean() < 0.5:
        filtered[:, 0] = _FILTER_UP
        filtered[0, 1:] = samples[0]
        np.subtract(samples[1:], samples[:-1], out=filtered[1:, 1:])
    else:
        filtered[:, 0] = _FILTER_NONE
        filtered[:, 1:] = samples
    header = struct.pack("!IIBBBBB", columns, rows, 8, _GREY if pixels.ndim == 2 else _RGB, 0, 0, 0)
    body = isal_zlib.compress(filtered.data.cast("B"), 1)
    chunks = [*_chunk(b"IHDR", header), *_chunk(b"IDAT", body), *_chunk(b"IEND", b"")]
    return Image(b"".join([_SIGNATURE, *chunks]))


def _chunk(kind: bytes, body: bytes) -> list[bytes]:
    checksum = isal_zlib.crc32(body, isal_zlib.crc32(kind))
    return [struct.pack("!I", len(body)), kind, body, struct.pack("!I", checksum)]
