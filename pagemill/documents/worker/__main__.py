"""Starts a child of the pool. Its arguments are a socket's descriptor and a niceness."""

import fcntl
import os
import signal
import socket
import sys
import warnings
from contextlib import suppress
from pathlib import Path


def die_with_parent() -> None:
    """Have the kernel end us when our standard input closes, even while MuPDF is stuck.

    `PR_SET_PDEATHSIG` would not do: it fires when the *thread* that started us ends.
    """
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGIO])
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)


def main() -> None:
    descriptor, niceness = map(int, sys.argv[1:])
    # Schedulers signal a whole job. The parent then drains, and needs us for that.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    with suppress(OSError):
        die_with_parent()
    with suppress(OSError):  # If memory runs out, the kernel should kill us, not the parent.
        Path("/proc/self/oom_score_adj").write_text("800")
    with suppress(OSError):
        os.nice(niceness)

    from pagemill.documents.worker.server import CallLoop

    # From here on errors go to the parent, and C libraries would only quote the document.
    warnings.simplefilter("ignore")
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    with suppress(EOFError):
        CallLoop(socket.socket(fileno=descriptor)).serve()


main()
