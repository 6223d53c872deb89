"""OvisOCR2 and OvisOCR3."""

from dataclasses import replace

from pagemill.core.messages import Launch, Sampling
from pagemill.kinds.ocr.profile import Profile
from pagemill.kinds.ocr.profiles.generic import GENERIC

# The models were trained on these exact words. The first prompt starts with a newline.
MARKDOWN_PROMPT = """
Extract all readable content from the image in natural human reading order and output the result \
as a single Markdown document. For charts or images, represent them using an HTML image tag: \
<img src="images/bbox_{left}_{top}_{right}_{bottom}.jpg" />, where left, top, right, bottom are \
bounding box coordinates scaled to [0, 1000). Format formulas as LaTeX. Format tables as HTML: \
<table>...</table>. Transcribe all other text as standard Markdown. Preserve the original text \
without translation or paraphrasing."""
STRUCTURED_PROMPT = """\
Analyze the document structure and extract text content. Return a single JSON array in natural \
reading order.

Each element follows this schema:
`{"bbox": [x_min, y_min, x_max, y_max], "category": "string", "content": "string"}`

Rules:
1. The bbox coordinates are integers scaled to [0, 1000).
2. The category is exactly one of:
["abstract", "algorithm", "aside_text", "chart", "content", "display_formula", "doc_title", \
"figure_title", "footer", "footer_image", "footnote", "formula_number", "header", "header_image", \
"image", "inline_formula", "number", "paragraph_title", "reference_content", "seal", "table", \
"text", "vertical_text", "vision_footnote"].
3. The content formatting depends on category:
- For "footer_image", "header_image", "image", or "chart": write as an HTML image tag \
<img src="images/bbox_{x_min}_{y_min}_{x_max}_{y_max}.jpg" />.
- For "display_formula" or "inline_formula": write in LaTeX.
- For "table": write as a standard HTML `<table>...</table>`.
- Otherwise: write in Markdown.
4. Output must be strictly valid JSON. Properly escape quotes and special characters inside \
content."""

_PIXELS = '{"images_kwargs": {"min_pixels": 200704, "max_pixels": 8294400}}'

_SECOND = Profile(
    name="ovisocr-2",
    model="ATH-MaaS/OvisOCR2",
    pattern=r"ovis-?ocr-?v?2(?![\db])",
    prompt=MARKDOWN_PROMPT,
    format="markdown",
    image_size=2880,
    sampling=Sampling(max_tokens=16384),
    thinking=False,
    launches={
        "vllm": Launch(("--mm-processor-kwargs", _PIXELS), context_length=32768, memory_share=0.8),
        "sglang": Launch(context_length=32768),
    },
    predecessor=GENERIC,
)

PROFILES = [
    _SECOND,
    replace(
        _SECOND,
        name="ovisocr-3",
        model="ATH-MaaS/OvisOCR3",
        pattern=r"ovis-?ocr-?v?3(?![\db])",
        prompt=STRUCTURED_PROMPT,
        format="ovis",
    ),
]
