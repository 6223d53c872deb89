"""Compares this machine with what an engine needs, for `doctor`, `engine install` and a start."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from pagemill.core.checks import Check
from pagemill.core.errors import SettingsError
from pagemill.engines.backends.needs import Needs, dotted, parse_version
from pagemill.engines.launch import host
from pagemill.engines.launch.gpus import find_gpus
from pagemill.engines.launch.host import NvidiaGpu

logger = logging.getLogger(__name__)


class HostChecks:
    """Where no NVIDIA GPU is in use, as on a login node, only glibc can fail. The rest remark."""

    def __init__(self, needs: Needs, chosen_gpus: str | None = None) -> None:
        self._needs = needs
        self._all_gpus = host.nvidia_gpus()
        self.gpus = _in_use(self._all_gpus, find_gpus(chosen_gpus).ids)

    def of_machine(self) -> list[Check]:
        checks = [self._driver(), *self._generation(), _c_compiler()]
        if self._needs.toolkit:
            checks += [_cxx_compiler(), self._nvcc()]
        return [*self._binding_with_gpus(checks), self._glibc()]

    def of_python(self, python: Path) -> list[Check]:
        return self._binding_with_gpus([_headers(python)])

    def of_flags(self, flags: Mapping[str, str | None]) -> Iterator[Check]:
        """Only what is amiss: `of_machine` already lists the GPUs."""
        for (flag, value), majors in self._needs.flag_generations.items():
            if flags.get(flag) == value:
                allowed = " or ".join(f"{major}.x" for major in majors)
                checks = self._gpus_that(
                    [gpu for gpu in self._all_gpus if gpu.major in majors],
                    f"this model's {flag} {value} needs compute capability {allowed}",
                    "Use --engine vllm, which runs the model on other generations too.",
                )
                yield from (check for check in checks if not check.ok)

    def _binding_with_gpus(self, checks: list[Check]) -> list[Check]:
        return checks if self.gpus else as_remarks(checks)

    def _driver(self) -> Check:
        needs = self._needs
        if not self._all_gpus:
            return Check(
                "driver",
                None,
                host.driver_complaint() or "nvidia-smi shows no NVIDIA GPU here",
                f"The machine that runs the engine needs NVIDIA's driver {needs.driver} or newer, "
                "and a reboot after a change of driver. Other hardware needs another build in "
                "--engine-path.",
            )
        driver = self._all_gpus[0].driver
        if not () < parse_version(driver) < (needs.driver,):
            return Check("driver", True, driver)
        if host.newest_cuda() >= needs.cuda:
            return Check("driver", True, f"{driver}, with libraries for CUDA {needs.cuda}")
        return Check(
            "driver",
            False,
            f"{driver} is older than {needs.driver}, which CUDA {needs.cuda} needs",
            f"Upgrade NVIDIA's driver to {needs.driver} or newer, or give a build for CUDA "
            f"{needs.cuda - 1} as --engine-path.",
        )

    def _generation(self) -> Iterator[Check]:
        lowest = self._needs.capability
        return self._gpus_that(
            [gpu for gpu in self._all_gpus if gpu.capability >= lowest],
            f"the pinned build needs compute capability {dotted(lowest)} or more",
            "Use a newer GPU, --engine llamacpp, or a build for this GPU as --engine-path.",
        )

    def _gpus_that(self, suit: list[NvidiaGpu], need: str, remedy: str) -> Iterator[Check]:
        """Fails only if no GPU in use can suit. A copy on a lone unsuitable GPU is left out."""
        known = [gpu for gpu in self.gpus if gpu.capability]
        unsuitable = [gpu for gpu in known if gpu not in suit]
        if not unsuitable:
            if known:
                yield Check("GPU generation", True, _describe(known))
            return
        certain = unsuitable == self.gpus and (_numbered_alike() or not suit)
        if suit:
            ids = (gpu.index if _numbered_alike() else gpu.uuid for gpu in suit)
            remedy = f"Use only the GPUs that suit, with --gpus {','.join(ids)}."
        detail = f"{need}, and this machine has {_describe(unsuitable)}"
        yield Check("GPU generation", False if certain else None, detail, remedy)

    def _nvcc(self) -> Check:
        cuda = self._needs.cuda
        remedy = (
            f"Install the CUDA {cuda} toolkit (or load its module) and set CUDA_HOME to it, or use "
            "--engine vllm, which needs no toolkit."
        )
        if not (path := host.nvcc()):
            return Check("nvcc", False, "it is not in CUDA_HOME or on PATH", remedy)
        version = host.nvcc_version(path)
        if version and version[0] != cuda:
            return Check("nvcc", None, f"{path} is of CUDA {dotted(version)}, not {cuda}", remedy)
        return Check("nvcc", True, path)

    def _glibc(self) -> Check:
        needs, found = self._needs, host.glibc()
        if found >= needs.glibc:
            return Check("glibc", True, dotted(found))
        remedy = (
            "Use a newer system, such as Ubuntu 22.04 or RHEL 9, or run the engine's container "
            "through --engine-path."
        )
        if not found:
            return Check("glibc", None, "the pinned build is for Linux with glibc", remedy)
        detail = f"{dotted(found)} is older than {dotted(needs.glibc)}"
        if needs.glibc_with_rust and found >= needs.glibc_with_rust:
            return Check("glibc", None, f"{detail}, so installing needs a Rust compiler", remedy)
        return Check("glibc", False, f"{detail}, which the pinned wheels need", remedy)


def as_remarks(checks: Iterable[Check]) -> list[Check]:
    return [replace(check, ok=check.ok or None) for check in checks]


def enforce(checks: Iterable[Check], refusal: str) -> None:
    """Log each remark as a warning, and raise one error that lists every failure."""
    failures = []
    for check in checks:
        line = f"{check.name}: {check.detail}. {check.remedy}"
        if check.ok is None:
            logger.warning("%s", line)
        elif not check.ok:
            failures.append(f"- {line}")
    if failures:
        raise SettingsError("\n".join([refusal, *failures]))


def _in_use(gpus: list[NvidiaGpu], ids: tuple[str, ...]) -> list[NvidiaGpu]:
    """An id is an index or the start of a UUID. A MIG slice's does not say which GPU it is on."""
    named = [gpu for gpu in gpus if gpu.index in ids or gpu.uuid.startswith(ids)]
    return named or (gpus if ids else [])


