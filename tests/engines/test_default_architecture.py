"""The default model's architecture, with random weights, answers a page on vLLM's CPU build."""

import pytest
from PIL import Image, ImageDraw

from tests.support.real_engines import engine_path
from tests.support.stand_in_model import token_ids, write_unlimited_ocr

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

IMAGE_TOKENS = 1513
"""The overview, and the 3 by 4 tiles of a page of this shape."""
REPLY_TOKENS = 48


def test_a_page_goes_through_the_default_architecture(mill, tmp_path):
    page = Image.new("RGB", (480, 640), "white")
    ImageDraw.Draw(page).text((40, 80), "One line of print.", "black", font_size=28)
    page.save(mill.source / "page.png")
    weights = write_unlimited_ocr(tmp_path / "model")
    outcome = mill.run(
        "ocr",
        engine="vllm",
        engine_path=engine_path("vllm"),
        # The image encoder would ask for FlashAttention, which no CPU has.
        engine_args="--load-format dummy --mm-encoder-attn-backend TORCH_SDPA",
        model_path=str(weights),
        context_length=2048,
        max_tokens=REPLY_TOKENS,
        max_attempts=1,
        max_restarts=0,
        stream_timeout=900,
    )
    assert outcome.error is None
    figures = outcome.stats
    assert figures.prompt_tokens == 1 + IMAGE_TOKENS + len(token_ids("document parsing."))
    assert figures.completion_tokens == REPLY_TOKENS
    # Random weights never end a reply, and such a reply must not count as the page's text.
    assert [page["status"] for page in mill.sidecar("page.png")["pages"]] == ["failed"]
