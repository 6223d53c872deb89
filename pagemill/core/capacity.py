"""How much of the machine this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from pagemill.core.errors import SettingsError

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cpus() -> int:
    """The CPUs of our affinity mask, or fewer under a container's or Slurm's quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    v1 = zip(
        _numbers("cpu.cfs_quota_us", "cpu"), _numbers("cpu.cfs_period_us", "cpu"), strict=False
    )
    quotas = [*_numbers("cpu.max"), *(quota + period for quota, period in v1)]
    limits = (math.ceil(quota / period) for quota, period in quotas if quota > 0)
    return min([cpus or 1, *limits, *_stated("PAGEMILL_CPUS")])


def usable_memory() -> int:
    limits = [*_numbers("memory.max"), *_numbers("memory.limit_in_bytes", "memory")]
    stated = _stated("PAGEMILL_MEMORY_BYTES")
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits), *stated])


def _stated(variable: str) -> list[int]:
    """A share that no cgroup enforces, such as a pod's request. Kubernetes gives 0 for none."""
    value = os.environ.get(variable, "").strip() or "0"
    if not value.isdecimal():
        raise SettingsError(f"{variable} is {value!r}. Give a whole number, or unset it.")
    return [int(value)] if int(value) else []


def _numbers(name: str, controller: str = "") -> Iterator[list[int]]:
    """The values of a control file in our cgroup and each one above it, where they set a limit.

    `controller` names a cgroup v1 hierarchy. The single one of v2 has no name.
    """
    own = Path()
    with suppress(OSError, ValueError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):
            yield [int(word) for word in (CGROUPS / controller / group / name).read_text().split()]
