"""What a machine needs before it can start an engine: a pinned environment, and weights."""

import glob
import logging
import os
import re
import shutil
import subprocess
from pathlib import Path

from pagemill.engines.base import LocalEngine
from pagemill.engines.registry import ENGINES
from pagemill.errors import OutageError, SettingsError

logger = logging.getLogger(__name__)

PINS = Path(__file__).with_name("pins")
PYTHON = "3.11"
WEIGHTS = (".safetensors", ".gguf", ".bin", ".pt", ".pdparams")
OTHER_FORMATS = (".bin", ".pth", ".onnx", ".onnx_data", ".h5", ".msgpack", ".gguf", ".tflite")


def installed_executable(engine: LocalEngine, home: Path) -> Path | None:
    environment = home / "engines" / engine.name
    executable = environment / "bin" / engine.executable
    return executable if (environment / "pins.txt").exists() and executable.exists() else None


def install(name: str, home: Path) -> Path:
    """Make or update an engine's environment under `home`, and return its executable."""
    from filelock import FileLock

    pins = PINS / f"{name}.txt"
    if name not in ENGINES or not pins.exists():
        known = " and ".join(sorted(path.stem for path in PINS.glob("*.txt")))
        advice = f"; for {name}, {ENGINES[name].how_to_install}" if name in ENGINES else ""
        raise SettingsError(f"pagemill can install {known}, not {name}{advice}")
    environment = home / "engines" / name
    environment.parent.mkdir(parents=True, exist_ok=True)
    # It is written last, so an environment that has it is whole.
    record = environment / "pins.txt"
    with FileLock(environment.with_suffix(".lock")):
        if not (
            installed_executable(ENGINES[name], home) and record.read_text() == pins.read_text()
        ):
            logger.info("Installing %s in %s; this downloads several GB", name, environment)
            record.unlink(missing_ok=True)
            _uv("venv", "--clear", "--python", PYTHON, environment)
            _uv("pip", "sync", "--compile-bytecode", "--python", environment / "bin/python", pins)
            shutil.copyfile(pins, record)
    return environment / "bin" / ENGINES[name].executable


def _uv(*args: str | Path) -> None:
    from uv import find_uv_bin

    # From the root folder, the settings of a project that we happen to be run in do not apply.
    done = subprocess.run([find_uv_bin(), *args], capture_output=True, text=True, cwd=os.sep)
    if done.returncode:
        reason = "\n".join(done.stderr.splitlines()[-15:])
        raise OutageError(
            "uv could not install the engine. The pins are for Linux with NVIDIA GPUs; elsewhere, "
            f"install it as its makers say and give --engine-path.\n{reason}"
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
    """Repositories often hold the same weights in several formats, each of many GB."""
    if quantization:
        wanted = re.compile(rf"[-._]{re.escape(quantization)}[-.]|mmproj", re.IGNORECASE)
        return [file for file in files if file.endswith(".gguf") and wanted.search(file)]
    if any(file.endswith(".safetensors") for file in files):
        return [file for file in files if not file.endswith(OTHER_FORMATS)]
    return files
