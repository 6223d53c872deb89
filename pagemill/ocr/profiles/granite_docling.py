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
        launches={
            "vllm": Launch(context_length=8192),
            "sglang": Launch(context_length=8192),
            "llamacpp": Launch(("--special",), context_length=8192),
        },
    )
]
