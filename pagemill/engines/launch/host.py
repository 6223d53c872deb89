"""Facts about this machine's NVIDIA driver and build tools. No GPU library is loaded."""

import os
import platform
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pagemill.engines.backends.needs import Version, parse_version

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


def nvidia_gpus() -> list[NvidiaGpu]:
    """All of the machine's, whichever CUDA_VISIBLE_DEVICES lets through."""
    rows = _query("index,uuid,name,driver_version")
    # Asked apart, because an old driver refuses a whole query that has this field in it.
    capabilities = dict(_query("index,compute_cap")) if rows else {}
    return [
        NvidiaGpu(index, uuid, name, driver, parse_version(capabilities.get(index, "")))
        for index, uuid, name, driver in rows
    ]


def driver_complaint() -> str | None:
    """What nvidia-smi says if it fails, as it does between a driver's upgrade and a reboot."""
    done = _run("nvidia-smi", "-L")
    if done and done.returncode:
        return (done.stdout + done.stderr).strip().partition("\n")[0] or None
    return None


def newest_cuda() -> int:
    """The major CUDA version on offer. NVIDIA's compatibility package lifts it above a driver's."""
    found = re.search(r"CUDA (?:UMD )?Version:\s*(\d+)", _output("nvidia-smi"))
    return int(found[1]) if found else 0


def glibc() -> Version:
    name, version = platform.libc_ver()
    return parse_version(version) if name == "glibc" else ()


def compiler(variable: str, names: tuple[str, ...]) -> str | None:
    """The program that `variable` names if it is set, or else the first of `names` on PATH."""
    named = os.environ.get(variable, "").split()[:1]
    return next(filter(None, map(shutil.which, named or names)), None)


def nvcc() -> str | None:
    """Looks where the engines do."""
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return shutil.which(f"{home}/bin/nvcc")
    return shutil.which("nvcc") or shutil.which(f"{USUAL_CUDA_HOME}/bin/nvcc")


def nvcc_version(path: str) -> Version:
    found = re.search(r"release ([\d.]+)", _output(path, "--version"))
    return parse_version(found[1]) if found else ()


def header_folders(python: Path) -> list[Path]:
    """Where a compiler will look for this Python's headers. Empty if the Python does not run."""
    # Triton uses this scheme too, in place of Debian's own.
    script = "import sysconfig; print(sysconfig.get_path('include', 'posix_prefix'))"
    if not (own := _output(str(python), "-I", "-c", script).strip()):
        return []
    added = os.pathsep.join(os.environ.get(name, "") for name in ("CPATH", "C_INCLUDE_PATH"))
    return [Path(folder) for folder in (own, *added.split(os.pathsep)) if folder]


def _query(fields: str) -> list[list[str]]:
    table = _output("nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader")
    rows = ([cell.strip() for cell in line.split(",")] for line in table.splitlines())
    return [row for row in rows if len(row) == len(fields.split(",")) and row[0].isdecimal()]


def _output(*argv: str) -> str:
    done = _run(*argv)
    return done.stdout if done else ""


def _run(*argv: str) -> subprocess.CompletedProcess[str] | None:
    try:
        return subprocess.run(argv, capture_output=True, text=True, errors="replace", timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
