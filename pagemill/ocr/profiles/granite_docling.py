"""IBM's granite-docling."""

from pagemill.engines.messages import Launch, Sampling
from pagemill.ocr.profile import Profile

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
        launches=dict.fromkeys(("vllm", "sglang", "llamacpp"), Launch(context_length=8192)),
    )
]
