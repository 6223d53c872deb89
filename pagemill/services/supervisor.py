"""The process that keeps one server alive for as long as anyone uses or keeps it."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from pagemill.services.files import read_record, write_record
from pagemill.services.folder import HEARTBEAT_SECONDS, ServiceFolder
from pagemill.services.locks import release_lock, take_lock
from pagemill.services.log import rotate_log
from pagemill.services.processes import birth, end_group
from pagemill.services.spec import ProcessSpec

TICK_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 30
STEADY_SECONDS = 10
"""A server that lived this long is restarted at once. Others wait longer each time."""


class Supervisor:
    """Runs a server, restarts it when it exits, and stops it when nobody wants it."""

    def __init__(self, folder: ServiceFolder) -> None:
        self._folder = folder
        self._spec = ProcessSpec(**read_record(folder.spec))
        self._server: subprocess.Popen[bytes] | None = None
        self._birth: float | None = None
        self._started = 0.0
        self._next_start = 0.0
        self._next_heartbeat = 0.0
        self._pause = 0.0
        self._exits = 0
        self._signalled = False

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        try:
            while not self._should_stop():
                self._keep_server_running()
                if time.monotonic() >= self._next_heartbeat:
                    self._heartbeat()
                time.sleep(TICK_SECONDS)
        finally:
            self._end_server()
            self._folder.owner.unlink(missing_ok=True)
            self._spec.remove_scratch_folder()

    def _on_signal(self, *_: object) -> None:
        self._signalled = True

    def _should_stop(self) -> bool:
        if self._signalled or not self._folder.spec.exists():
            return True
        if self._folder.is_wanted():
            return False
        state_lock = take_lock(self._folder.state_lock, 0)
        if state_lock is None:
            return False
        try:
            if self._folder.is_wanted():
                return False
            # Whoever joins from now on sees that this server is stopping, and starts another.
            self._folder.spec.unlink(missing_ok=True)
            return True
        finally:
            release_lock(state_lock)

    def _keep_server_running(self) -> None:
        if self._server is None:
            if time.monotonic() >= self._next_start:
                self._start_server()
        elif (status := self._server.poll()) is not None:
            self._end_server()
            self._count_exit(f"ended with status {status}")

    def _start_server(self) -> None:
        lock = take_lock(self._folder.server_lock, 0)
        if lock is None:
            return  # Forks of the last server are still finishing.
        self._started = time.monotonic()
        try:
            self._server = subprocess.Popen(
                self._spec.argv, pass_fds=[lock, *self._spec.sockets], start_new_session=True
            )
        except OSError as error:
            self._count_exit(f"could not be run: {error}")
        else:
            self._birth = birth(self._server.pid)
            self._heartbeat()
        finally:
            os.close(lock)

    def _end_server(self) -> None:
        if self._server is not None:
            end_group(self._server.pid, self._spec.stop_signal, self._spec.grace_seconds)
            self._server.poll()
            self._server = None

    def _count_exit(self, what_happened: str) -> None:
        now = time.monotonic()
        if now - self._started >= STEADY_SECONDS:
            self._pause = 0
        self._next_start = now + self._pause
        self._pause = min(max(2 * self._pause, 0.1), LONGEST_PAUSE_SECONDS)
        self._exits += 1
        with suppress(OSError):
            line = f"{time.strftime('%F %T %Z')} {self._folder.path.name} {what_happened}\n"
            os.write(sys.stderr.fileno(), line.encode(errors="replace"))
        self._heartbeat()

    def _heartbeat(self) -> None:
        self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        owner = {
            "host": socket.gethostname(),
            "heartbeat": time.time(),
            "supervisor": os.getpid(),
            "pid": self._server.pid if self._server else None,
            "birth": self._birth,
            "exits": self._exits,
        }
        with suppress(OSError):  # A full disk is no reason to abandon the server.
            write_record(self._folder.owner, owner)
        with suppress(OSError):
            rotate_log(self._folder.log)


if __name__ == "__main__":
    supervisor = Supervisor(ServiceFolder(Path(sys.argv[1])))
    # The fork takes the supervisor out of the process tree of the command that started it.
    if os.fork() == 0:
        supervisor.run()
    os._exit(0)
