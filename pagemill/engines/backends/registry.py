"""The engines that pagemill knows."""

from pagemill.engines.backends.base import Engine, LocalEngine
from pagemill.engines.backends.fastdeploy import Fastdeploy
from pagemill.engines.backends.llamacpp import Llamacpp
from pagemill.engines.backends.openai import OpenAi
from pagemill.engines.backends.sglang import Sglang
from pagemill.engines.backends.trtllm import Trtllm
from pagemill.engines.backends.vllm import Vllm

ENGINES: dict[str, LocalEngine] = {
    engine.name: engine for engine in (Vllm(), Sglang(), Trtllm(), Fastdeploy(), Llamacpp())
}


def identify(owner: object) -> Engine:
    """The engine that gives this `owned_by` in /v1/models."""
    return next((engine for engine in ENGINES.values() if engine.owner == owner), OpenAi())
