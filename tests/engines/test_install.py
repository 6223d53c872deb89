import re
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from pagemill.core.errors import OutageError, SettingsError
from pagemill.engines.backends.registry import ENGINES
from pagemill.engines.launch import install as installing
from pagemill.engines.launch.host import header_folders
from pagemill.engines.launch.install import PINS, fetch, install, installed_executable
from tests.support.fake_host import H100, FakeHost
from tests.support.real_engines import CHAT_MODEL


@pytest.mark.parametrize("name", ["vllm", "sglang"])
def test_every_requirement_is_pinned(name):
    lines = (PINS / f"{name}.txt").read_text().splitlines()[1:]
    assert all(re.fullmatch(r"[\w.-]+==[\w.+]+", line) for line in lines)
    assert any(line.startswith(f"{name}==") for line in lines)


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A healthy host, whose pins for vLLM are one tiny wheel. Its `vllm` runs `$STAND_IN`."""
    wheel = tmp_path / "vllm-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        info = "vllm-1.dist-info"
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: vllm\nVersion: 1\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/entry_points.txt", "[console_scripts]\nvllm = vllm:main\n")
        archive.writestr(f"{info}/RECORD", "")
        archive.writestr("vllm.py", "import os, sys\ndef main(): exec(os.environ['STAND_IN'])")
    (tmp_path / "vllm.txt").write_text(str(wheel))
    monkeypatch.setattr(installing, "PINS", tmp_path)
    monkeypatch.setattr(installing, "PYTHON", sys.executable)
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("STAND_IN", "")
    host = FakeHost(tmp_path, monkeypatch)
    monkeypatch.setattr("pagemill.engines.launch.host.header_folders", lambda _: [host.headers])
    return host


def test_an_environment_is_made_once_and_counts_only_when_whole(host, tmp_path):
    home = tmp_path / "my home"
    executable = install("vllm", home)
    made = executable.stat().st_mtime_ns
    assert installed_executable(ENGINES["vllm"], home) == executable
    assert install("vllm", home).stat().st_mtime_ns == made

    (tmp_path / "vllm.txt").write_text(str(tmp_path / "absent-1-py3-none-any.whl"))
    with pytest.raises(OutageError, match="--engine-path"):
        install("vllm", home)
    assert installed_executable(ENGINES["vllm"], home) is None


def test_a_host_that_cannot_run_it_is_refused_before_the_download(host, monkeypatch):
    host.set_gpus(H100, driver="550.54.15", cuda="12.4")
    with pytest.raises(SettingsError, match=r"(?s)CUDA_VISIBLE_DEVICES.*older than 580"):
        install("vllm", host.home)
    assert not host.home.exists()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert install("vllm", host.home).exists()


def test_a_login_node_installs_unless_its_glibc_is_too_old(host, caplog):
    host.remove("nvidia-smi", "gcc")
    (host.headers / "Python.h").unlink()
    assert install("vllm", host.home).exists()
    assert all(word in caplog.text for word in ("580", "build-essential", "Python.h"))
    host.set_glibc("2.17")
    with pytest.raises(SettingsError, match="glibc"):
        install("vllm", host.home)


def test_a_python_without_headers_is_refused_and_the_environment_kept(host):
    executable = install("vllm", host.home)
    (host.headers / "Python.h").unlink()
    with pytest.raises(SettingsError, match=r"python3\.11-dev"):
        install("vllm", host.home)
    assert installed_executable(ENGINES["vllm"], host.home) == executable


def test_a_managed_python_is_preferred_and_the_systems_will_do(host, monkeypatch):
    uv, calls = installing._uv, []

    def without_downloads(*args, **options):
        calls.append(args[:2])
        if "--managed-python" in args:
            raise OutageError("no route to host")
        uv(*args, **options)

    monkeypatch.setattr(installing, "_uv", without_downloads)
    assert install("vllm", host.home).exists()
    assert calls[0] == ("venv", "--managed-python")


def test_kernels_are_downloaded_once_and_a_failure_is_a_warning(host, monkeypatch, caplog):
    monkeypatch.setenv("STAND_IN", "sys.exit('no route to host')")
    assert install("vllm", host.home) == installed_executable(ENGINES["vllm"], host.home)
    assert "no route to host" in caplog.text

    calls = host.home / "calls"
    monkeypatch.setenv("STAND_IN", f"print(*sys.argv[1:], file=open({str(calls)!r}, 'a'))")
    install("vllm", host.home)
    install("vllm", host.home)
    assert calls.read_text() == "download-kernels\n"


def test_headers_are_looked_for_where_the_python_says():
    assert header_folders(Path(sys.executable))[0] == Path(sysconfig.get_path("include"))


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
