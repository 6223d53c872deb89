"""The default profile gives a page as many tiles as Baidu's script does."""

import io

import PIL.Image
import pymupdf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pagemill.core.blocks import WHOLE_PAGE
from pagemill.documents.imaging.page_image import PageImage
from pagemill.kinds.ocr import profiles
from pagemill.kinds.ocr.approaches import approach
from pagemill.kinds.ocr.profile_choice import choose_profile
from pagemill.settings import ModelSettings
from tests.support.documents import save
from tests.support.pages import SENTENCE, prepare

DEFAULT = profiles.named(profiles.DEFAULT)
PAPER = {
    "A3": (297, 420),
    "A4": (210, 297),
    "A5": (148, 210),
    "A6": (105, 148),
    "B4": (250, 353),
    "B5": (176, 250),
    "JIS B5": (182, 257),
    "broadsheet": (305, 578),
    "Letter": (215.9, 279.4),
    "Legal": (215.9, 355.6),
    "Tabloid": (279.4, 431.8),
}
GRIDS = [(c, r) for c in range(1, 33) for r in range(1, 33) if 2 <= c * r <= 32]


def tiles(width, height):
    """The model's rule, written apart from pagemill's: the nearest shape, then the area."""
    gap = min(abs(width / height - c / r) for c, r in GRIDS)
    counts = sorted(c * r for c, r in GRIDS if abs(width / height - c / r) == gap)
    return max([counts[0], *(n for n in counts if width * height > n * 640 * 640 / 2)])


def by_script(width, height):
    """The size at which Baidu's script draws a page of so many points."""
    drawn = (pymupdf.Rect(0, 0, width, height) * pymupdf.Matrix(300 / 72, 300 / 72)).irect
    return drawn.width, drawn.height


class Sheet:
    """A page that has a size and nothing else."""

    def __init__(self, width, height, unit):
        self.width, self.height, self.unit = width, height, unit
        self.finest_scale = 1.0 if unit == "px" else float("inf")


def planned(width, height, unit="pt", view=None, rotation=0):
    scale = PageImage(Sheet(width, height, unit))._scale(
        view or DEFAULT.view(), WHOLE_PAGE, rotation
    )
    return round(width * scale), round(height * scale)


def sent(path, view):
    (tile,) = prepare(path, mode="never", view=view).tiles
    return PIL.Image.open(io.BytesIO(tile.image.data)).size


@pytest.fixture
def a4(tmp_path):
    document = pymupdf.open()
    document.new_page(width=595, height=842).insert_textbox((50, 50, 545, 790), SENTENCE * 20)
    return save(document, tmp_path / "a4.pdf")


def test_the_rule_gives_the_grids_that_vllm_gives():
    sizes = [(2480, 3508), (1810, 2560), (2550, 3300), (2550, 4200), (3508, 2480)]
    assert [tiles(*size) for size in sizes] == [24, 6, 12, 15, 12]


@pytest.mark.parametrize("name", PAPER)
def test_every_paper_size_as_a_pdf_and_as_a_scan(name):
    for millimetres in (PAPER[name], PAPER[name][::-1]):
        exact = [side / 25.4 * 72 for side in millimetres]
        for points in (exact, [round(side) for side in exact]):
            assert tiles(*planned(*points)) >= tiles(*by_script(*points))
        for dpi in (72, 150, 200, 240, 300, 400, 600):
            pixels = [round(side / 25.4 * dpi) for side in millimetres]
            assert tiles(*planned(*pixels, "px")) >= tiles(*pixels)


@settings(max_examples=300, derandomize=True)
@given(st.integers(700, 9000), st.integers(700, 9000), st.sampled_from(["px", "pt"]), st.booleans())
def test_any_size_has_its_tiles_at_a_bounded_cost(width, height, unit, is_turned):
    per_pixel = 72 / 300 if unit == "pt" else 1
    size = planned(width * per_pixel, height * per_pixel, unit, rotation=90 * is_turned)
    order = -1 if is_turned else 1
    assert tiles(*size[::order]) >= tiles(*(width, height)[::order])
    assert size[0] * size[1] < 7_500_000


def test_only_pages_that_gain_tiles_are_drawn_larger():
    assert planned(612, 792) == planned(612, 792, view=DEFAULT.predecessor.view())
    assert tiles(*planned(420, 595)) == tiles(*planned(1654, 2339, "px")) == 6
    assert max(planned(595, 842)) < 2800


def test_a4_is_sent_with_24_tiles_as_a_pdf_and_as_a_scan(a4, tmp_path):
    with pymupdf.open(a4) as document:
        document[0].get_pixmap(dpi=300, colorspace="gray").save(tmp_path / "a4.png")
    assert tiles(*sent(a4, DEFAULT.view())) == 24
    assert tiles(*sent(tmp_path / "a4.png", DEFAULT.view())) == 24


@pytest.mark.parametrize("own", [{"image_size": 1600}, {"profile": {"image_size": 1600}}])
def test_a_smaller_size_stays_the_users_choice(a4, own):
    assert sent(a4, choose_profile(ModelSettings(engine="vllm", **own)).view()) == (1131, 1600)


@pytest.mark.parametrize("cause", ["loop", "cut-off", "unparseable", "skipped-text", "refused"])
def test_a_retry_keeps_the_tiles(cause):
    for attempts in range(1, 6):
        retry = approach(DEFAULT, attempts, cause, fixed_limit=False)
        assert (retry.profile.image_mode, retry.view) == ("gundam", DEFAULT.view())


def test_the_longest_reply_fits_beside_the_largest_grid():
    prompt = max(273 + 10 * rows * (10 * columns + 1) for columns, rows in GRIDS) + 20
    context = DEFAULT.launch("sglang").context_length
    assert context - 100 < prompt + DEFAULT.sampling.max_tokens < context
