"""One child process that opens documents, watched for time and memory."""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import psutil

from pagemill.core.errors import OutageError
from pagemill.core.import_path import python_module
from pagemill.documents import limits
from pagemill.documents.protocol import LENGTH, Answer, Call, StepStarted, encode

TICK = 0.1
LOADING_SECONDS = 300
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Left alone, glibc maps and unmaps every page image, and the page faults cost more than
    # the work. Beyond these sizes memory still goes straight back.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(96 * 2**20),
}


class Crash(Exception):
    """The child died in a call."""


class Child:
    def __init__(self, passwords: Sequence[str], niceness: int) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            arguments = [str(theirs.fileno()), str(niceness)]
            self._process = subprocess.Popen(
                python_module("pagemill.documents.worker", *arguments),
                stdin=subprocess.PIPE,  # Never written to: its closing ends the child.
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | ENVIRONMENT,
                process_group=0,
            )
        self._socket.setblocking(False)
        self._usage = psutil.Process(self._process.pid)
        self._unsent = encode(list(passwords))
        self._stopped = False
        self._timed = False
        self._spent = 0.0
        self._last: tuple[float, float] | None = None

    @property
    def alive(self) -> bool:
        return not self._stopped and self._process.poll() is None

    async def call(self, call: Call, timeout: float) -> object:
        """Run one call. Unless it ends in an answer, the child is stopped."""
        self._start_clock(timed=False)
        exchange = asyncio.ensure_future(self._exchange(call))
        try:
            while not (await asyncio.wait([exchange], timeout=TICK))[0]:
                self._check(timeout)
            answer = exchange.result()
        except BaseException:
            # The socket may close only once the event loop has let go of it.
            self._kill()
            exchange.cancel()
            exchange.add_done_callback(self._discard)
            raise
        if answer.retiring:
            self.stop()
        if isinstance(answer.value, Exception):
            raise answer.value
        return answer.value

    def stop(self) -> None:
        """End an idle child."""
        self._kill()
        self._socket.close()

    def interrupt(self) -> None:
        """End a busy child. Its call fails and tidies up."""
        self._kill()

    def wait(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)

    def _kill(self) -> None:
        if self._stopped:
            return
        self._stopped = True
        self._process.kill()
        assert self._process.stdin is not None
        self._process.stdin.close()
        threading.Thread(target=self._process.wait, daemon=True).start()

    def _discard(self, exchange: "asyncio.Future[Answer]") -> None:
        if not exchange.cancelled():
            exchange.exception()
        asyncio.get_running_loop().call_soon(self._socket.close)

    async def _exchange(self, call: Call) -> Answer:
        data, self._unsent = self._unsent + encode(call), b""
        try:
            await asyncio.get_running_loop().sock_sendall(self._socket, data)
            while True:
                (length,) = LENGTH.unpack(await self._receive(LENGTH.size))
                message: Answer | StepStarted = pickle.loads(await self._receive(length))
                if isinstance(message, Answer):
                    return message
                self._start_clock(message.timed)
        except (EOFError, ConnectionError):
            await asyncio.to_thread(self.wait)
            if not self._timed:
                raise OutageError(
                    f"A document process {self._ending()} while starting. "
                    "Check that the machine has free memory, or reinstall pagemill."
                ) from None
            raise Crash(self._ending()) from None

    async def _receive(self, size: int) -> bytearray:
        buffer = bytearray(size)
        rest = memoryview(buffer)
        while rest:
            count = await asyncio.get_running_loop().sock_recv_into(self._socket, rest)
            if not count:
                raise EOFError
            rest = rest[count:]
        return buffer

    def _ending(self) -> str:
        code = self._process.poll()
        if code is not None and code < 0:
            return f"was ended by a signal ({signal.strsignal(-code)})"
        return f"exited with status {code}"

    def _start_clock(self, timed: bool) -> None:
        self._timed, self._spent, self._last = timed, 0.0, None

    def _check(self, timeout: float) -> None:
        """Charge the call for time spent computing or blocked, but not for waiting for a CPU."""
        try:
            with self._usage.oneshot():
                now, cpu = time.monotonic(), sum(self._usage.cpu_times()[:2])
                runnable = self._usage.status() == psutil.STATUS_RUNNING
                memory = self._usage.memory_info().rss
        except psutil.Error:
            return
        if self._last:
            # A long gap means that we were frozen too, which is not the file's doing.
            blocked = 0 if runnable else min(now - self._last[0], 5 * TICK)
            self._spent += max(cpu - self._last[1], blocked)
        self._last = now, cpu
        if memory > limits.MEMORY_BYTES:
            raise limits.too_much_memory()
        if self._timed and self._spent > timeout:
            raise TimeoutError
        if self._spent > LOADING_SECONDS and not self._timed:
            raise OutageError(
                f"A document process did not start within {LOADING_SECONDS} s. "
                "Check the disk that pagemill is installed on."
            )
