"""Parallel sizes that a model cannot take."""

import json

import pytest

from pagemill.core.errors import SettingsError
from pagemill.core.messages import Launch
from pagemill.engines.backends.registry import ENGINES
from pagemill.engines.launch.gpus import Gpus
from pagemill.engines.launch.launcher import Launcher
from pagemill.settings import ModelSettings
from tests.support.scripted_engine_asking import say

DEFAULT = "baidu/Unlimited-OCR"
DENSE = {"num_attention_heads": 28, "num_key_value_heads": 4, "num_hidden_layers": 6}
EXPERTS = {"num_attention_heads": 12, "moe_intermediate_size": 1024}


@pytest.fixture(autouse=True)
def hub_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "hub"


def launcher(engine="vllm", model="org/m", **settings):
    settings = ModelSettings(engine=engine, model=model, **settings)
    return Launcher(ENGINES[engine], settings, Launch(), say("x"))


@pytest.mark.parametrize(
    ("engine", "settings", "words"),
    [
        ("vllm", {"tensor_parallel": 4}, "10 attention heads .* can be 1 or 2$"),
        ("vllm", {"tensor_parallel": 5}, "experts 896 wide; --tensor-parallel can be 1 or 2$"),
        ("sglang", {"engine_args": "--tp 8"}, "can be 1 or 2$"),
        ("vllm", {"pipeline_parallel": 13}, "--pipeline-parallel can be 1 to 12$"),
        ("vllm", {"engine_args": "-dp 3"}, "can be 1, 2, 4, 7, 8, 14 or 16, and"),
    ],
)
def test_the_default_model_is_known_offline(engine, settings, words):
    with pytest.raises(SettingsError, match=words):
        launcher(engine, DEFAULT, **settings)


@pytest.mark.parametrize(
    ("engine", "settings"),
    [
        ("vllm", {"tensor_parallel": 2, "pipeline_parallel": 5, "data_parallel": 3}),
        ("vllm", {"tensor_parallel": 5, "engine_args": "--enable-expert-parallel"}),
        ("sglang", {"engine_args": "--dp 3"}),
        ("llamacpp", {"tensor_parallel": 3}),
    ],
)
def test_sizes_that_fit_are_let_through(engine, settings):
    assert launcher(engine, DEFAULT, **settings).copies(Gpus(()))


@pytest.mark.parametrize("engine", ["vllm", "sglang", "trtllm", "fastdeploy"])
@pytest.mark.parametrize(
    ("config", "size", "allowed"),
    [
        (DENSE, 8, "1, 2, 4 or 28"),
        ({"num_attention_heads": 16, "text_config": DENSE}, 7, "1, 2, 4 or 28"),
        ({"language_config": EXPERTS}, 3, "1, 2 or 4"),
    ],
)
def test_the_weights_own_config_decides(tmp_path, engine, config, size, allowed):
    (tmp_path / "config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    with pytest.raises(SettingsError, match=f"can be {allowed}$"):
        launcher(engine, DEFAULT, model_path=str(tmp_path), tensor_parallel=size)


def test_a_hub_models_config_is_read_before_any_copy_starts(hub_cache):
    commit = "a" * 40
    snapshot = hub_cache / "models--org--m" / "snapshots" / commit
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text(json.dumps(DENSE))
    with pytest.raises(SettingsError, match=r"4 key-value heads; .* 1, 2, 4 or 28$"):
        launcher(model_revision=commit, tensor_parallel=8).copies(Gpus(()))


@pytest.mark.parametrize("text", [None, "", "[]", "{", '{"num_attention_heads": [4, 8]}'])
def test_a_model_of_unknown_shape_is_left_to_the_engine(tmp_path, text):
    settings = {}
    if text is not None:
        (tmp_path / "config.json").write_text(text)
        settings["model_path"] = str(tmp_path)
    assert len(launcher(tensor_parallel=3, **settings).copies(Gpus(tuple("012345")))) == 2
