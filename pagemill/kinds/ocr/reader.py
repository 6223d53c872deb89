"""Reading a page's image with a model."""

import asyncio
import io
import re
import struct
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cache, partial

from pagemill.core.blocks import FURNITURE, Block
from pagemill.core.messages import Image, Launch, Model, Request
from pagemill.core.types import Json
from pagemill.documents.types import Prepared, Tile, View
from pagemill.kinds.base import Unit
from pagemill.kinds.ocr import approaches, checks
from pagemill.kinds.ocr.approaches import Approach
from pagemill.kinds.ocr.page import Page
from pagemill.kinds.ocr.parsers import Size
from pagemill.kinds.ocr.profile import Profile
from pagemill.kinds.ocr.profile_choice import announce_fallback, choose_profile, former_profiles
from pagemill.kinds.repetition import has_loop, is_looping
from pagemill.settings import ModelSettings

_LONGEST_JUDGED_INLINE = 8000
_MARGIN = 0.12
"""The share of a page's height, at its top and its foot, in which running heads lie."""
_DRAFT = "{draft}"
_CONTROL_TOKEN = re.compile(r"<image>|<[|｜][^<>\s]*[|｜]>")
"""An engine would take these in a page's text for parts of the prompt's template."""

Render = Callable[[View], Awaitable[Prepared]]


@dataclass(frozen=True)
class _Read:
    page: Page
    turn: int | None
    """As in `Parsed`, if all tiles agree."""
    says_blank: bool
    """As in `Parsed`, for every tile."""


class ModelReader:
    """Sends a page's tiles to a model by its profile, and checks and parses the replies."""

    def __init__(self, settings: ModelSettings) -> None:
        self._profile = profile = choose_profile(settings)
        self.settings = settings.model_copy(update={"model": profile.model})
        self.launch = Launch()
        if settings.engine:
            self.launch = profile.launch(settings.engine)
            profile.check_image_mode(settings.engine)
        self.wants_draft = _DRAFT in profile.prompt
        self.recipe = _recipe(profile, settings)
        self.former_recipes = [_recipe(former, settings) for former in former_profiles(settings)]
        announce_fallback(settings)

    def approach(self, unit: Unit, draft: str = "") -> Approach:
        if unit.last_cause == "too-long":
            draft = draft[: len(draft) // 2**unit.attempts]
        fixed_limit = self.settings.max_tokens is not None
        return approaches.approach(
            self._with_draft(draft), unit.attempts, unit.last_cause, fixed_limit=fixed_limit
        )

    def _with_draft(self, draft: str) -> Profile:
        if not self.wants_draft:
            return self._profile
        prompt = self._profile.prompt.replace(_DRAFT, _CONTROL_TOKEN.sub("", draft))
        return replace(self._profile, prompt=prompt)

    def canary(self, engine: str) -> Request:
        request = self._with_draft("").request(_tiny_image(), engine)
        return replace(request, sampling=replace(request.sampling, max_tokens=4))

    async def read(
        self, prepared: Prepared, approach: Approach, model: Model, render: Render
    ) -> Page:
        """Read a page, turning it if the model asks. Raises `ReplyError` for a bad reply."""
        self._profile.check_image_mode(await model.engine())
        layer, turn = prepared.layer_text or "", approach.view.turn
        # A model keeps the lines of a list, and joins those of a paragraph.
        may_repeat = has_loop(layer) or has_loop(" ".join(layer.split()))
        ask = partial(_ask, approach.profile, model, may_repeat=may_repeat)
        read = await ask(prepared)
        tried = {turn: read}
        while read.turn and (turn := (turn + read.turn) % 360) not in tried:
            read = tried[turn] = await ask(await render(replace(approach.view, turn=turn)))

        page, warnings = read.page, []
        if read.turn is not None:
            page = max((other.page for other in tried.values()), key=_length)
            warnings.append("The model found the page upright in no position.")
        if approach.view.turn:
            warnings.append("The model found nothing on the page until it was turned.")
        if read.says_blank and not prepared.has_print and not layer.strip():
            return replace(page, warnings=["The model says that the page is blank."])
        checks.check_not_empty(page.blocks)
        if not _length(page):
            warnings.append("The model saw only pictures on the page, and no text.")
        return replace(page, warnings=[*page.warnings, *warnings])


def _recipe(profile: Profile, settings: ModelSettings) -> Json:
    return {"model": profile.model, "model_revision": settings.model_revision, **profile.recipe()}


async def _ask(profile: Profile, model: Model, prepared: Prepared, *, may_repeat: bool) -> _Read:
    """Send one request for each tile, and make the boxes fractions of the page."""
    engine, tiles = await model.engine(), prepared.tiles
    blocks: list[Block] = []
    turns, empty_tiles, blank_tiles = set(), 0, 0
    for tile in tiles:
        request = profile.request(tile.image, engine)
        reply = await model.ask(replace(request, loops=None if may_repeat else is_looping))
        accept = partial(
            checks.accept, reply, profile.format, may_repeat=may_repeat, image=_size(tile.image)
        )
        is_long = len(reply.text) > _LONGEST_JUDGED_INLINE
        parsed = await asyncio.to_thread(accept) if is_long else accept()
        blocks += [_on_page(block, tile) for block in parsed.blocks]
        turns.add(parsed.turn)
        empty_tiles += not parsed.blocks
        blank_tiles += parsed.says_blank
    if len(tiles) > 1:
        blocks = [_unless_mid_page(block) for block in blocks]
    # A tile may hold only a stain, so this is no failure.
    warning = f"The model found nothing in {empty_tiles} of the page's {len(tiles)} tiles."
    page = Page(blocks, prepared.geometry, warnings=[warning] if empty_tiles else [])
    return _Read(page, turns.pop() if len(turns) == 1 else None, blank_tiles == len(tiles))


def _on_page(block: Block, tile: Tile) -> Block:
    left, top, right, bottom = tile.box
    width, height = right - left, bottom - top
    x0, y0, x1, y1 = block.box
    box = left + x0 * width, top + y0 * height, left + x1 * width, top + y1 * height
    return replace(block, box=box)


def _unless_mid_page(block: Block) -> Block:
    """Relabel as text a running head that is at a tile's edge but not at the page's."""
    _, top, _, bottom = block.box
    if block.label in FURNITURE and bottom > _MARGIN and top < 1 - _MARGIN:
        return replace(block, label="text")
    return block


def _length(page: Page) -> int:
    """Count a page's characters, without the model's descriptions of pictures."""
    return sum(len(block.text) for block in page.blocks if block.markdown != "")


def _size(image: Image) -> Size:
    """A PNG's width and height, from its header."""
    width, height = struct.unpack("!II", image.data[16:24])
    return width, height


@cache
def _tiny_image() -> Image:
    import PIL.Image

    buffer = io.BytesIO()
    PIL.Image.new("RGB", (64, 64), "white").save(buffer, "PNG")
    return Image(buffer.getvalue())
