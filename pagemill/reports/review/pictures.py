"""Page images, rendered again from the source as they were when the boxes were measured."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from pagemill.core.errors import PagemillError
from pagemill.documents.pool import DocumentPool
from pagemill.documents.types import Tile, View
from pagemill.reading import ResultItem, Results
from pagemill.reports.source_pages import open_pool, source_of

_SIDE = 2000
"""Enough to read small print when the page is zoomed."""
_LONGEST_STRIP = 12_000


@dataclass(frozen=True)
class Picture:
    url: str
    width: int
    height: int


Pictures = dict[str, Picture | str]
"""By the page's name: its picture, or why it has none."""


async def render_pages(results: Results, pages: Sequence[ResultItem]) -> Pictures:
    """Render the pages, fetching each source file once."""
    by_file = defaultdict(list)
    for page in pages:
        by_file[source_of(page.source, page.details)[:2]].append(page)
    pictures: Pictures = {}
    pool = open_pool(results)
    try:
        for (key, sha256), group in by_file.items():
            try:
                with results.originals.fetch(key, sha256) as path:
                    for page in group:
                        pictures[page.name] = await _render(pool, path, page)
            except PagemillError as error:
                pictures |= {page.name: str(error) for page in group}
    finally:
        await pool.close()
    return pictures


async def _render(pool: DocumentPool, path: Path, page: ResultItem) -> Picture | str:
    index = source_of(page.source, page.details)[2]
    try:
        prepared = await pool.render(path, index, View(_SIDE))
        rotation = page.details.get("rotation")
        if rotation is not None and (turn := (rotation - prepared.geometry.rotation) % 360):
            prepared = await pool.render(path, index, View(_SIDE, turn=turn))
    except PagemillError as error:
        return str(error)
    return _as_picture(_joined(prepared.tiles))


def _joined(tiles: Sequence[Tile]) -> Image.Image:
    images = [Image.open(io.BytesIO(tile.image.data)).convert("RGB") for tile in tiles]
    left, top, right, bottom = tiles[0].box
    width, height = images[0].width / (right - left), images[0].height / (bottom - top)
    scale = min(1, _LONGEST_STRIP / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    page = Image.new("RGB", size, "white")
    for tile, image in zip(tiles, images, strict=True):
        x0, y0, x1, y1 = (round(edge * size[axis % 2]) for axis, edge in enumerate(tile.box))
        page.paste(image.resize((max(1, x1 - x0), max(1, y1 - y0))), (x0, y0))
    return page


def _as_picture(image: Image.Image) -> Picture:
    image.save(data := io.BytesIO(), "WEBP", quality=50, method=2)
    return Picture(
        f"data:image/webp;base64,{base64.b64encode(data.getvalue()).decode()}", *image.size
    )
