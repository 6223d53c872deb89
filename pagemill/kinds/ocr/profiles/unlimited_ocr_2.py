"""Baidu's Unlimited-OCR-2. Of the engines, only SGLang serves it."""

from collections.abc import Mapping
from typing import Any

from pagemill.core.messages import Launch, NgramGuard, Sampling
from pagemill.kinds.ocr.profiles.unlimited_ocr import GUNDAM_PIXELS, GUNDAM_SIZE, Gundam

_PAGE_GUARD = {"page_token_id": 128827, "eos_token_id": 1, "max_page_tokens": 20000}
_SGLANG = Launch(
    # SGLang picks this model's attention itself. The limits on memory are Baidu's.
    (
        *("--chat-template", "unlimited-ocr"),
        *("--max-running-requests", "64", "--max-prefill-tokens", "2048"),
    ),
    env={"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    context_length=32768,
    memory_share=0.7,
    since="1.0.1",
)


class _UnlimitedOcr2(Gundam):
    def extra_for(self, engine: str) -> Mapping[str, Any]:
        mode = {"crop_mode": self.image_mode == "gundam"}
        return {"images_config": mode, "custom_params": _PAGE_GUARD}


PROFILES = [
    _UnlimitedOcr2(
        name="unlimited-ocr-2",
        model="baidu/Unlimited-OCR-2",
        pattern=r"unlimited-?ocr-?v?2(?![\db])",
        prompt="<PAGE><image>Multi page parsing.",
        format="block",
        image_size=GUNDAM_SIZE,
        max_pixels=GUNDAM_PIXELS,
        image_mode="gundam",
        sampling=Sampling(max_tokens=8000),
        keep_special_tokens=True,
        ngram_guard=NgramGuard(size=35, window=128),
        launches={"sglang": _SGLANG},
        engines=("sglang",),
    )
]
