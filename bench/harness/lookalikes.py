"""A script that answers with the page's own text, since pagemill checks it against the layer."""

import base64
import io
from pathlib import Path

import numpy as np
import pymupdf
from PIL import Image

from bench.harness.replies import FRONT_MATTER, page_for
from tests.support.documents import photograph
from tests.support.scripted_engine import image_urls


def write_script(corpus, folder):
    """For an engine that knows the corpus's pages, whatever their marks."""
    path = folder / "script.py"
    path.write_text(f"from {__name__} import replier\nreply = replier({str(corpus.folder)!r})\n")
    return path


def replier(folder):
    thumbnails, texts = [], []
    for path in Path(folder).iterdir():
        with pymupdf.open(path) as document:
            for page in document:
                thumbnails.append(_thumbnail(photograph(page, dpi=50)))
                texts.append(" ".join((page.get_text() or document.metadata["subject"]).split()))

    def reply(body):
        url = image_urls(body)[0]
        image = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
        text = texts[np.argmax(np.stack(thumbnails) @ _thumbnail(image))]
        return FRONT_MATTER + text if text else page_for(url)

    return reply


def _thumbnail(image):
    pixels = np.asarray(image.convert("L").resize((48, 48)), dtype=float).ravel()
    return (pixels - pixels.mean()) / pixels.std()
