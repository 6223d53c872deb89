"""A script that answers with the page's own text, since pagemill checks it against the layer."""

import base64
import io
from pathlib import Path

import numpy as np
import pymupdf
from PIL import Image

from bench.harness.replies import FRONT_MATTER, PAGE
from tests.support.documents import photograph
from tests.support.scripted_engine import image_urls


def write_script(corpus, folder):
    """For an engine that knows the corpus's pages, whatever their marks."""
    path = folder / "script.py"
    path.write_text(f"from {__name__} import replier\nreply = replier({str(corpus.folder)!r})\n")
    return path


def replier(folder):
    thumbnails, replies = [], []
    for path in Path(folder).iterdir():
        with pymupdf.open(path) as document:
            for page in document:
                text = " ".join(page.get_text().split())
                thumbnails.append(_thumbnail(photograph(page, dpi=50)))
                replies.append(FRONT_MATTER + text if text else PAGE)

    def reply(body):
        png = base64.b64decode(image_urls(body)[0].partition(",")[2])
        return replies[np.argmax(np.stack(thumbnails) @ _thumbnail(Image.open(io.BytesIO(png))))]

    return reply


def _thumbnail(image):
    pixels = np.asarray(image.convert("L").resize((48, 48)), dtype=float).ravel()
    return (pixels - pixels.mean()) / pixels.std()
