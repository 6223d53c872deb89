import re
from pathlib import Path

import pytest
import yaml

from pagemill.core.errors import SettingsError
from pagemill.core.messages import Image, Launch, NgramGuard
from pagemill.engines.backends.registry import ENGINES
from pagemill.engines.launch import gpus
from pagemill.engines.launch.gpus import Gpus, find_gpus
from pagemill.engines.launch.launcher import Launcher, find_executable
from pagemill.settings import ModelSettings
from tests.support.fake_host import program
from tests.support.scripted_engine_asking import say

GUARDED = say("x", ngram_guard=NgramGuard(35, 128))
PAGE = say(["Read this.", Image(b"")])
VALUES = {
    "tensor_parallel": 2,
    "pipeline_parallel": 3,
    "dtype": "float16",
    "quantization": "wint8",
    "context_length": 12345,
    "memory_share": 0.71,
    "download_dir": "/weights",
    "model_path": "/models/m.gguf",
    "model_revision": "untied",
    "trust_remote_code": True,
    "prompt_lookup": True,
}


@pytest.fixture
def launch_all(tmp_path, monkeypatch):
    monkeypatch.setattr("pagemill.engines.launch.launcher.hub_shape", lambda *_: None)

    def launch_all(engine, gpu_count=0, profile=None, sample=None, **settings):
        settings = ModelSettings(**{"engine": engine, "model": "org/m", **settings})
        launcher = Launcher(ENGINES[engine], settings, profile or Launch(), sample or say("x"))
        copies = launcher.copies(Gpus(tuple("01234567"[:gpu_count])))
        return [launcher.invocation(Path("/bin/e"), copy, tmp_path) for copy in copies]

    return launch_all


@pytest.fixture
def launch(launch_all):
    return lambda *args, **settings: launch_all(*args, **settings)[0]


def line(invocation):
    return " ".join(invocation.argv) + " "


@pytest.mark.parametrize("engine", ENGINES)
def test_every_setting_is_honoured_or_refused(engine, launch, tmp_path, monkeypatch):
    monkeypatch.setattr("secrets.token_hex", lambda size: "key")
    monkeypatch.setattr("socket.socket.getsockname", lambda self: ("127.0.0.1", 1))

    def effect(**settings):
        invocation = launch(engine, **settings)
        return invocation.argv, invocation.env, [path.read_text() for path in tmp_path.iterdir()]

    plain = effect()
    for name, value in VALUES.items():
        try:
            assert effect(**{name: value}) != plain, name
        except SettingsError as error:
            assert "--" + name.replace("_", "-") in str(error)


def placed(invocations):
    return " ".join(invocation.env["CUDA_VISIBLE_DEVICES"] for invocation in invocations)


@pytest.mark.parametrize("count", [1, 3, 5, 6, 7, 8])
@pytest.mark.parametrize("engine", ENGINES)
def test_each_gpu_gets_a_process_with_its_own_key_and_ports(launch_all, engine, count):
    copies = launch_all(engine, count)
    assert placed(copies) == " ".join("01234567"[:count])
    assert len({copy.key for copy in copies}) == count
    ports = [port for copy in copies for port in re.findall(r"-port (\d+)", line(copy))]
    assert len(set(ports)) == len(ports) >= count
    assert not any(re.search(r"-parallel|[dtp]p.size|split", line(copy)) for copy in copies)


@pytest.mark.parametrize(
    ("engine", "settings", "flags", "gpus"),
    [
        ("vllm", {"tensor_parallel": 2}, "--tensor-parallel-size 2 ", "0,1 2,3 4,5 6,7"),
        ("vllm", {"tensor_parallel": 2, "engine_args": "-tp 4"}, "-tp 4 ", "0,1,2,3 4,5,6,7"),
        ("vllm", {"tensor_parallel": 2, "pipeline_parallel": 3}, "-size 3 ", "0,1,2,3,4,5"),
        ("vllm", {"profile": Launch(("-tp", "4"))}, "-size 4 ", "0,1,2,3 4,5,6,7"),
        ("vllm", {"data_parallel": 3}, "serve", "0 1 2"),
        ("vllm", {"data_parallel": 3, "engine_args": "-dp 2"}, "-dp 2 ", "0,1"),
        ("sglang", {"pipeline_parallel": 3}, "--pp-size 3 ", "0,1,2 3,4,5"),
        ("sglang", {"engine_args": "--dp 2 --tp=2"}, "--dp 2 ", "0,1,2,3"),
        ("trtllm", {"tensor_parallel": 4}, "--tp_size 4 ", "0,1,2,3 4,5,6,7"),
        ("fastdeploy", {"tensor_parallel": 8}, "--tensor-parallel-size 8 ", "0,1,2,3,4,5,6,7"),
        ("llamacpp", {"tensor_parallel": 4}, "row --tensor-split 1,1,1,1 ", "0,1,2,3 4,5,6,7"),
        ("llamacpp", {"engine_args": "-ts 3,1"}, "-ts 3,1 ", "0,1,2,3,4,5,6,7"),
    ],
)
def test_the_parallel_sizes_group_the_gpus(launch_all, engine, settings, flags, gpus):
    copies = launch_all(engine, 8, **settings)
    assert placed(copies) == gpus
    assert all(flags in line(copy) for copy in copies)


