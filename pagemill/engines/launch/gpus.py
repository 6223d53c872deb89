"""The GPUs that an engine may use. They are found without loading any GPU library."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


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


def find_gpus(chosen: str | None = None) -> Gpus:
    """Those that --gpus names, else all that this process can see."""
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
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ()
    ids = []
    for number, lines in re.findall(r"^GPU (\d+):(.*(?:\n[ \t].*)*)", listing.stdout, re.MULTILINE):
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
