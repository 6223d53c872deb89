"""RedNote's dots.mocr."""

from pagemill.core.messages import Launch, Sampling
from pagemill.kinds.ocr.profile import Profile
from pagemill.kinds.ocr.profiles.generic import GENERIC

# The vendor's `prompt_layout_all_en`. The model was trained on these exact words.
PROMPT = """\
Please output the layout information from the PDF image, including each layout element's bbox, \
its category, and the corresponding text content within the bbox.

1. Bbox format: [x1, y1, x2, y2]

2. Layout Categories: The possible categories are ['Caption', 'Footnote', 'Formula', 'List-item', \
'Page-footer', 'Page-header', 'Picture', 'Section-header', 'Table', 'Text', 'Title'].

3. Text Extraction & Formatting Rules:
    - Picture: For the 'Picture' category, the text field should be omitted.
    - Formula: Format its text as LaTeX.
    - Table: Format its text as HTML.
    - All Others (Text, Title, etc.): Format their text as Markdown.

4. Constraints:
    - The output text must be the original text from the image, with no translation.
    - All layout elements must be sorted according to human reading order.

5. Final Output: The entire output must be a single JSON object.
"""
_PLACEHOLDER = "<|img|><|imgpad|><|endofimg|>"
# vLLM has the model, but takes its configuration class from the weights. SGLang has both.
_VLLM = ("--trust-remote-code", "--chat-template-content-format", "string")


class _DotsMocr(Profile):
    def prompt_for(self, engine: str) -> str:
        # vLLM would add the placeholder with a newline after it, which the model has not seen.
        prompt = self.prompt.replace(_PLACEHOLDER, "")
        return _PLACEHOLDER + prompt if engine == "vllm" else prompt


PROFILES = [
    _DotsMocr(
        name="dots-mocr",
        model="rednote-hilab/dots.mocr",
        pattern=r"dots[.-]?mocr(?!-svg)",
        prompt=PROMPT,
        format="dots",
        image_size=2400,
        sampling=Sampling(max_tokens=24000, temperature=0.1),
        launches={
            # The image encoder needs memory beside the cache: a recorded run at 0.9 ran out.
            "vllm": Launch(_VLLM, context_length=32768, memory_share=0.8),
            "sglang": Launch(context_length=32768),
        },
        predecessor=GENERIC,
    )
]
