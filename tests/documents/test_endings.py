"""A file that is cut anywhere is told from a whole one."""

import io
import random

import pymupdf
import pytest
from PIL import Image

from pagemill.core.errors import InputError
from pagemill.documents.worker import operations
from pagemill.documents.worker.open_documents import OpenDocumentCache
from tests.support.documents import text_pdf

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def check(path, data):
    path.write_bytes(data)
    operations.check_whole(OpenDocumentCache([]).get(path))


def image_bytes(image_format, frames=1, **options):
    first, *others = (
        Image.frombytes("L", (64, 64), random.Random(n).randbytes(64 * 64)) for n in range(frames)
    )
    more = {"save_all": True, "append_images": others} if others else {}
    first.save(data := io.BytesIO(), image_format, **more, **options)
    return data.getvalue()


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("png", {}),
        ("jpeg", {}),
        ("jpeg", {"progressive": True}),
        ("bmp", {}),
        ("tiff", {"frames": 3}),
        ("tiff", {"frames": 3, "compression": "tiff_lzw"}),
    ],
)
def test_a_cut_image_is_refused(tmp_path, suffix, options):
    data, path = image_bytes(suffix, **options), tmp_path / f"a.{suffix}"
    check(path, data)
    for size in range(400, len(data) - 40, 61):
        with pytest.raises(InputError):
            check(path, data[:size])


def test_a_pdf_may_have_padding_and_updates_but_no_cut(tmp_path):
    path = text_pdf(tmp_path / "a.pdf", ["One", "Two"])
    first = path.read_bytes()
    with pymupdf.open(path) as document:
        document.new_page()
        document.saveIncr()
    updated = path.read_bytes()
    for whole in (first, first + bytes(5000), updated):
        check(path, whole)
    for cut in (first[:-30], updated[:-30]):
        with pytest.raises(InputError, match="cut short"):
            check(path, cut)