@pytest.mark.parametrize("engine", ["vllm", "sglang", "trtllm"])
def test_a_parallel_size_in_the_users_yaml_file_counts(launch_all, engine, tmp_path):
    (tmp_path / "mine.yaml").write_text("tensor_parallel_size: 2\n")
    assert placed(launch_all(engine, 4, engine_args=f"--config {tmp_path}/mine.yaml")) == "0,1 2,3"


def test_gpus_that_fill_no_copy_are_named(launch_all, caplog):
    assert len(launch_all("vllm", 7, tensor_parallel=2)) == 3
    assert "leaves GPU 6 idle" in caplog.text


def test_ports_that_the_user_chose_go_to_the_first_copy(launch_all):
    first, second = launch_all("sglang", 2, engine_args="--port=4321 --nccl-port 4322")
    assert "--port=4321 --nccl-port 4322 " in line(first)
    assert not {"--port=4321", "4321", "4322"} & set(second.argv)
    assert f"--port {second.url.rpartition(':')[2]} --nccl-port " in line(second)


@pytest.mark.parametrize(
    ("cores", "gpu_count", "expected"),
    [(2, 1, None), (8, 1, "4"), (16, 4, "2"), (16, 8, None), (40, 8, "3"), (64, 0, None)],
)
@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_images_get_the_preprocessors_that_the_cores_allow(
    launch, monkeypatch, engine, cores, gpu_count, expected
):
    monkeypatch.setattr("pagemill.engines.launch.launcher.usable_cpus", lambda: cores)

    def count(sample, model="baidu/Unlimited-OCR"):
        text = line(launch(engine, gpu_count, sample=sample, model=model))
        found = re.search(r"--(?:api-server-count|mm-processor-worker-num) (\d+)", text)
        return found and found[1]

    assert count(PAGE) == expected
    assert count(say("text")) is None
    assert count(PAGE, "Qwen/Qwen3-VL-8B") == (expected if engine == "vllm" else None)


