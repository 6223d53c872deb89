"""Opening files by their content, and getting the right pixels out of each format."""

import io
import struct
import zipfile
import zlib

import numpy as np
import pymupdf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from pagemill.core.errors import InputError, NotADocument
from pagemill.documents import limits
from pagemill.documents.formats import jpeg2000
from pagemill.documents.imaging import png
from pagemill.documents.imaging.pixels import grey
from tests.support.documents import encoded, page_image, save, text_pdf
from tests.support.pages import SENTENCE, opened, prepare


def marked() -> Image.Image:
    """White, 200 by 100, with a black top left corner."""
    image = Image.new("L", (200, 100), 255)
    image.paste(0, (0, 0, 80, 40))
    return image


def assert_marked(page) -> None:
    pixels = grey(page.draw(100 / page.width))
    assert pixels.shape == (50, 100)
    assert pixels[2:18, 2:38].max() < 40
    assert min(pixels[24:].min(), pixels[:, 44:].min()) > 215


def transparent() -> Image.Image:
    image = Image.new("RGBA", (200, 100))
    image.putalpha(marked().point(lambda shade: 255 - shade))
    return image


def deep(white: int) -> Image.Image:
    return Image.fromarray((np.asarray(marked()) // 255).astype(np.uint16) * white)


@pytest.mark.parametrize(
    ("image", "name"),
    [
        *((marked(), name) for name in ("png", "jpeg", "tiff", "webp", "bmp", "gif", "jpeg2000")),
        (marked().convert("1"), "ppm"),
        (marked().convert("RGB"), "avif"),
        (marked().convert("CMYK"), "jpeg"),
        (marked().convert("CMYK"), "tiff"),
        (marked().convert("P"), "png"),
        (transparent(), "png"),
        (transparent().convert("LA"), "tiff"),
        (deep(65535), "png"),
        (deep(4095), "tiff"),
        (deep(65535), "jpeg2000"),
        (Image.fromarray(np.asarray(marked(), np.float32) / 255), "tiff"),
    ],
)
def test_images_are_told_by_content_and_drawn_right(tmp_path, image, name):
    path = tmp_path / "misnamed.pdf"
    path.write_bytes(encoded(image, name))
    document = opened(path)
    assert (document.format, document.pages) == (name, 1)
    assert_marked(document.page(0))


@pytest.mark.parametrize("name", ["jpeg", "png", "tiff", "webp"])
@pytest.mark.parametrize(("orientation", "stored_turn"), [(3, 180), (6, 90), (8, 270)])
def test_exif_orientation_is_applied_once(tmp_path, name, orientation, stored_turn):
    exif = Image.Exif()
    exif[274] = orientation
    path = tmp_path / "a"
    path.write_bytes(encoded(marked().rotate(stored_turn, expand=True), name, exif=exif))
    document = opened(path)
    for _ in range(2):
        assert_marked(document.page(0))


def test_a_tiffs_thumbnails_are_not_pages(tmp_path):
    thumbnail = marked().resize((20, 10))
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    second = Image.new("L", (300, 300), 128)
    marked().save(tmp_path / "a.tif", save_all=True, append_images=[thumbnail, second])
    document = opened(tmp_path / "a.tif")
    assert document.pages == 2
    assert document.page(1).draw(1).shape == (300, 300)
    assert_marked(document.page(0))


@pytest.mark.parametrize("resolutions", [2, 6])
def test_jpeg2000_of_any_size_is_decoded_at_reduced_resolution(resolutions):
    data = encoded(marked().resize((801, 403)), "jpeg2000", num_resolutions=resolutions)
    assert jpeg2000.reduced(data, 9).width == {2: 401, 6: 101}[resolutions]


def test_a_jpeg2000_master_in_a_pdf_looks_the_same_reduced(tmp_path):
    document = pymupdf.open()
    page = document.new_page(width=200, height=100)
    page.insert_image(page.rect, stream=encoded(marked().resize((2100, 1050)), "jpeg2000"))
    assert jpeg2000.with_reduced_masters(page, 100)[0].get_images()[0][2] == 132
    assert_marked(opened(save(document, tmp_path / "a.pdf")).page(0))


def test_a_crop_box_and_rotate_key_are_honoured(tmp_path):
    document = pymupdf.open()
    page = document.new_page(width=300, height=400)
    page.draw_rect((50, 220, 90, 300), fill=0)
    page.set_cropbox((50, 100, 150, 300))
    page.set_rotation(90)
    assert_marked(opened(save(document, tmp_path / "a.pdf")).page(0))


def png_claiming(width: int, height: int) -> bytes:
    data = encoded(Image.new("RGB", (1, 1)))
    header = b"IHDR" + struct.pack("!II", width, height) + data[24:29]
    return data[:12] + header + struct.pack("!I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", b"", "empty"),
        ("a.JPG", b"<html>Not found</html>", "damaged"),
        ("a", b"%PDF-1.7\n%%EOF", "damaged"),
        ("a.png", b"\x89PNG\r\n\x1a\nrubbish", "damaged"),
        ("a.heic", b"\0\0\0\x18ftypheic", "unsupported-format"),
        ("a.png", png_claiming(30_000, 30_000), "too-many-pixels"),
    ],
)
def test_refusals_name_their_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError) as caught:
        opened(tmp_path / name)
    assert caught.value.cause == cause


