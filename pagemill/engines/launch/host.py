"""Compares this machine's driver and build tools with what an engine needs.

It serves `doctor`, `engine install` and each start. No GPU library is loaded.
"""

import logging
import os
import platform
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from pagemill.core.checks import Check
from pagemill.core.errors import SettingsError
from pagemill.engines.backends.base import Needs, Version
from pagemill.engines.launch.gpus import find_gpus, output_of, run_quietly

logger = logging.getLogger(__name__)

USUAL_CUDA_HOME = "/usr/local/cuda"


@dataclass(frozen=True)
class NvidiaGpu:
    index: str
    uuid: str
    name: str
    driver: str
    capability: Version
    """Empty if the driver is too old to say."""

    @property
    def major(self) -> int | None:
        return self.capability[0] if self.capability else None


class HostChecks:
    """Checks for one engine. With no NVIDIA GPU in use, as on a login node, only glibc can fail."""

    def __init__(self, needs: Needs, chosen_gpus: str | None = None) -> None:
        self._needs = needs
        self._all_gpus = nvidia_gpus()
        self.gpus = _in_use(self._all_gpus, find_gpus(chosen_gpus).ids)

    def of_machine(self) -> list[Check]:
        checks = [
            self._driver(),
            *self._generation(),
            _compiler("C compiler", "CC", ("gcc", "clang"), "gcc"),
        ]
        if self._needs.toolkit:
            checks.append(_compiler("C++ compiler", "CXX", ("c++", "g++", "clang++"), "gcc-c++"))
            checks.append(self._nvcc())
        return [*self._remarks_unless_gpus(checks), self._glibc()]

    def of_python(self, python: Path) -> list[Check]:
        return self._remarks_unless_gpus([_headers(python)])

    def of_flags(self, flags: Mapping[str, str | None]) -> Iterator[Check]:
        """The problems with flags that need a certain generation of GPU."""
        for (flag, value), majors in self._needs.flag_generations.items():
            if flags.get(flag) == value:
                allowed = " or ".join(f"{major}.x" for major in majors)
                checks = self._gpus_that(
                    [gpu for gpu in self._all_gpus if gpu.major in majors],
                    f"this model's {flag} {value} needs compute capability {allowed}",
                    "Use --engine vllm, which runs the model on other generations too.",
                )
                yield from (check for check in checks if not check.ok)

    def _remarks_unless_gpus(self, checks: list[Check]) -> list[Check]:
        return checks if self.gpus else as_remarks(checks)

    def _driver(self) -> Check:
        needs = self._needs
        if not self._all_gpus:
            return Check(
                "driver",
                None,
                driver_complaint() or "nvidia-smi shows no NVIDIA GPU here",
                f"The machine that runs the engine needs NVIDIA's driver {needs.driver} or newer, "
                "and a reboot after a change of driver. Other hardware needs another build in "
                "--engine-path.",
            )
        driver = self._all_gpus[0].driver
        if not () < parse_version(driver) < (needs.driver,):
            return Check("driver", True, driver)
        if newest_cuda() >= needs.cuda:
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
        """Check the GPUs in use. One that suits is enough, as copies on others are left out."""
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
        if not (path := nvcc()):
            return Check("nvcc", False, "it is not in CUDA_HOME or on PATH", remedy)
        version = nvcc_version(path)
        if version and version[0] != cuda:
            return Check("nvcc", None, f"{path} is of CUDA {dotted(version)}, not {cuda}", remedy)
        return Check("nvcc", True, path)

    def _glibc(self) -> Check:
        needs, (libc, version) = self._needs, platform.libc_ver()
        found = parse_version(version) if libc == "glibc" else ()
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
    """Turn failures into remarks, which only warn."""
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
    """The GPUs that `ids` name by index or UUID, or all of them for the ids of MIG slices."""
    named = [gpu for gpu in gpus if gpu.index in ids or gpu.uuid.startswith(ids)]
    return named or (gpus if ids else [])


def _numbered_alike() -> bool:
    """Whether the engine will number GPUs as nvidia-smi does. CUDA's own order is by speed."""
    # The launcher asks for nvidia-smi's order, unless a scheduler has already chosen by number.
    usual = "FASTEST_FIRST" if "CUDA_VISIBLE_DEVICES" in os.environ else "PCI_BUS_ID"
    return os.environ.get("CUDA_DEVICE_ORDER", usual) == "PCI_BUS_ID"


def _describe(gpus: list[NvidiaGpu]) -> str:
    return ", ".join(dict.fromkeys(f"{gpu.name} ({dotted(gpu.capability)})" for gpu in gpus))


def _compiler(name: str, variable: str, programs: tuple[str, ...], rpm: str) -> Check:
    """Look for the program that `variable` names if it is set, or else for one of `programs`."""
    named = os.environ.get(variable, "")
    if path := next(filter(None, map(shutil.which, named.split()[:1] or programs)), None):
        return Check(name, True, path)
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
    name, folders = "Python headers", header_folders(python)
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


def nvidia_gpus() -> list[NvidiaGpu]:
    """All of the machine's NVIDIA GPUs, whatever CUDA_VISIBLE_DEVICES says."""
    rows = _query("index,uuid,name,driver_version")
    # Asked apart, because an old driver refuses a whole query that has this field in it.
    capabilities = dict(_query("index,compute_cap")) if rows else {}
    return [
        NvidiaGpu(index, uuid, name, driver, parse_version(capabilities.get(index, "")))
        for index, uuid, name, driver in rows
    ]


def driver_complaint() -> str | None:
    """What nvidia-smi says if it fails, as it does between a driver's upgrade and a reboot."""
    done = run_quietly("nvidia-smi", "-L")
    if done and done.returncode:
        return (done.stdout + done.stderr).strip().partition("\n")[0] or None
    return None


def newest_cuda() -> int:
    """The newest major CUDA version that runs here, perhaps by NVIDIA's compatibility package."""
    found = re.search(r"CUDA (?:UMD )?Version:\s*(\d+)", output_of("nvidia-smi"))
    return int(found[1]) if found else 0


def nvcc() -> str | None:
    """Find the CUDA compiler where the engines look for it."""
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return shutil.which(f"{home}/bin/nvcc")
    return shutil.which("nvcc") or shutil.which(f"{USUAL_CUDA_HOME}/bin/nvcc")


def nvcc_version(path: str) -> Version:
    found = re.search(r"release ([\d.]+)", output_of(path, "--version"))
    return parse_version(found[1]) if found else ()


def header_folders(python: Path) -> list[Path]:
    """Where a compiler will look for this Python's headers. Empty if the Python does not run."""
    # Triton uses this scheme too, in place of Debian's own.
    script = "import sysconfig; print(sysconfig.get_path('include', 'posix_prefix'))"
    if not (own := output_of(str(python), "-I", "-c", script).strip()):
        return []
    added = os.pathsep.join(os.environ.get(name, "") for name in ("CPATH", "C_INCLUDE_PATH"))
    return [Path(folder) for folder in (own, *added.split(os.pathsep)) if folder]


def _query(fields: str) -> list[list[str]]:
    table = output_of("nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader")
    rows = ([cell.strip() for cell in line.split(",")] for line in table.splitlines())
    return [row for row in rows if len(row) == len(fields.split(",")) and row[0].isdecimal()]


def parse_version(text: str) -> Version:
    """The leading numbers of a version such as `580.65.06`. Empty if there are none."""
    return tuple(map(int, takewhile(str.isdecimal, text.strip().split("."))))


def dotted(version: Version) -> str:
    return ".".join(map(str, version))
