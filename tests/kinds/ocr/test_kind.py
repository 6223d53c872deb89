"""Routes, documents and results, on real files."""

import io
from urllib.parse import unquote

import PIL.Image
import pymupdf
import pytest

from pagemill.core.errors import InputError, NotADocument, SettingsError
from pagemill.documents.pool import DocumentPool
from pagemill.documents.types import Reroute
from tests.support.documents import page_image, save, scan_image, scan_pdf, text_pdf
from tests.support.ocr_jobs import SERVER, NoModel, PathSource, ocr_kind, replying, run_ocr

WORDS = "The harbour master recorded every vessel that entered the estuary during the winter."
UNLIMITED = {"model": "baidu/Unlimited-OCR"}
PAGE = (
    "<|det|>header [100, 20, 900, 50]<|/det|>Harbour Gazette\n"
    "<|det|>title [100, 100, 900, 150]<|/det|>Winter\n"
    "<|det|>image [0, 0, 999, 333]<|/det|>\n"
    "<|det|>text [0, 333, 999, 999]<|/det|>Nine ships <script>x</script> came\x00 in \ud800.\n"
    "<|det|>page_number [480, 950, 520, 980]<|/det|>17"
)


async def test_a_page_is_written_as_the_contract_says(tmp_path):
    job = await run_ocr(scan_pdf(tmp_path / "a.pdf", [WORDS]), replying(PAGE), **UNLIMITED)
    (page,) = job.pages
    assert page["text"] == "## Winter\n\nNine ships &lt;script>x&lt;/script> came in \ufffd."
    assert job.files == {"a.pdf.md": page["text"].encode() + b"\n"}
    expected = {"number": 1, "status": "done", "method": "model", "recipe": "read", "error": None}
    assert page.items() >= {**expected, "width": 612, "height": 792, "rotation": 0}.items()
    assert page["reason"]
    labels = [block["label"] for block in page["blocks"]]
    assert labels == ["header", "title", "figure", "text", "page_number"]
    assert page["blocks"][2]["box"] == [0, 0, 1, 0.3333]
    assert job.source.fetches == job.fetches_before_assembly


async def test_blank_and_digital_pages_never_start_the_engine(tmp_path):
    job = await run_ocr(text_pdf(tmp_path / "a.pdf", [WORDS, ""]), NoModel())
    assert [page["method"] for page in job.pages] == ["text-layer", "blank"]
    assert job.stages_passed == ["read", "text", "read"]
    assert " ".join(job.markdown.split()) == WORDS


async def test_without_a_model_one_stage_reads_layers_and_scans(tmp_path):
    layer = await run_ocr(text_pdf(tmp_path / "a.pdf", [WORDS]))
    scan = await run_ocr(scan_image(tmp_path / "a.png", WORDS))
    assert [job.pages[0]["method"] for job in (layer, scan)] == ["text-layer", "builtin"]
    assert layer.stages_passed == scan.stages_passed == ["read"]
    assert "harbour master" in scan.markdown


async def test_a_rerouted_page_goes_to_the_model_once(tmp_path, monkeypatch):
    async def reroute(*arguments, **options):
        return Reroute("it has formulas")

    monkeypatch.setattr(DocumentPool, "read_layer", reroute)
    job = await run_ocr(text_pdf(tmp_path / "a.pdf", [WORDS]), replying(WORDS))
    assert job.stages_passed == ["read", "text", "read"]
    assert (job.pages[0]["method"], job.pages[0]["reason"]) == ("model", "it has formulas")


async def test_never_ignores_the_embedded_text(tmp_path):
    path = text_pdf(tmp_path / "a.pdf", [WORDS * 8])
    job = await run_ocr(path, replying("Something else."), text_layer="never")
    assert (job.pages[0]["method"], job.markdown) == ("model", "Something else.\n")


async def test_equal_pages_share_an_identity_whatever_their_names(tmp_path):
    book = tmp_path / "book"
    first = scan_image(book / "1.png", WORDS)
    scan_image(book / "2.png", "Another page")
    kind = ocr_kind()
    try:
        (alone,) = await kind.plan(PathSource(first, "elsewhere/x.png"))
        same, other = await kind.plan(PathSource(book))
    finally:
        await kind.close()
    assert alone.identity == same.identity != other.identity


