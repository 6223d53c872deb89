import re
import sys
import zipfile

import pytest

from pagemill.engines import install as installing
from pagemill.engines.install import PINS, fetch, install, installed_executable
from pagemill.engines.registry import ENGINES
from pagemill.errors import OutageError, SettingsError
from tests.support.real_engines import CHAT_MODEL


@pytest.mark.parametrize("name", ["vllm", "sglang"])
def test_every_requirement_is_pinned(name):
    lines = (PINS / f"{name}.txt").read_text().splitlines()[1:]
    assert all(re.fullmatch(r"[\w.-]+==[\w.+]+", line) for line in lines)
    assert any(line.startswith(f"{name}==") for line in lines)


def test_an_environment_is_made_once_and_counts_only_when_whole(tmp_path, monkeypatch):
    wheel = tmp_path / "vllm-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        info = "vllm-1.dist-info"
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: vllm\nVersion: 1\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/entry_points.txt", "[console_scripts]\nvllm = os:getcwd\n")
        archive.writestr(f"{info}/RECORD", "")
    monkeypatch.setattr(installing, "PINS", tmp_path)
    monkeypatch.setattr(installing, "PYTHON", sys.executable)
    monkeypatch.setenv("UV_OFFLINE", "1")
    home, pins = tmp_path / "my home", tmp_path / "vllm.txt"

    pins.write_text(str(wheel))
    executable = install("vllm", home)
    made = executable.stat().st_mtime_ns
    assert installed_executable(ENGINES["vllm"], home) == executable
    assert install("vllm", home).stat().st_mtime_ns == made

    pins.write_text(str(tmp_path / "absent-1-py3-none-any.whl"))
    with pytest.raises(OutageError, match="--engine-path"):
        install("vllm", home)
    assert installed_executable(ENGINES["vllm"], home) is None


def test_other_engines_say_how_they_are_installed(tmp_path):
    with pytest.raises(SettingsError, match=r"sglang and vllm, not llamacpp.*conda-forge"):
        install("llamacpp", tmp_path)


@pytest.mark.parametrize(
    ("model", "wanted"),
    [
        ("org/m", ["config.json", "model.safetensors"]),
        ("org/m:q4_0", ["m-Q4_0.gguf", "mmproj-f16.gguf"]),
    ],
)
def test_only_one_form_of_the_weights_is_fetched(model, wanted, tmp_path, monkeypatch):
    files = ["config.json", "model.safetensors", "model.bin", "onnx/model.onnx"]
    files += ["m-Q4_0.gguf", "m-Q4_0_4.gguf", "m-Q8_0.gguf", "mmproj-f16.gguf"]
    fetched = {}
    monkeypatch.setattr("huggingface_hub.HfApi.list_repo_files", lambda *_, **__: files)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda _, **kw: fetched.update(kw))
    assert fetch(model, "v1", tmp_path) == tmp_path
    assert fetched == {"revision": "v1", "local_dir": tmp_path, "allow_patterns": wanted}


@pytest.mark.engines
def test_a_real_model_is_fetched(tmp_path):
    folder = fetch(CHAT_MODEL, None, tmp_path)
    assert {"config.json", "model.safetensors", "tokenizer.json"} <= {
        p.name for p in folder.iterdir()
    }
