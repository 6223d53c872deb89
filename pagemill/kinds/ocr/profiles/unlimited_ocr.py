"""Baidu's Unlimited-OCR, version 1."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pagemill.core.errors import SettingsError
from pagemill.core.messages import Launch, NgramGuard, Sampling
from pagemill.documents.model_grid import TileGrid
from pagemill.documents.types import View
from pagemill.kinds.ocr.profile import Profile
from pagemill.kinds.ocr.profiles.deepseek_ocr import vllm_launch

BASE_SIZE = 1024
GUNDAM_SIZE = 2560
GUNDAM_PIXELS = 4_900_000
"""Enough for Letter's 3 by 4 tiles, and for any grid of version 2, which has at most 16."""
_GRID = TileGrid(square=640, most_squares=32, dpi=300)
"""Baidu's script draws at 300 dpi, where A4 has the pixels for 24 tiles instead of 6."""
_LONGEST_REPLY = 28_900
"""What the context has left after the largest grid. Baidu's script sets no limit."""

_SGLANG = (
    # Only this back end, with this page size, has the model's sliding attention.
    *("--attention-backend", "fa3", "--page-size", "1"),
    "--disable-overlap-schedule",
    "--skip-server-warmup",
)


class Gundam(Profile):
    """A model that sees a page as an overview with tiles (`gundam`), or without (`base`)."""

    def view(self, turn: int = 0) -> View:
        if self.image_mode == "base":
            return View(min(self.image_size, BASE_SIZE), None, turn)
        return super().view(turn)

    def check_image_mode(self, engine: str) -> None:
        if engine == "vllm" and self.image_mode == "base":
            raise SettingsError(
                "vLLM always shows this model a page in gundam mode; "
                "leave out --image-mode base, or serve the model with SGLang"
            )


class _UnlimitedOcr(Gundam):
    def prompt_for(self, engine: str) -> str:
        # SGLang refuses a placeholder that it did not add; vLLM would add one with a newline.
        prompt = self.prompt.replace("<image>", "")
        return f"<image>{prompt}" if engine == "vllm" else prompt

    def extra_for(self, engine: str) -> Mapping[str, Any]:
        mode = {"images_config": {"image_mode": self.image_mode}}
        return mode if engine in ("sglang", "openai") else {}


_RELEASED = _UnlimitedOcr(
    name="unlimited-ocr",
    model="baidu/Unlimited-OCR",
    pattern=r"unlimited-?ocr(?!-?v?2(?![\db]))",
    prompt="document parsing.",
    format="det",
    image_size=GUNDAM_SIZE,
    max_pixels=GUNDAM_PIXELS,
    image_mode="gundam",
    sampling=Sampling(max_tokens=8192),
    text_first=True,
    keep_special_tokens=True,
    ngram_guard=NgramGuard(size=35, window=128),
    launches={
        "vllm": vllm_launch("unlimited_ocr", context_length=32768),
        "sglang": Launch(_SGLANG, context_length=32768, memory_share=0.8),
    },
    engines=("vllm", "sglang"),
)

PROFILES = [
    replace(
        _RELEASED, grid=_GRID, sampling=Sampling(max_tokens=_LONGEST_REPLY), predecessor=_RELEASED
    )
]
