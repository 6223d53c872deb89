"""How a machine's GPUs and cores are shared out among the copies of a model."""

from dataclasses import dataclass, replace

from pagemill.core.errors import SettingsError
from pagemill.engines.launch.gpus import Gpus

MOST_PREPROCESSORS = 4
"""One prepares two to four pages a second, so four keep up with the fastest GPU."""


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
        label = engine if count == 1 else f"{engine} {_place(own, number)}"
        copies.append(Copy(number, label, own, preprocessors))
    return copies


def _place(gpus: Gpus, number: int) -> str:
    return f"on {gpus}" if gpus.ids else f"copy {number + 1}"
