"""Real inference servers for tests that are marked `engines`. A test skips if its own is absent."""

import os
from pathlib import Path

import pytest

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL_ENGINES = ("vllm", "sglang", "llamacpp")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cpu-engines"


def _find(variable, default):
    path = Path(os.environ.get(variable) or default)
    if not path.is_file():
        pytest.skip(f"{path} is absent; set {variable}")
    return str(path)


def engine_path(engine):
    name = "llama-server" if engine == "llamacpp" else engine
    return _find(f"PAGEMILL_TEST_{engine.upper()}", CACHE / "bin" / name)


def chat_settings(engine, context_length=2048):
    """The settings that start `engine` with the small chat model."""
    settings = {"engine": engine, "engine_path": engine_path(engine), "model": CHAT_MODEL}
    if engine == "llamacpp":
        settings["model_path"] = _find("PAGEMILL_TEST_GGUF", CACHE / "smollm2.gguf")
    return settings | {"context_length": context_length}
