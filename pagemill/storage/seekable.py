"""The base of streams that can read at any position."""

import errno
import io
import os


class SeekableReader(io.RawIOBase):
    """Keeps the position in a stream of known size. A subclass adds `readinto`."""

    def __init__(self, size: int) -> None:
        self._size, self._position = size, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        if origin[whence] + offset < 0:
            raise OSError(errno.EINVAL, "cannot seek before the start")
        self._position = origin[whence] + offset
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
