"""DeepSeek-OCR and DeepSeek-OCR-2."""

from dataclasses import replace

from pagemill.core.messages import Launch, NgramGuard, Sampling
from pagemill.kinds.ocr.profile import Profile

_TABLE_CELL_TOKENS = (128821, 128822)


def vllm_launch(module: str, context_length: int) -> Launch:
    """vLLM with the n-gram guard from this module of its models."""
    processor = f"vllm.model_executor.models.{module}:NGramPerReqLogitsProcessor"
    return Launch(
        ("--logits-processors", processor),
        # The newer model runner refuses this processor.
        env={"VLLM_USE_V2_MODEL_RUNNER": "0"},
        context_length=context_length,
    )


_FIRST = Profile(
    name="deepseek-ocr",
    model="deepseek-ai/DeepSeek-OCR",
    pattern=r"deepseek-?ocr(?!-?v?2(?![\db]))",
    prompt="<|grounding|>Convert the document to markdown.",
    format="det",
    image_size=1920,
    sampling=Sampling(max_tokens=7000),
    keep_special_tokens=True,
    ngram_guard=NgramGuard(size=30, window=90, allowed_tokens=_TABLE_CELL_TOKENS),
    launches={
        "vllm": vllm_launch("deepseek_ocr", context_length=8192),
        "sglang": Launch(context_length=8192),
    },
    engines=("vllm", "sglang"),
)

PROFILES = [
    _FIRST,
    replace(
        _FIRST,
        name="deepseek-ocr-2",
        model="deepseek-ai/DeepSeek-OCR-2",
        pattern=r"deepseek-?ocr-?v?2(?![\db])",
        image_size=2304,
    ),
]