def test_other_files_are_no_documents_even_with_a_pdf_inside(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(text_pdf(tmp_path / "a.pdf", ["One."]))
    (tmp_path / "notes.txt").write_text("BMW files start with %PDF-1.4, they say.")
    (tmp_path / "empty").touch()
    for name in ("a.zip", "notes.txt", "empty"):
        with pytest.raises(NotADocument):
            opened(tmp_path / name)


def test_a_pdf_may_have_bytes_before_its_header(tmp_path):
    path = text_pdf(tmp_path / "a.bin", ["One.", "Two."])
    path.write_bytes(b"HTTP/1.1 200 OK\r\n\r\n" + path.read_bytes())
    assert opened(path).pages == 2


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("PAGES", "too-many-pages"),
        ("FILE_BYTES", "file-too-large"),
        ("CONTENT_BYTES", "content-too-large"),
    ],
)
def test_limits(tmp_path, monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(InputError) as caught:
        opened(text_pdf(tmp_path / "a.pdf", ["One.", "Two."])).page(0)
    assert caught.value.cause == cause


def test_passwords_are_tried_in_turn_and_never_shown(tmp_path):
    document = pymupdf.open(text_pdf(tmp_path / "plain.pdf", ["One."]))
    locked = {"encryption": pymupdf.PDF_ENCRYPT_AES_256, "owner_pw": "owner"}
    assert opened(save(document, tmp_path / "owner.pdf", **locked)).pages == 1
    path = save(document, tmp_path / "user.pdf", user_pw="sésame", **locked)
    assert opened(path, "guess", "sésame").pages == 1
    with pytest.raises(InputError) as caught:
        opened(path, "guess")
    assert caught.value.cause == "password"
    assert "guess" not in str(caught.value)


def test_a_cut_image_is_damaged(tmp_path):
    data = encoded(page_image(SENTENCE), "jpeg")
    (tmp_path / "a.jpg").write_bytes(data[: len(data) // 2])
    with pytest.raises(InputError, match="cut short"):
        prepare(tmp_path / "a.jpg")


@pytest.mark.parametrize("part", ["contents", "image"])
def test_a_page_that_cannot_be_decoded_is_not_blank(tmp_path, part):
    document = pymupdf.open()
    page = document.new_page()
    image = page.insert_image(page.rect, stream=encoded(page_image(SENTENCE), "jpeg"))
    xref = image if part == "image" else page.get_contents()[0]
    document.update_stream(xref, b"rubbish" * 9, compress=False)
    document.xref_set_key(xref, "Filter", "/DCTDecode" if part == "image" else "/FlateDecode")
    document.save(tmp_path / "a.pdf")
    with pytest.raises(InputError, match="cannot be decoded"):
        prepare(tmp_path / "a.pdf")


sides = st.integers(1, 40)


@given(arrays(np.uint8, st.tuples(sides, sides) | st.tuples(sides, sides, st.just(3))))
def test_png_is_lossless(pixels):
    for original in (pixels, 255 - pixels):
        assert np.array_equal(Image.open(io.BytesIO(png.encode(original).data)), original)
