"""A model's dimensions, and the parallel sizes that they allow."""

import json
import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pagemill.core.errors import SettingsError

logger = logging.getLogger(__name__)

DEEPSEEK_OCR_FAMILY = re.compile(r"(unlimited|deepseek)[-_]?ocr", re.IGNORECASE)
"""Models that share DeepSeek-OCR's way of cutting a page into tiles."""
HUB_SECONDS = 10


@dataclass(frozen=True)
class Shape:
    """A language model's dimensions. 0 is one that it does not have or does not state."""

    heads: int
    kv_heads: int = 0
    expert_width: int = 0
    layers: int = 0

    def tensor_sizes(self) -> list[int]:
        """The valid tensor-parallel sizes. Engines may repeat a key-value head on several GPUs."""
        return [
            size
            for size in _divisors(self.heads)
            if self.expert_width % size == 0
            and (self.kv_heads % size == 0 or size % self.kv_heads == 0)
        ]

    def check(self, model: str, tensor: int, pipeline: int, expert_slices: int) -> None:
        """Refuse sizes that do not divide the model, and name those that would."""
        if tensor not in (sizes := self.tensor_sizes()):
            parts = [f"{self.heads} attention heads"]
            if self.kv_heads not in (0, self.heads):
                parts.append(f"{self.kv_heads} key-value heads")
            if self.expert_width:
                parts.append(f"experts {self.expert_width} wide")
            raise SettingsError(
                f"{model} cannot be split over {tensor} GPUs, as it has {_listed(parts, 'and')}; "
                f"--tensor-parallel can be {_listed(sizes, 'or')}"
            )
        if 0 < self.layers < pipeline:
            raise SettingsError(
                f"{model} has {self.layers} layers, too few for {pipeline} GPUs; "
                f"--pipeline-parallel can be 1 to {self.layers}"
            )
        if self.expert_width % expert_slices:
            counts = [n for n in _divisors(self.expert_width // tensor) if n <= 16]
            raise SettingsError(
                f"the engine's own data parallelism would cut {model}'s experts, which are "
                f"{self.expert_width} wide, into {expert_slices}; its size can be "
                f"{_listed(counts, 'or')}, and pagemill's --data-parallel can be any"
            )


_DEEPSEEK_OCR = Shape(heads=10, kv_heads=10, expert_width=896, layers=12)
KNOWN = {
    "baidu/unlimited-ocr": _DEEPSEEK_OCR,
    "deepseek-ai/deepseek-ocr": _DEEPSEEK_OCR,
    "deepseek-ai/deepseek-ocr-2": _DEEPSEEK_OCR,
}


def local_shape(model: str, weights: str) -> Shape | None:
    """The shape from the weights' folder, or else from the model's name, with no network."""
    return _read(Path(weights) / "config.json") or KNOWN.get(model.lower())


def hub_shape(weights: str, revision: str | None, download_dir: str | None) -> Shape | None:
    """The shape from the Hugging Face Hub or its cache. With None, the engine must check."""
    from huggingface_hub import hf_hub_download

    try:
        path = hf_hub_download(
            weights,
            "config.json",
            revision=revision,
            cache_dir=download_dir,
            etag_timeout=HUB_SECONDS,
        )
    except Exception as error:  # The hub client passes on its HTTP library's errors as they are.
        logger.debug("No config.json for %s (%s)", weights, type(error).__name__)
        return None
    return _read(Path(path))


def _read(path: Path) -> Shape | None:
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    if not isinstance(config, dict):
        return None
    # A vision model keeps its language model's dimensions in a section, under one of these names.
    sections = [config.get(name) for name in ("text_config", "language_config", "llm_config")]
    text = next((section for section in sections if isinstance(section, dict)), config)
    if not (heads := _number(text, "num_attention_heads", "n_head")):
        return None
    return Shape(
        heads,
        _number(text, "num_key_value_heads"),
        _number(text, "moe_intermediate_size"),
        _number(text, "num_hidden_layers", "n_layer"),
    )


def _number(section: dict[str, Any], *names: str) -> int:
    values = map(section.get, names)
    return next((value for value in values if type(value) is int and 0 < value < 2**20), 0)


def _divisors(number: int) -> list[int]:
    return [n for n in range(1, number + 1) if number % n == 0]


def _listed(items: list[int] | list[str], conjunction: str) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} {conjunction} {last}" if others else last
