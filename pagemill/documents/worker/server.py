"""A child's loop: take a call, answer it, give memory back."""

import ctypes
import errno
import gc
import pickle
import socket
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import pymupdf

from pagemill.core.errors import InputError, OutageError, PagemillError
from pagemill.documents import clock, limits
from pagemill.documents.formats.page import damaged
from pagemill.documents.formats.pdf import release_caches
from pagemill.documents.protocol import LENGTH, Answer, Call, StepStarted, encode
from pagemill.documents.worker import operations
from pagemill.documents.worker.open_documents import OpenDocumentCache

_SLACK = 64 * 2**20
"""How far a child may grow before it drops its caches."""
_MOST_RETAINED = 400 * 2**20
"""A child that stays above this with its caches dropped is replaced."""
_OBJECTS_PER_SWEEP = 100_000
_FILE_ERRORS = (errno.EINVAL, errno.EOVERFLOW)
_NO_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class CallLoop:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._reader = channel.makefile("rb")
        self._documents = OpenDocumentCache(self._receive())
        self._usage = psutil.Process()
        self._settled = self._usage.memory_info().rss
        clock.listen(lambda timed: channel.sendall(encode(StepStarted(timed))))
        gc.freeze()
        # A page makes tens of thousands of objects that die with it, so they are swept after it.
        gc.set_threshold(_OBJECTS_PER_SWEEP)

    def serve(self) -> None:
        with suppress(EOFError, ConnectionError):
            while True:
                value = self._answer(self._receive())
                gc.collect(1)
                # A failed import may leave modules half loaded, so a fresh child tries again.
                retiring = isinstance(value, OutageError) or self._release_memory()
                self._channel.sendall(encode(Answer(value, retiring=retiring)))

    def _receive(self) -> Any:
        head = self._reader.read(LENGTH.size)
        if len(head) < LENGTH.size:
            raise EOFError
        return pickle.loads(self._reader.read(*LENGTH.unpack(head)))

    def _answer(self, call: Call) -> object:
        clock.restart()
        try:
            if call.operation == "extend_pdf":  # It opens many documents, and its path is new.
                operations.extend_pdf(self._documents, call.path, *call.arguments)
                return None
            return getattr(operations, call.operation)(
                self._documents.get(call.path), *call.arguments
            )
        except PagemillError as error:
            return error.with_traceback(None)
        except MemoryError:
            return limits.too_much_memory()
        except Exception as error:
            return _outage(error, call.path) or _input_error(error)

    def _release_memory(self) -> bool:
        """Drop caches if the process has grown, and say whether it is still too large."""
        if self._usage.memory_info().rss > self._settled + _SLACK:
            release_caches()
            _trim_heap()
            if self._usage.memory_info().rss > 0.7 * _MOST_RETAINED:
                self._documents.clear()
                gc.collect()
                _trim_heap()
            self._settled = self._usage.memory_info().rss
        return self._settled > _MOST_RETAINED


def _outage(error: Exception, document: Path) -> OutageError | None:
    """Return an `OutageError` if the machine is at fault, and None if the document may be."""
    if isinstance(error, ImportError):
        return OutageError(
            f"A document process cannot load its code ({error}). Reinstall pagemill and run again."
        )
    # Decoders raise OSError too: with no number, or for a seek to a place that the file made up.
    if not isinstance(error, OSError) or error.errno in (None, *_FILE_ERRORS):
        return None
    if error.filename and Path(error.filename) == document and error.errno not in _NO_RESOURCES:
        return None
    return OutageError(f"A document process failed ({error}). Mend this machine and run again.")


def _input_error(error: Exception) -> InputError:
    """Describe an error without its own message, which may quote the document."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    library = Path(frame.filename).parent.name in ("pymupdf", "PIL")
    if library or isinstance(error, pymupdf.mupdf.FzErrorBase):
        return damaged("its structure cannot be read")
    place = f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"
    return InputError(
        "reader-error",
        f"pagemill failed on this file ({place}). Save the file again, and please report this.",
    )


def _trim_heap() -> None:
    with suppress(AttributeError, OSError, TypeError):  # Only glibc has it, or needs it.
        ctypes.CDLL(None).malloc_trim(0)
