"""Pinned environments for the engines. None of them can be installed beside pagemill."""

import logging
import os
import shutil
import subprocess
from pathlib import Path

from pagemill.engines.base import LocalEngine
from pagemill.engines.registry import ENGINES
from pagemill.errors import OutageError, SettingsError

logger = logging.getLogger(__name__)

PINS = Path(__file__).with_name("pins")
PYTHON = "3.12"


def installed_executable(engine: LocalEngine, home: Path) -> str | None:
    environment = home / "engines" / engine.name
    whole = (environment / "pins.txt").exists()
    return shutil.which(environment / "bin" / engine.executable) if whole else None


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
