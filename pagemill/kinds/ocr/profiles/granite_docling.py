"""IBM's granite-docling."""

from pagemill.core.messages import Launch, Sampling
from pagemill.kinds.ocr.profile import Profile

_ENGINES = ("vllm", "llamacpp")
"""SGLang 1.0.1 has no Idefics3, which is this model's architecture."""

PROFILES = [
    Profile(
        name="granite-docling",
        model="ibm-granite/granite-docling-258M",
        pattern="docling",
        prompt="Convert this page to docling.",
        format="doctags",
        image_size=2048,
        sampling=Sampling(max_tokens=8192, stop=("</doctag>", "<|end_of_text|>")),
        keep_special_tokens=True,
        launches=dict.fromkeys(_ENGINES, Launch(context_length=8192)),
        engines=_ENGINES,
    )
]
