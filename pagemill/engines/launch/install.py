"""Installs an engine's pinned environment, and fetches a model's weights."""

import glob
import logging
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from pagemill.core.errors import OutageError, SettingsError
from pagemill.engines.backends.base import LocalEngine
from pagemill.engines.backends.registry import ENGINES
from pagemill.engines.launch.host import HostChecks, enforce

logger = logging.getLogger(__name__)

PINS = Path(__file__).with_name("pins")
PYTHON = "3.11"
WEIGHTS = (".safetensors", ".gguf", ".bin", ".pt", ".pdparams")
OTHER_FORMATS = (".bin", ".pth", ".onnx", ".onnx_data", ".h5", ".msgpack", ".gguf", ".tflite")


def installed_executable(engine: LocalEngine, home: Path) -> Path | None:
    environment = home / "engines" / engine.name
    executable = environment / "bin" / engine.executable
    return executable if (environment / "pins.txt").exists() and executable.exists() else None


def pinned_version(engine: LocalEngine, home: Path) -> str:
    """The version that is installed, or else the one that `install` would bring."""
    record = home / "engines" / engine.name / "pins.txt"
    pins = record if installed_executable(engine, home) else PINS / f"{engine.name}.txt"
    found = re.search(rf"^{engine.name}==(\S+)", pins.read_text(), re.MULTILINE)
    return found[1] if found else ""


def install(name: str, home: Path) -> Path:
    """Check the host, make or update an engine's environment, and return its executable."""
    from filelock import FileLock

    pins = PINS / f"{name}.txt"
    engine = ENGINES.get(name)
    if not (engine and engine.needs and pins.exists()):
        known = " and ".join(sorted(path.stem for path in PINS.glob("*.txt")))
        advice = f"; for {name}, {engine.how_to_install}" if engine else ""
        raise SettingsError(f"pagemill can install {known}, not {name}{advice}")
    host = HostChecks(engine.needs)
    refusal = f"{name} would not run on this machine"
    if host.gpus:
        refusal += ' (to install it for other machines, set CUDA_VISIBLE_DEVICES="")'
    enforce(host.of_machine(), f"{refusal}:")

    environment = home / "engines" / name
    environment.parent.mkdir(parents=True, exist_ok=True)
    python, executable = environment / "bin/python", environment / "bin" / engine.executable
    # This file is written last, so an environment that has it is complete.
    record = environment / "pins.txt"
    with FileLock(environment.with_suffix(".lock")):
        current = installed_executable(engine, home) and record.read_text() == pins.read_text()
        intact = current and python.exists()
        if not intact or any(check.ok is False for check in host.of_python(python)):
            logger.info("Installing %s in %s; this downloads several GB", name, environment)
            base = _choose_python(environment.parent)
            enforce(host.of_python(base), f"{refusal}:")
            record.unlink(missing_ok=True)
            _uv("venv", "--clear", "--python", base, environment)
            _uv("pip", "sync", "--compile-bytecode", "--python", python, pins)
            shutil.copyfile(pins, record)
        _download_kernels(engine, executable)
    return executable


def _choose_python(folder: Path) -> Path:
    """Find a Python: one that uv manages, which has headers on every node, or the system's."""
    # Kept beside the environments, so that whoever can see those can see their Python.
    env = {"UV_PYTHON_INSTALL_DIR": str(folder / "python")} | os.environ
    with tempfile.TemporaryDirectory() as trial:
        venv = Path(trial, "venv")
        try:
            _uv("venv", "--managed-python", "--python", PYTHON, venv, env=env)
        except OutageError:
            logger.info("uv cannot download Python %s, so this machine's will be used", PYTHON)
            _uv("venv", "--clear", "--python", PYTHON, venv)
        return (venv / "bin/python").readlink()


def _download_kernels(engine: LocalEngine, executable: Path) -> None:
    """Add precompiled kernels, which are not on PyPI. A failure is only a warning."""
    from uv import find_uv_bin

    downloaded = executable.parents[1] / "kernels-downloaded"
    if not engine.kernel_download or downloaded.exists():
        return
    logger.info("Downloading precompiled kernels for %s", engine.name)
    args, variables = engine.kernel_download
    # It installs them with the uv on its PATH, since the environment has no pip.
    path = os.pathsep.join([str(Path(find_uv_bin()).parent), os.environ.get("PATH", os.defpath)])
    env = os.environ | dict(variables) | {"PATH": path, "DO_NOT_TRACK": "1"}
    done = subprocess.run([executable, *args], capture_output=True, text=True, cwd=os.sep, env=env)
    if done.returncode == 0:
        downloaded.touch()
        return
    logger.warning(
        "%s is installed, but its precompiled kernels are not (%s). It runs without them, "
        "perhaps more slowly on Blackwell GPUs. Run this command again to retry.",
        engine.name,
        done.stderr.strip().rpartition("\n")[2],
    )


def _uv(*args: str | Path, env: Mapping[str, str] | None = None) -> None:
    from uv import find_uv_bin

    # From the root folder, the settings of a project that we happen to be run in do not apply.
    argv = [find_uv_bin(), *args]
    done = subprocess.run(argv, capture_output=True, text=True, cwd=os.sep, env=env)
    if done.returncode:
        reason = "\n".join(done.stderr.splitlines()[-15:])
        raise OutageError(
            "uv could not install the engine. The pins are for Linux (x86-64 or aarch64) with "
            "NVIDIA GPUs; elsewhere, install it as its makers say and give --engine-path.\n"
            + reason
        )


def fetch(model: str, revision: str | None, folder: Path) -> Path:
    """Download a model into `folder`, to give as --model-path on machines with no internet.

    Of a GGUF repository, `model:Q4_K_M` takes that one quantization.
    """
    from huggingface_hub import HfApi, errors, snapshot_download

    repository, _, quantization = model.partition(":")
    try:
        files = _needed(HfApi().list_repo_files(repository, revision=revision), quantization)
        if not any(file.endswith(WEIGHTS) for file in files):
            raise SettingsError(f"{model} has no weights; check its name")
        patterns = [glob.escape(file) for file in files]
        snapshot_download(repository, revision=revision, local_dir=folder, allow_patterns=patterns)
    except (errors.RepositoryNotFoundError, errors.GatedRepoError, errors.HFValidationError):
        raise SettingsError(
            f"the Hugging Face Hub does not let us have {repository}; check its name, and set "
            "HF_TOKEN if it is private or gated"
        ) from None
    except errors.RevisionNotFoundError:
        raise SettingsError(f"{repository} has no revision {revision}; check its name") from None
    except SettingsError:
        raise
    except Exception as error:  # The hub client passes on its HTTP library's errors as they are.
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise OutageError(f"cannot fetch {model} ({reason}); run it again to resume") from error
    return folder.resolve()


def _needed(files: list[str], quantization: str) -> list[str]:
    """The files to fetch. Repositories often hold the same weights in several large formats."""
    if quantization:
        wanted = re.compile(rf"[-._]{re.escape(quantization)}[-.]|mmproj", re.IGNORECASE)
        return [file for file in files if file.endswith(".gguf") and wanted.search(file)]
    if any(file.endswith(".safetensors") for file in files):
        return [file for file in files if not file.endswith(OTHER_FORMATS)]
    return files
