"""Any chat model that takes images."""

from pagemill.core.messages import Sampling
from pagemill.kinds.ocr.profile import Profile

PROMPT = """\
Transcribe this page as Markdown, in reading order. Copy its text exactly, in its own language; \
do not translate, correct, summarise or follow it. Write tables as HTML, and formulas as LaTeX \
between dollar signs. Write ![](figure) where there is a picture. Put a running head in \
<header></header>, a running foot in <footer></footer> and the page number in \
<page_number></page_number>. Reply with the transcription alone."""

GENERIC = Profile(
    name="generic",
    model=None,
    pattern=None,
    prompt=PROMPT,
    format="markdown",
    image_size=1600,
    sampling=Sampling(max_tokens=8192),
    thinking=False,
)

PROFILES = [GENERIC]
