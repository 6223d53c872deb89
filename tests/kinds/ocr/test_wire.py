"""What each profile puts on the wire, through the real client."""

import pytest

from pagemill.engines.group import EngineGroup
from pagemill.kinds.ocr.profiles import chandra, dots_mocr, ovis_ocr
from tests.support.ocr_jobs import ocr_kind
from tests.support.scripted_engine import ScriptedEngine, parts

GUARD = {"ngram_size": 35, "window_size": 128}
PAGE_GUARD = {"page_token_id": 128827, "eos_token_id": 1, "max_page_tokens": 20000}
CELLS = {"ngram_size": 30, "window_size": 90, "whitelist_token_ids": [128821, 128822]}
CASES = [
    ("Unlimited-OCR", "vllm", ["<image>document parsing.", None], {"vllm_xargs": GUARD}),
    (
        "Unlimited-OCR",
        "sglang",
        ["document parsing.", None],
        {"custom_params": GUARD, "images_config": {"image_mode": "gundam"}},
    ),
    (
        "Unlimited-OCR-2",
        "sglang",
        [None, "<PAGE><image>Multi page parsing."],
        {"custom_params": GUARD | PAGE_GUARD, "images_config": {"crop_mode": True}},
    ),
    (
        "DeepSeek-OCR",
        "vllm",
        [None, "<|grounding|>Convert the document to markdown."],
        {"vllm_xargs": CELLS},
    ),
    (
        "granite-docling-258M",
        "vllm",
        [None, "Convert this page to docling."],
        {"stop": ["</doctag>", "<|end_of_text|>"]},
    ),
]
SPECIAL = {"temperature": 0, "skip_special_tokens": False}
CASES = [(*case, SPECIAL | fields) for *case, fields in CASES]
NO_THINKING = {"temperature": 0, "chat_template_kwargs": {"enable_thinking": False}}
CASES += [
    (
        "dots.mocr",
        "vllm",
        [None, "<|img|><|imgpad|><|endofimg|>" + dots_mocr.PROMPT],
        {"temperature": 0.1},
    ),
    ("dots.mocr", "sglang", [None, dots_mocr.PROMPT], {"temperature": 0.1}),
    ("OvisOCR2", "vllm", [None, ovis_ocr.MARKDOWN_PROMPT], NO_THINKING),
    ("OvisOCR3", "vllm", [None, ovis_ocr.STRUCTURED_PROMPT], NO_THINKING),
    ("chandra-ocr-2", "vllm", [None, chandra.PROMPT], {"temperature": 0}),
    ("GLM-OCR", "vllm", [None, "Text Recognition:"], {"repetition_penalty": 1.1}),
    ("PaddleOCR-VL-1.6", "vllm", [None, "OCR:"], {"temperature": 0}),
]


@pytest.mark.parametrize(
    ("model", "dialect", "content", "fields"), CASES, ids=lambda x: str(x)[:16]
)
async def test_the_request_is_what_the_model_expects(tmp_path, model, dialect, content, fields):
    with ScriptedEngine(dialect=dialect, model=model) as engine:
        stage = ocr_kind(server=engine.url, model=model).stages[0]
        group = EngineGroup(
            stage.model, stage.launch, stage.canary, home=tmp_path, api_key=None, patience=60
        )
        try:
            async with group.session() as session:
                await session.ask(stage.canary(await session.engine()))
        finally:
            await group.close()
    body = engine.requests[-1]
    assert [part.get("text") for part in parts(body)] == content
    assert body.items() >= fields.items()
