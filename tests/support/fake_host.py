"""A machine made of stand-ins: a scripted nvidia-smi and compilers replace its PATH."""

import os
import platform
import shlex
import shutil

from pagemill.engines.launch import host
from pagemill.engines.launch.install import PINS

H100, B200, V100, T4 = ("H100", "9.0"), ("B200", "10.0"), ("V100", "7.0"), ("T4", "7.5")
VARIABLES = (
    *("CC", "CXX", "CPATH", "C_INCLUDE_PATH", "CUDA_HOME", "CUDA_PATH", "CUDA_DEVICE_ORDER"),
    *("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
)


def program(path, script=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


class FakeHost:
    """It starts out healthy, with one H100."""

    def __init__(self, folder, monkeypatch):
        self.bin, self.home = folder / "bin", folder / "home"
        self.headers = folder / "include" / "python3.11"
        self._monkeypatch = monkeypatch
        for name in VARIABLES:
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("PATH", str(self.bin))
        monkeypatch.setattr(host, "USUAL_CUDA_HOME", str(folder / "cuda"))
        program(self.bin / "gcc")
        program(self.bin / "c++")
        program(self.bin / "nvcc", "echo 'Cuda compilation tools, release 13.0, V13.0.88'")
        for name in ("dirname", "realpath", "sleep"):
            (self.bin / name).symlink_to(shutil.which(name, path=os.defpath))
        self.headers.mkdir(parents=True)
        (self.headers / "Python.h").touch()
        self.set_glibc("2.35")
        self.set_gpus(H100)

    def set_glibc(self, version):
        self._monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", version))

    def set_gpus(self, *gpus, driver="580.65.06", cuda="13.0"):
        """A GPU is a name and a compute capability, which is None under a very old driver."""

        def echo(line):
            lines = (line.format(n, *gpu) for n, gpu in enumerate(gpus))
            return "; ".join(f"echo {shlex.quote(text)}" for text in lines)

        refusal = "echo 'Field \"compute_cap\" is not a valid field to query.'; exit 2"
        answers = {
            "-L": echo("GPU {0}: {1} (UUID: GPU-{0}abc)"),
            "--query-gpu=index,uuid,name,driver_version": echo("{0}, GPU-{0}abc, {1}, " + driver),
            "--query-gpu=index,compute_cap": echo("{0}, {2}") if gpus[0][1] else refusal,
            "''": f"echo '| NVIDIA-SMI {driver}  Driver Version: {driver}  CUDA Version: {cuda} |'",
        }
        cases = "\n".join(f"{argument}) {answer};;" for argument, answer in answers.items())
        program(self.bin / "nvidia-smi", f'case "$1" in\n{cases}\n*) exit 2;;\nesac')

    def remove(self, *programs):
        for name in programs:
            (self.bin / name).unlink()

    def install(self, engine, runs=None):
        """An environment like that of `engine install`, whose executable hands over to `runs`."""
        environment = self.home / "engines" / engine
        program(environment / "bin" / engine, f'exec "{runs}" "$@"')
        program(environment / "bin" / "python", f"echo '{self.headers}'")
        (environment / "pins.txt").write_text((PINS / f"{engine}.txt").read_text())
        return environment / "bin" / engine
