"""The CPU and memory of commands and of everything that they start. Linux only.

While a meter is open this process adopts orphans, so daemons stay its descendants. The kernel
adds a process's CPU time to that of whoever waits for it, so no child is too brief to count.
Memory is sampled. Processes that were there before the meter, such as engines, are left out.
"""

import ctypes
import os
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from bench.harness.figure import Invalid

PR_SET_CHILD_SUBREAPER = 36
SAMPLE_SECONDS = 0.2
LINGER_SECONDS = 90
COMMAND, CHILDREN, POSTGRES, PREFECT = "command", "children", "Postgres", "Prefect"
SERVICES = {"/services/postgres": POSTGRES, "/services/prefect": PREFECT}
"""What a service's supervisor has in its command line."""


@dataclass
class Usage:
    seconds: float = 0.0
    """From the first command's start to the last one's end."""
    cpu_by_role: Counter = field(default_factory=Counter)
    rss: int = 0
    """The peak of the commands' and their children's sum, in bytes."""
    pss: int = 0
    services_pss: int = 0

    @property
    def cpu(self):
        return sum(self.cpu_by_role.values())


class Started:
    """A command under a meter."""

    def __init__(self, command, usage, **options):
        self._usage = usage
        self._out, self._err = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=self._out,
            stderr=self._err,
            **options,
        )
        self.pid = self._process.pid

    @property
    def running(self):
        return self._process.returncode is None and not _has_ended(self.pid, os.WNOHANG)

    def signal(self, number):
        if self.running:
            os.kill(self.pid, number)

    def finish(self, *codes):
        """Wait for it, and give its output. With `codes`, it must end with one of them."""
        if self._process.returncode is None:
            _has_ended(self.pid)
            _charge(self._usage, self.pid, COMMAND, CHILDREN)
            self._process.wait()
            self.ended_at = time.monotonic()
            self.output, self._errors = _read(self._out), _read(self._err)
        if codes and (code := self._process.returncode) not in codes:
            command = " ".join(self._process.args[:4])
            raise Invalid(f"{command} ended with {code}:\n{self._errors[-2000:]}")
        return self.output


class Meter:
    """Leaving it kills the commands that still run, and waits for their daemons to stop."""

    def __init__(self, memory=False):
        self.usage = Usage()
        self._memory = memory
        self._commands = []
        self._services = {}
        self._closing = threading.Event()
        self._sampler = threading.Thread(target=self._keep_sampling, daemon=True)

    def __enter__(self):
        self._earlier = set(psutil.Process().children())
        _adopt_orphans(True)
        self._sampler.start()
        self._began = time.monotonic()
        return self

    def start(self, command, **options):
        self._commands.append(Started(command, self.usage, **options))
        return self._commands[-1]

    def __exit__(self, *_):
        for command in self._commands:
            command.signal(9)
            command.finish()
            self.usage.seconds = max(self.usage.seconds, command.ended_at - self._began)
        self._closing.set()
        self._sampler.join()
        try:
            self._collect_orphans()
        finally:
            _adopt_orphans(False)

    def _roots(self):
        return [child for child in psutil.Process().children() if child not in self._earlier]

    def _role(self, process):
        return self._services.get(process.pid, CHILDREN)

    def _note_services(self):
        """Now, since a process that has ended has no command line, and an orphan has no parent."""
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                line = " ".join(process.cmdline())
                named = (role for mark, role in SERVICES.items() if mark in line)
                if role := self._services.get(process.ppid()) or next(named, None):
                    self._services[process.pid] = role

    def _collect_orphans(self):
        deadline = time.monotonic() + LINGER_SECONDS
        while orphans := self._roots():
            if time.monotonic() > deadline:
                for orphan in orphans:
                    orphan.terminate()
                raise Invalid(f"processes outlived their command: {orphans}")
            self._note_services()
            for orphan in orphans:
                role = self._role(orphan)
                if _has_ended(orphan.pid, os.WNOHANG):
                    _charge(self.usage, orphan.pid, role, role)
                    os.waitpid(orphan.pid, 0)
            time.sleep(0.05)

    def _keep_sampling(self):
        while not self._closing.wait(SAMPLE_SECONDS):
            self._note_services()
            if self._memory:
                roles = {root: self._role(root) for root in self._roots()}
                rss, pss = _memory_of(root for root in roles if roles[root] == CHILDREN)
                _, services = _memory_of(root for root in roles if roles[root] != CHILDREN)
                usage = self.usage
                usage.rss, usage.pss = max(usage.rss, rss), max(usage.pss, pss)
                usage.services_pss = max(usage.services_pss, services)


def _adopt_orphans(adopt):
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, int(adopt), 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot adopt orphans")


def _has_ended(pid, flags=0):
    """Leaves the process unreaped, so that its times can still be read."""
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT | flags) is not None


def _charge(usage, pid, own_role, children_role):
    times = psutil.Process(pid).cpu_times()
    usage.cpu_by_role[own_role] += times.user + times.system
    usage.cpu_by_role[children_role] += times.children_user + times.children_system


def _memory_of(roots):
    rss = pss = 0
    for root in roots:
        with suppress(psutil.Error):
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.Error):
                    memory = process.memory_full_info()
                    rss, pss = rss + memory.rss, pss + memory.pss
    return rss, pss


def _read(file):
    with file:
        file.seek(0)
        return file.read().decode(errors="replace")
