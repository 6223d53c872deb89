"""Starts, joins and leaves one supervised server.

Each process that uses the server holds a lock file. The supervisor stops the server once no such
lock is held, unless `pagemill up` has marked it as kept.
"""

import os
import subprocess
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from pagemill.core.errors import OutageError, SettingsError
from pagemill.core.import_path import python_module
from pagemill.services.files import is_disk_full, make_private_folder, read_record, write_record
from pagemill.services.folder import SILENCE_SECONDS, ServiceFolder
from pagemill.services.locks import is_locked, release_lock, take_lock, wait_until
from pagemill.services.log import log_tail, open_log
from pagemill.services.processes import birth, end_group
from pagemill.services.spec import Launch, ProcessSpec

PATIENCE_SECONDS = 180
FAILED_STARTS = 3

Launcher = Callable[[str | None], Launch]
"""Prepares a start, given the host to listen on. It is called under the state lock."""


@dataclass(frozen=True)
class ServiceStatus:
    name: str
    running: bool
    kept: bool
    users: int
    log: Path


class Service:
    """This process's handle on one server."""

    def __init__(self, path: Path, remedy: str = "Mend that and try again.") -> None:
        self.name = path.name
        self.folder = ServiceFolder(path)
        self._remedy = remedy
        self._user_lock: tuple[Path, int] | None = None
        self._launcher: Launcher | None = None
        self._mutex = threading.RLock()

    @property
    def joined(self) -> bool:
        return self._user_lock is not None

    def join(self, launcher: Launcher, host: str | None = None) -> None:
        """Become a user. Starts the server if need be, or restarts it to listen on `host`."""
        folder = self.folder
        with self._mutex, self._state_locked():
            self._refuse_other_host()
            if not folder.is_supervised() and not folder.count_users():
                # A reboot or a kill ends an `up`, and its listening with it.
                self._end_unsupervised_server()
                folder.kept.unlink(missing_ok=True)
                folder.spec.unlink(missing_ok=True)
            self._lock_as_user()
            self._launcher = launcher
            last_host = read_record(folder.spec).get("host")
            if folder.is_supervised() and host not in (None, last_host):
                folder.spec.unlink(missing_ok=True)
            if not folder.spec.exists():
                self._wait(lambda: not folder.is_supervised(), "stop")
            if not folder.is_supervised():
                self._end_unsupervised_server()
                self._launch(*launcher(host or last_host))

    def restart_if_unsupervised(self) -> None:
        """Start the server again if this process uses it and its supervisor has ended."""
        with self._mutex:
            # Without its lock file the home has been deleted, and is not to be made again.
            in_use = self._user_lock is not None and self._user_lock[0].exists()
            if in_use and self._launcher and not self.folder.is_supervised():
                self.join(self._launcher)

    def wait_until_ready(self, is_ready: Callable[[], bool]) -> None:
        exits_before = self._exits()
        restarts = 0

        def check() -> bool:
            nonlocal restarts
            if not self.folder.is_supervised():
                restarts += 1
                self.restart_if_unsupervised()
            if restarts + self._exits() - exits_before >= FAILED_STARTS:
                raise self._outage("could not start")
            return is_ready()

        self._wait(check, "start")

    def keep(self) -> None:
        """Keep the server running with no users, until `release`."""
        self.folder.kept.touch(0o600)

    def leave(self) -> None:
        """Stop being one of its users."""
        with self._mutex:
            if self._user_lock is not None:
                path, descriptor = self._user_lock
                path.unlink(missing_ok=True)
                os.close(descriptor)
            self._user_lock = self._launcher = None

    def wait_until_stopped(self) -> bool:
        """Wait for the server to end. Returns False at once if it is still used or kept."""
        folder = self.folder
        self._wait(lambda: not folder.is_supervised() or folder.is_wanted(), "stop")
        if folder.is_running() and not folder.is_wanted():
            with self._state_locked():
                if not folder.is_supervised() and not folder.other_host():
                    self._end_unsupervised_server()
        return not folder.is_running()

    def release(self) -> bool:
        """Stop keeping and using the server, and return whether it was running."""
        self._refuse_other_host()
        was_running = self.folder.is_running()
        self.folder.kept.unlink(missing_ok=True)
        self.leave()
        return was_running

    def status(self) -> ServiceStatus:
        running = self.folder.is_running() or self.folder.other_host() is not None
        kept = running and self.folder.kept.exists()
        return ServiceStatus(self.name, running, kept, self.folder.count_users(), self.folder.log)

    @contextmanager
    def _state_locked(self) -> Iterator[None]:
        try:
            make_private_folder(self.folder.users)
            state_lock = take_lock(self.folder.state_lock, PATIENCE_SECONDS)
            if state_lock is None:
                raise OutageError(
                    f"Another pagemill command has held {self.folder.state_lock} for "
                    f"{PATIENCE_SECONDS} s. Resume or end that command, then try again."
                )
            try:
                yield
            finally:
                release_lock(state_lock)
        except OSError as error:
            raise (OutageError if is_disk_full(error) else SettingsError)(
                f"Cannot run the local {self.name} server in {self.folder.path}: {error}. Set "
                "PAGEMILL_HOME to a folder of your own, on a disk with free space and file locks."
            ) from error

    def _refuse_other_host(self) -> None:
        if host := self.folder.other_host():
            raise SettingsError(
                f"The local {self.name} server in {self.folder.path} is running on {host}. To "
                f"share it, run `pagemill up --listen {host}` there and load the file that it "
                "names here. Or stop it there with `pagemill down`, or give this machine its own "
                f"PAGEMILL_HOME. If {host} has just died, try again in {SILENCE_SECONDS} s."
            )

    def _lock_as_user(self) -> None:
        """Take this process's lock file, and remove those of users that have died."""
        for user_lock in self.folder.users.iterdir():
            if not is_locked(user_lock):
                user_lock.unlink(missing_ok=True)
        if self._user_lock is None or not self._user_lock[0].exists():
            self.leave()
            path = self.folder.users / f"{os.getpid()}-{uuid.uuid4().hex}"
            self._user_lock = path, self._lock(path)

    def _end_unsupervised_server(self) -> None:
        """End a server whose supervisor was killed."""
        owner, spec = read_record(self.folder.owner), read_record(self.folder.spec)
        pid = owner.get("pid")
        if pid and is_locked(self.folder.server_lock) and birth(pid) == owner["birth"]:
            last = ProcessSpec(**spec) if spec else ProcessSpec(argv=())
            end_group(pid, last.stop_signal, last.grace_seconds)
            last.remove_scratch_folder()
        self._wait(lambda: not is_locked(self.folder.server_lock), "stop")
        self.folder.owner.unlink(missing_ok=True)

    def _launch(self, spec: ProcessSpec, environment: Mapping[str, str]) -> None:
        with ExitStack() as descriptors:
            for listener in spec.sockets:
                descriptors.callback(os.close, listener)
            # Locked here and handed over, so the service counts as supervised without a gap.
            lock = self._lock(self.folder.supervisor_lock)
            descriptors.callback(os.close, lock)
            log = open_log(self.folder.log)
            descriptors.callback(os.close, log)
            write_record(self.folder.spec, asdict(spec))
            supervisor = subprocess.run(
                python_module("pagemill.services.supervisor", str(self.folder.path)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder.path,
                env=environment,
                pass_fds=[lock, *spec.sockets],
                start_new_session=True,
                check=False,
            )
        if supervisor.returncode:
            raise self._outage("could not start")

    def _lock(self, path: Path) -> int:
        descriptor = take_lock(path, PATIENCE_SECONDS)
        if descriptor is None:
            raise self._outage(f"could not lock {path}")
        return descriptor

    def _exits(self) -> int:
        return int(read_record(self.folder.owner).get("exits", 0))

    def _wait(self, condition: Callable[[], bool], verb: str) -> None:
        if not wait_until(condition, PATIENCE_SECONDS):
            raise self._outage(f"did not {verb} within {PATIENCE_SECONDS} s")

    def _outage(self, what_happened: str) -> OutageError:
        return OutageError(
            f"The local {self.name} server {what_happened}. Its log, {self.folder.log}, ends:\n"
            f"{log_tail(self.folder.log)}\n{self._remedy}"
        )
