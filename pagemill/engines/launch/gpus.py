"""Finds the GPUs without loading a GPU library, and shares them among the copies of a model."""

import os
import re
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from pagemill.core.errors import SettingsError

AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
MOST_PREPROCESSORS = 4
"""One prepares two to four pages a second, so four keep up with the fastest GPU."""


@dataclass(frozen=True)
class Gpus:
    ids: tuple[str, ...]
    amd: bool = False

    def __str__(self) -> str:
        return f"{'GPU' if len(self.ids) == 1 else 'GPUs'} {','.join(self.ids)}"

    def environment(self) -> dict[str, str]:
        """The variables that confine a process to these. On ROCm, vLLM wants both to agree."""
        names = ["CUDA_VISIBLE_DEVICES", *(["HIP_VISIBLE_DEVICES"] if self.amd else [])]
        return dict.fromkeys(names, ",".join(self.ids))


@dataclass(frozen=True)
class Copy:
    """One engine process, with one copy of the model."""

    number: int
    """From 0."""
    label: str
    gpus: Gpus
    preprocessors: int = 1
    """How many of its processes or threads may prepare images."""


def plan_copies(
    engine: str, gpus: Gpus, gpus_each: int, count: int | None, cores: int
) -> list[Copy]:
    """`count` copies, or as many as fill the GPUs. With no GPU they all run on the CPU."""
    ids = gpus.ids
    count = count or max(1, len(ids) // gpus_each)
    if 0 < len(ids) < count * gpus_each:
        raise SettingsError(
            f"the parallel sizes need {count * gpus_each} GPUs, and {len(ids)} can be used; lower "
            "them or give more in --gpus"
        )
    if twice := [gpu for gpu in ids if ids.count(gpu) > 1]:
        raise SettingsError(f"GPU {twice[0]} is listed twice; name each GPU once in --gpus")
    if gpus_each > 1 and any(gpu.startswith("MIG-") for gpu in ids[: count * gpus_each]):
        raise SettingsError(
            "one copy of a model cannot span MIG instances; leave out --tensor-parallel and "
            "--pipeline-parallel, or name whole GPUs in --gpus"
        )
    # Each GPU takes a core to drive it, and each copy one more for pagemill to render its pages.
    spare_cores = cores // count - gpus_each - 1 if ids else 0
    preprocessors = max(1, min(MOST_PREPROCESSORS, spare_cores))
    copies = []
    for number in range(count):
        own = replace(gpus, ids=ids[number * gpus_each : (number + 1) * gpus_each])
        which = f"on {own}" if ids else f"copy {number + 1}"
        label = engine if count == 1 else f"{engine} {which}"
        copies.append(Copy(number, label, own, preprocessors))
    return copies


def find_gpus(chosen: str | None = None) -> Gpus:
    """The GPUs that --gpus names, else all that this process can see."""
    amd = _count_amd()
    is_amd = bool(amd) or "HIP_VISIBLE_DEVICES" in os.environ
    for listed in (chosen, *map(os.environ.get, ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"))):
        if listed is not None:
            return Gpus(_split(listed), is_amd)
    if (listed := os.environ.get("ROCR_VISIBLE_DEVICES")) is not None:
        # HIP numbers afresh what this variable lets through.
        return Gpus(_numbered(len(_split(listed))), amd=True)
    if nvidia := _list_nvidia():
        return Gpus(nvidia)
    return Gpus(_numbered(amd), is_amd)


def _split(listed: str) -> tuple[str, ...]:
    ids = (name.strip() for name in listed.split(","))
    return tuple(name for name in ids if name not in ("", "-1", "NoDevFiles"))


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _list_nvidia() -> tuple[str, ...]:
    """Each GPU's number or, where it is divided by MIG, the UUID of each instance."""
    listing = output_of("nvidia-smi", "-L")
    ids = []
    for number, lines in re.findall(r"^GPU (\d+):(.*(?:\n[ \t].*)*)", listing, re.MULTILINE):
        ids += re.findall(r"UUID: (MIG-[^)\s]+)", lines) or [number]
    return tuple(ids)


def _count_amd() -> int:
    count = 0
    for node in AMD_NODES.glob("*/properties"):
        try:
            count += bool(re.search(r"^simd_count [1-9]", node.read_text(), re.MULTILINE))
        except OSError:
            continue  # A container may not read the GPUs that it was not given.
    return count


def output_of(*argv: str) -> str:
    done = run_quietly(*argv)
    return done.stdout if done else ""


def run_quietly(*argv: str) -> subprocess.CompletedProcess[str] | None:
    """Run a program and capture its output. None if it is missing or hangs."""
    try:
        return subprocess.run(argv, capture_output=True, text=True, errors="replace", timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
