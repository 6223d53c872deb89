"""The engines as `pagemill engine install` makes them. A test skips if its own is absent."""

import os
from pathlib import Path

import pytest

from pagemill.engines.backends.registry import ENGINES
from pagemill.engines.launch.install import PINS, installed_executable
from tests.support.real_engines import CACHE

HOME = Path(os.environ.get("PAGEMILL_TEST_PINNED") or CACHE.with_name("pinned-engines"))


def pinned_executable(name):
    executable = installed_executable(ENGINES[name], HOME)
    pins = (PINS / f"{name}.txt").read_text()
    if not executable or (executable.parents[1] / "pins.txt").read_text() != pins:
        pytest.skip(f"run `PAGEMILL_HOME={HOME} pagemill engine install {name}`")
    return executable


def newer_sglang_python():
    """The Python of the SGLang 1.0.1 that runs on the CPU."""
    python = Path(os.environ.get("PAGEMILL_TEST_SGLANG_PYTHON") or CACHE / "sglang/bin/python")
    if not python.is_file():
        pytest.skip(f"{python} is absent; set PAGEMILL_TEST_SGLANG_PYTHON")
    return python