async def test_a_folder_is_one_book_and_outlives_a_damaged_member(tmp_path):
    book = tmp_path / "book"
    scan_image(book / "1.png", WORDS)
    (book / "2.png").write_bytes(b"not an image at all")
    page_image("three").save(book / "3.tif", save_all=True, append_images=[page_image("four")])
    (book / "notes.txt").write_text("Scanned in March.")
    job = await run_ocr(book, replying("One", "Three", "Four"))
    assert [(p["number"], p["status"], p["text"]) for p in job.pages] == [
        (1, "done", "One"),
        (2, "failed", ""),
        (3, "done", "Three"),
        (4, "done", "Four"),
    ]
    assert job.pages[3]["member"] == {"index": 2, "name": "3.tif", "page": 2}
    assert job.sidecar["skipped_members"] == ["book/notes.txt"]
    cause = job.pages[1]["error"]["cause"]
    assert f"One\n\n> **[pagemill: page 2 failed ({cause})]** Its text is missing." in job.markdown


async def test_a_folder_without_images_is_no_document(tmp_path):
    (tmp_path / "notes.txt").write_text("Scanned in March.")
    with pytest.raises(NotADocument):
        await run_ocr(tmp_path)


async def test_figures_are_cropped_and_linked(tmp_path):
    path = scan_pdf(tmp_path / "a.pdf", [WORDS])
    job = await run_ocr(path, replying(PAGE), key="x/a (1) #2.pdf", figures=True, **UNLIMITED)
    link = job.pages[0]["blocks"][2]["image"]
    assert f"![Figure]({link})" in job.markdown
    assert not set(" ()#") & set(link)
    crop = PIL.Image.open(io.BytesIO(job.files["x/" + unquote(link)]))
    assert crop.width / crop.height == pytest.approx(612 / 264, rel=0.05)


async def test_recover_gives_back_what_was_done(tmp_path):
    book = tmp_path / "book"
    scan_image(book / "1.png", WORDS)
    (book / "2.png").write_bytes(b"not an image at all")
    job = await run_ocr(book, replying(PAGE), figures=True, **UNLIMITED)
    assert job.kind.recover(job.files, job.sidecar) == job.units[:1]
    assert job.kind.recover({}, {"pages": [{"status": "done"}, 7, None]}) == []
    assert job.kind.recover({}, {"status": "failed"}) == []


async def test_passwords_come_from_a_file(tmp_path):
    (tmp_path / "passwords").write_bytes("wrong\nsésame\n".encode())
    job = await run_ocr(locked_pdf(tmp_path), password_file=str(tmp_path / "passwords"))
    assert "harbour" in job.markdown


async def test_a_password_comes_from_the_environment(tmp_path):
    assert "harbour" in (await run_ocr(locked_pdf(tmp_path), pdf_password="sésame")).markdown
    with pytest.raises(InputError):
        await run_ocr(locked_pdf(tmp_path))


def locked_pdf(folder):
    with pymupdf.open(text_pdf(folder / "open.pdf", [WORDS])) as document:
        lock = {"encryption": pymupdf.PDF_ENCRYPT_AES_256, "user_pw": "sésame", "owner_pw": "o"}
        return save(document, folder / "locked.pdf", **lock)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"password_file": "no-such-file"}, "--password-file no-such-file"),
        ({"model_profile": "olmocr"}, "--model-profile does not apply"),
        ({"second_model": SERVER}, r"\[second_model\] does not apply"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, complaint):
    with pytest.raises(SettingsError, match=complaint):
        ocr_kind(**settings)


def test_a_recipe_holds_what_decides_the_output_and_nothing_else():
    def recipe(**settings):
        return ocr_kind(**{**SERVER, **UNLIMITED, **settings}).stages[0].recipe

    assert recipe() == recipe(server="http://127.0.0.1:2", concurrency=3, max_attempts=9)
    assert recipe() == recipe(server=[], engine="vllm", model=None, model_path="/weights")
    changes = [
        {},
        {"model": "me/Unlimited-OCR"},
        {"model_revision": "v2"},
        {"model_profile": "generic"},
        {"prompt": "Read."},
        {"temperature": 0.5},
        {"image_size": 900},
        {"image_mode": "base"},
        {"text_layer": "never"},
        {"profile": {"ngram_size": 0}},
    ]
    assert len({repr(recipe(**change)) for change in changes}) == len(changes)
