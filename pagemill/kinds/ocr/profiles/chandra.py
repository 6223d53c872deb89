"""Datalab's Chandra 2."""

from pagemill.core.messages import Launch, Sampling
from pagemill.kinds.ocr.profile import Profile
from pagemill.kinds.ocr.profiles.generic import GENERIC

# `OCR_LAYOUT_PROMPT` of chandra-ocr 0.2.0. The model was trained on these exact words.
PROMPT = """\
OCR this image to HTML, arranged as layout blocks.  Each layout block should be a div with the \
data-bbox attribute representing the bounding box of the block in x0 y0 x1 y1 format.  Bboxes are \
normalized 0-1000. The data-label attribute is the label for the block.

Use the following labels:
- Caption
- Footnote
- Equation-Block
- List-Group
- Page-Header
- Page-Footer
- Image
- Section-Header
- Table
- Text
- Complex-Block
- Code-Block
- Form
- Table-Of-Contents
- Figure
- Chemical-Block
- Diagram
- Bibliography
- Blank-Page

Only use these tags ['math', 'br', 'i', 'b', 'u', 'del', 'sup', 'sub', 'table', 'tr', 'td', 'p', \
'th', 'div', 'pre', 'h1', 'h2', 'h3', 'h4', 'h5', 'ul', 'ol', 'li', 'input', 'a', 'span', 'img', \
'hr', 'tbody', 'small', 'caption', 'strong', 'thead', 'big', 'code', 'chem'], and these attributes \
['class', 'colspan', 'rowspan', 'display', 'checked', 'type', 'border', 'value', 'style', 'href', \
'alt', 'align', 'data-bbox', 'data-label'].

Guidelines:
* Inline math: Surround math with <math>...</math> tags. Math expressions should be rendered in \
KaTeX-compatible LaTeX. Use display for block math.
* Tables: Use colspan and rowspan attributes to match table structure.
* Formatting: Maintain consistent formatting with the image, including spacing, indentation, \
subscripts/superscripts, and special characters.
* Images: Include a description of any images in the alt attribute of an <img> tag. Do not fill \
out the src property. Describe in detail inside the div tag. Also convert charts to high fidelity \
data, and convert diagrams to mermaid.
* Forms: Mark checkboxes and radio buttons properly.
* Text: join lines together properly into paragraphs using <p>...</p> tags.  Use <br> tags for \
line breaks within paragraphs, but only when absolutely necessary to maintain meaning.
* Chemistry: Use <chem>...</chem> tags for chemical formulas with reactive SMILES.
* Lists: Preserve indents and proper list markers.
* Use the simplest possible HTML structure that accurately represents the content of the block.
* Make sure the text is accurate and easy for a human to read and interpret.  Reading order should \
be correct and natural."""

_PIXELS = '{"min_pixels": 3136, "max_pixels": 6291456}'

PROFILES = [
    Profile(
        name="chandra-2",
        model="datalab-to/chandra-ocr-2",
        pattern=r"chandra-?(?:ocr-?)?v?2(?![\db])",
        prompt=PROMPT,
        format="chandra",
        image_size=3072,
        max_pixels=3072 * 2048,
        # The first try is greedy, so `top_p` counts only in retries. This is the vendor's for them.
        sampling=Sampling(max_tokens=12384, top_p=0.95),
        launches={
            # The vendor's context of 18,000 cannot hold its largest image and its longest reply.
            "vllm": Launch(
                ("--mm-processor-kwargs", _PIXELS), context_length=32768, memory_share=0.8
            ),
            "sglang": Launch(context_length=32768),
        },
        predecessor=GENERIC,
    )
]
