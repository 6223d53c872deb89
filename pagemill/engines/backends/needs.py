"""What an engine's pinned build needs from the machine that runs it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Version = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Needs:
    """Every build also needs a C compiler and Python's headers, for a module of Triton's."""

    cuda: int
    """The major version of CUDA that it was built for."""
    driver: int
    """The first NVIDIA driver branch that runs that CUDA."""
    capability: Version
    """The lowest compute capability that it has kernels for."""
    glibc: Version
    """The oldest glibc for which all its packages have wheels."""
    glibc_with_rust: Version | None = None
    """An older one that will do if packages may be compiled from their Rust source."""
    toolkit: bool = False
    """Whether it compiles CUDA kernels at every first start, with nvcc and a C++ compiler."""
    flag_generations: Mapping[tuple[str, str], tuple[int, ...]] = field(default_factory=dict)
    """The only major compute capabilities on which a flag with this value works."""


def parse_version(text: str) -> Version:
    """The leading numbers of a version such as `580.65.06`. Empty if there are none."""
    numbers = []
    for part in text.strip().split("."):
        if not part.isdecimal():
            break
        numbers.append(int(part))
    return tuple(numbers)


def dotted(version: Version) -> str:
    return ".".join(map(str, version))
