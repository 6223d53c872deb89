"""Z.ai's GLM-OCR, on whole pages. Its own client shows it regions that a layout model has found."""

from pagemill.core.messages import Launch, Sampling
from pagemill.kinds.ocr.profile import Profile
from pagemill.kinds.ocr.profiles.generic import GENERIC

PROFILES = [
    Profile(
        name="glm-ocr",
        model="zai-org/GLM-OCR",
        pattern=r"glm-?ocr",
        prompt="Text Recognition:",
        format="markdown",
        image_size=2400,
        sampling=Sampling(max_tokens=8192),
        extra={"repetition_penalty": 1.1},
        launches={
            "vllm": Launch(context_length=32768, memory_share=0.8),
            "sglang": Launch(context_length=32768),
        },
        predecessor=GENERIC,
    )
]
