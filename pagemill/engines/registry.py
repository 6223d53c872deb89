"""The engines that pagemill knows."""

from pagemill.engines.base import Engine, LocalEngine
from pagemill.engines.fastdeploy import Fastdeploy
from pagemill.engines.llamacpp import Llamacpp
from pagemill.engines.openai import OpenAi
from pagemill.engines.sglang import Sglang
from pagemill.engines.trtllm import Trtllm
from pagemill.engines.vllm import Vllm

ENGINES: dict[str, LocalEngine] = {
    engine.name: engine for engine in (Vllm(), Sglang(), Trtllm(), Fastdeploy(), Llamacpp())
}


def identify(owner: object) -> Engine:
    """The engine that gives this `owned_by` in /v1/models."""
    return next((engine for engine in ENGINES.values() if engine.owner == owner), OpenAi())
