"""Telling whether another worker's process is gone, without waiting for its lease to end."""

import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Process:
    host: str
    machine: str
    """Equal only for processes that see the same process ids."""
    process: str


def this_process() -> Process:
    host = socket.gethostname()
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        machine = f"{host}-{boot}-{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        machine = f"{host}-{psutil.boot_time():.0f}"
    return Process(host, machine, _name(os.getpid()))


def is_known_dead(machine: str, process: str) -> bool:
    """Whether a worker ran on this machine and has ended. For others only the lease can tell."""
    return machine == this_process().machine and is_gone(process)


def is_gone(process: str) -> bool:
    """Whether a process of this machine has ended. False where that cannot be told."""
    pid = int(process.partition("-")[0])
    with suppress(psutil.Error, OSError):
        if not psutil.pid_exists(pid):
            return True
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE or _name(pid) != process
    return False


def _name(pid: int) -> str:
    """A process's id and start time, since ids are reused. The time ignores clock changes."""
    try:
        started = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    except OSError:
        started = f"{psutil.Process(pid).create_time():.0f}"
    return f"{pid}-{started}"
