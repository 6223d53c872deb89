"""Ai2's olmOCR-2."""

from pagemill.core.messages import Launch, Sampling
from pagemill.kinds.ocr.profile import Profile

# The model was trained on these exact words.
PROMPT = """\
Attached is one page of a document that you must process. Just return the plain text \
representation of this document as if you were reading it naturally. Convert equations to LateX \
and tables to HTML.
If there are any figures or charts, label them with the following markdown syntax ![Alt text \
describing the contents of the figure](page_startx_starty_width_height.png)
Return your output as markdown, with a front matter section on top specifying values for the \
primary_language, is_rotation_valid, rotation_correction, is_table, and is_diagram parameters."""

PROFILES = [
    Profile(
        name="olmocr",
        model="allenai/olmOCR-2-7B-1025-FP8",
        pattern=r"(?<![a-z])olm-?ocr",
        prompt=PROMPT,
        format="front-matter",
        image_size=1288,
        sampling=Sampling(max_tokens=8000, temperature=0.1),
        text_first=True,
        launches=dict.fromkeys(("vllm", "sglang"), Launch(context_length=16384)),
    )
]
