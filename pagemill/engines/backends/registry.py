"""The engines that pagemill knows: its own, and those that plug-ins add."""

from pagemill.core.entry_points import ENGINE_GROUP, Plugins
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


def _accept_plugin(name: str, engine: object) -> LocalEngine:
    if not (isinstance(engine, type) and issubclass(engine, LocalEngine)):
        raise TypeError("it is not a subclass of LocalEngine")
    required = ("name", "executable", "how_to_install", "command")
    if unset := [a for a in required if getattr(engine, a, None) is getattr(LocalEngine, a, None)]:
        raise TypeError(f"it lacks {', '.join(unset)}")
    if engine.name != name:
        raise ValueError(f"its name is {engine.name!r}, which is not the entry point's")
    return engine()


PLUGINS = Plugins(ENGINE_GROUP, (*ENGINES, OpenAi.name), _accept_plugin)


def engine_named(name: str) -> LocalEngine:
    """The engine for a valid value of --engine."""
    return PLUGINS.find(name) or ENGINES[name]


def identify(owner: object) -> Engine:
    """The engine that gives this `owned_by` in /v1/models. For a plug-in, that is its name."""
    built_in = next((engine for engine in ENGINES.values() if engine.owner == owner), None)
    return built_in or PLUGINS.find(str(owner)) or OpenAi()
