"""A server that does not say what it is. Often it is a gateway in front of one of the others."""

from pagemill.core.messages import NgramGuard
from pagemill.engines.backends.base import Engine, Json
from pagemill.engines.backends.llamacpp import Llamacpp
from pagemill.engines.backends.sglang import Sglang
from pagemill.engines.backends.vllm import Vllm


class OpenAi(Engine):
    name = "openai"
    too_long = (*Vllm.too_long, *Sglang.too_long, *Llamacpp.too_long, "context_length_exceeded")

    def guard_fields(self, guard: NgramGuard) -> Json:
        # The only two engines that have the guard each ignore the other's fields.
        return Vllm().guard_fields(guard) | Sglang().guard_fields(guard)
