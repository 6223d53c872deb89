"""Runs an engine, and ends it and all that it started once pagemill is gone, however that went.

Run as a script: `python -P watchdog.py PARENT FOLDER COMMAND...`. The first line of its input is
the engine's key, which it keeps out of the engine's output. The end of input means stop.
"""

import contextlib
import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
import threading
from typing import IO

import psutil

GRACE = 1.5
CANNOT_RUN = 126
"""The exit status if the command cannot be executed, as in a shell."""
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _copy_output(output: IO[bytes], key: bytes) -> None:
    for line in output:
        with contextlib.suppress(OSError):  # A full disk must not block the engine.
            os.write(1, line.replace(key, b"[key]"))


def _end_descendants(engine: subprocess.Popen[bytes]) -> None:
    engine.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        engine.wait(GRACE)
    # One of them may be forking as it is killed, so look again until none is left.
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, timeout=0.2)


def _run(parent: int, command: list[str]) -> int:
    key = sys.stdin.buffer.readline().strip()
    if not key:
        return 1
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    # Orphans become our children, so that even a worker in a session of its own can be found.
    _prctl(PR_SET_CHILD_SUBREAPER, 1)
    engine = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: _prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
    )
    copier = threading.Thread(target=_copy_output, args=(engine.stdout, key), daemon=True)
    copier.start()
    # A child that pagemill forked can keep our input open, so watch the parent too.
    while engine.poll() is None and os.getppid() == parent and not stopping.is_set():
        if select.select([sys.stdin], [], [], 0.1)[0]:
            break
    _end_descendants(engine)
    copier.join(1)
    status = engine.wait()
    return status if status >= 0 else 128 - status


def main() -> int:
    parent, folder, *command = sys.argv[1:]
    try:
        return _run(int(parent), command)
    except OSError as error:
        os.write(1, f"cannot run {command[0]}: {error.strerror}\n".encode())
        return CANNOT_RUN
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main())