def _numbered_alike() -> bool:
    """Whether the engine will number GPUs as nvidia-smi does. CUDA's own order is by speed."""
    # The launcher asks for nvidia-smi's order, unless a scheduler has already chosen by number.
    usual = "FASTEST_FIRST" if "CUDA_VISIBLE_DEVICES" in os.environ else "PCI_BUS_ID"
    return os.environ.get("CUDA_DEVICE_ORDER", usual) == "PCI_BUS_ID"


def _describe(gpus: list[NvidiaGpu]) -> str:
    return ", ".join(dict.fromkeys(f"{gpu.name} ({dotted(gpu.capability)})" for gpu in gpus))


def _c_compiler() -> Check:
    return _compiler("C compiler", "CC", ("gcc", "clang"), "gcc")


def _cxx_compiler() -> Check:
    return _compiler("C++ compiler", "CXX", ("c++", "g++", "clang++"), "gcc-c++")


def _compiler(name: str, variable: str, programs: tuple[str, ...], rpm: str) -> Check:
    if path := host.compiler(variable, programs):
        return Check(name, True, path)
    named = os.environ.get(variable)
    return Check(
        name,
        False,
        f"{variable} names {named}, which is no program"
        if named
        else f"none of {', '.join(programs)} is on PATH",
        f"Install one (`apt install build-essential` or `dnf install {rpm}`), load its module, or "
        f"name it in {variable}.",
    )


def _headers(python: Path) -> Check:
    name, folders = "Python headers", host.header_folders(python)
    if not folders:
        remedy = "Run `pagemill engine install` again on this machine."
        return Check(name, None, f"{python} does not run here", remedy)
    if found := next((folder for folder in folders if (folder / "Python.h").is_file()), None):
        return Check(name, True, str(found))
    version = folders[0].name
    return Check(
        name,
        False,
        f"{folders[0]} has no Python.h",
        f"Install them (`apt install {version}-dev` or `dnf install {version}-devel`), or run "
        "`pagemill engine install` where uv can download a Python.",
    )
