"""LightOnOCR 2 and 3."""

from dataclasses import replace

from pagemill.core.messages import Launch, Sampling
from pagemill.kinds.ocr.profile import Profile

_SECOND = Profile(
    name="lightonocr-2",
    model="lightonai/LightOnOCR-2-1B",
    pattern=r"lighton-?ocr(?!-?3)",
    prompt="",
    format="lighton",
    image_size=1540,
    sampling=Sampling(max_tokens=4096, temperature=0.2, top_p=0.9),
    launches={"vllm": Launch(context_length=16384)},
)
_THIRD_1B = replace(
    _SECOND,
    name="lightonocr-3-1b",
    model="lightonai/LightOnOCR-3-1B",
    pattern=r"lighton-?ocr-?3-1b",
    prompt="grounding",
    sampling=Sampling(max_tokens=8192, temperature=0.1),
)

PROFILES = [
    _SECOND,
    _THIRD_1B,
    replace(
        _THIRD_1B,
        name="lightonocr-3",
        model="lightonai/LightOnOCR-3-4B",
        pattern=r"lighton-?ocr-?3(?!-1b)",
        image_size=2048,
        thinking=False,
        launches={"vllm": Launch(context_length=18000)},
    ),
]