@pytest.mark.parametrize(
    ("engine", "name", "ours"),
    [
        ("vllm", "VLLM_ENGINE_READY_TIMEOUT_S", "2701"),
        ("vllm", "VLLM_USE_FLASHINFER_SAMPLER", "0"),
        ("vllm", "CUDA_DEVICE_ORDER", "PCI_BUS_ID"),
        ("sglang", "SGLANG_WARMUP_TIMEOUT", "2701"),
    ],
)
def test_a_default_variable_yields_to_the_users_own(launch, monkeypatch, engine, name, ours):
    for inherited in (name, "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(inherited, raising=False)
    assert launch(engine, start_timeout=2700.5).env[name] == ours
    monkeypatch.setenv(name, "1")
    assert launch(engine).env[name] == "1"


def test_the_user_wins_over_settings_and_settings_over_the_profile(launch):
    profile = Launch(("--no-enable-prefix-caching", "--dtype", "half"), {"A": "1"}, 8192, 0.8)
    invocation = launch(
        "vllm",
        profile=profile,
        dtype="float32",
        context_length=4096,
        engine_args="--max_model_len=99 --enable-prefix-caching --port 4321 --x '{\"a\": -1}' -2",
    )
    text = line(invocation)
    assert text.startswith("/bin/e serve org/m ")
    assert text.endswith('--max_model_len=99 --enable-prefix-caching --port 4321 --x {"a": -1} -2 ')
    assert not any(word in text for word in ("4096", "8192", "--no-", "half"))
    assert "--dtype float32 " in text
    assert "--gpu-memory-utilization 0.8 " in text
    assert (invocation.url, invocation.env["A"]) == ("http://127.0.0.1:4321", "1")


def test_sglang_keeps_its_key_beside_a_users_own_config(launch, tmp_path):
    (tmp_path / "mine.yaml").write_text("page-size: 1\napi-key: weak\n")
    invocation = launch("sglang", sample=GUARDED, engine_args=f"--config {tmp_path}/mine.yaml")
    assert invocation.argv.count("--config") == 1
    assert "--enable-custom-logit-processor" in invocation.argv
    config = Path(invocation.argv[invocation.argv.index("--config") + 1])
    assert yaml.safe_load(config.read_text()) == {"page-size": 1, "api-key": invocation.key}
    assert config.stat().st_mode & 0o077 == 0
    assert "--enable-custom-logit-processor" not in launch("sglang").argv


def test_llamacpp_finds_its_files_and_gives_each_slot_the_whole_context(launch, tmp_path):
    for name in ("m-00001-of-00002.gguf", "m-00002-of-00002.gguf", "mmproj-m.gguf"):
        (tmp_path / name).touch()
    sample = say("x", keep_special_tokens=True)
    settings = {"model_path": str(tmp_path), "context_length": 1000, "engine_args": "-np 3"}
    text = line(launch("llamacpp", sample=sample, **settings))
    assert f"--model {tmp_path}/m-00001-of-00002.gguf --mmproj {tmp_path}/mmproj-m.gguf " in text
    assert "--special " in text
    assert "--ctx-size 3000 " in text
    assert "--parallel" not in text


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_is_private_and_gets_none_of_our_secrets(engine, launch, monkeypatch):
    monkeypatch.setenv("PAGEMILL_DATABASE_URL", "postgresql://user:testing-secret@db")
    invocation = launch(engine)
    assert "--host 127.0.0.1 " in line(invocation)
    assert "remote" not in line(invocation)
    assert invocation.env["DO_NOT_TRACK"] == "1"
    assert "testing-secret" not in str(invocation.env)


@pytest.mark.parametrize(
    ("engine", "settings", "words"),
    [
        ("vllm", {"engine_args": "--host 0.0.0.0"}, "loopback only"),
        ("vllm", {"engine_args": "--x 'open"}, "cannot be split"),
        ("vllm", {"engine_args": "enforce-eager"}, "start with a flag"),
        ("vllm", {"profile": Launch(("--trust-remote-code",))}, "add --trust-remote-code"),
        ("vllm", {"sample": GUARDED, "prompt_lookup": True}, "n-gram guard"),
        ("vllm", {"gpu_count": 2, "tensor_parallel": 4}, "need 4 GPUs"),
        ("sglang", {"engine_args": "--config absent.yaml"}, "cannot read absent.yaml"),
        ("trtllm", {"sample": GUARDED}, "n-gram guard"),
    ],
)
def test_what_cannot_work_is_refused(launch, engine, settings, words):
    with pytest.raises(SettingsError, match=words):
        launch(engine, **settings)


def test_the_executable_is_the_given_then_the_installed_then_the_one_on_the_path(
    tmp_path, monkeypatch
):
    vllm = ENGINES["vllm"]
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(SettingsError, match="pagemill engine install vllm"):
        find_executable(vllm, None, tmp_path)
    on_path = program(tmp_path / "bin/vllm")
    installed = program(tmp_path / "engines/vllm/bin/vllm")
    assert find_executable(vllm, None, tmp_path) == on_path
    (tmp_path / "engines/vllm/pins.txt").touch()
    assert find_executable(vllm, None, tmp_path) == installed
    assert find_executable(vllm, str(on_path), tmp_path) == on_path
    with pytest.raises(SettingsError, match="not an executable file"):
        find_executable(vllm, str(tmp_path), tmp_path)


def test_gpus_of_either_maker_are_found(tmp_path, monkeypatch):
    for name in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(gpus, "AMD_NODES", tmp_path)
    assert find_gpus() == Gpus(())
    smi = program(tmp_path / "nvidia-smi", "echo 'GPU 0: H100'; echo 'GPU 1: H100'")
    assert find_gpus() == Gpus(("0", "1"))
    listing = "GPU 0: A100 (UUID: GPU-a)\n  MIG 3g.20gb Device 0: (UUID: MIG-b)\n"
    listing += "  MIG 3g.20gb Device 1: (UUID: MIG-c)\nUnable to determine the handle\nGPU 2: A100"
    program(smi, f"echo '{listing}'")
    assert find_gpus() == Gpus(("MIG-b", "MIG-c", "2"))
    smi.unlink()
    for node, units in enumerate((0, 440, 440, 440)):
        program(tmp_path / str(node) / "properties", f"simd_count {units}")
    assert find_gpus() == Gpus(("0", "1", "2"), amd=True)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "5,7")
    assert find_gpus().ids == ("0", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert find_gpus().ids == ()
    assert find_gpus("1").environment() == {"CUDA_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "1"}
