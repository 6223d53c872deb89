"""PaddleOCR-VL, on whole pages. Its own client shows it regions that a layout model has found."""

from pagemill.core.messages import Launch, Sampling
from pagemill.kinds.ocr.profile import Profile
from pagemill.kinds.ocr.profiles.generic import GENERIC

# The vendor's line also has --trust-remote-code, which Transformers 5 no longer needs for it.
_VLLM = ("--max-num-batched-tokens", "16384")

PROFILES = [
    Profile(
        name="paddleocr-vl",
        model="PaddlePaddle/PaddleOCR-VL-1.6",
        pattern=r"paddle-?ocr-?vl",
        prompt="OCR:",
        format="paddle",
        image_size=2048,
        max_pixels=1280 * 28 * 28,
        sampling=Sampling(max_tokens=4096),
        launches={
            "vllm": Launch(_VLLM, context_length=16384, memory_share=0.8),
            "sglang": Launch(context_length=16384),
        },
        predecessor=GENERIC,
    )
]
