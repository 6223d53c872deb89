"""The stages that a page may pass through."""

import asyncio
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pagemill.core.blocks import WHOLE_PAGE, Block
from pagemill.core.errors import Fault, ReplyError
from pagemill.core.messages import Model, Request
from pagemill.core.types import Json
from pagemill.documents.pool import DocumentPool
from pagemill.documents.types import Prepared, Reading, Reason, Reroute, TextLayerMode
from pagemill.kinds import known_pages
from pagemill.kinds.base import Candidate, Done, Handoff, Source, Stage, Unit
from pagemill.kinds.empty_replies import EMPTY_REPLY
from pagemill.kinds.ocr.approaches import Approach
from pagemill.kinds.ocr.check_stage import CheckStage, NextStage
from pagemill.kinds.ocr.checks import check_against_layer, check_not_empty
from pagemill.kinds.ocr.language import language_of
from pagemill.kinds.ocr.page import Page
from pagemill.kinds.ocr.planning import FIRST_STAGE, check_member, locate
from pagemill.kinds.ocr.reader import ModelReader
from pagemill.kinds.recipes import Recipe
from pagemill.settings.job import Verify

READERS_VERSION = 2
"""Raise it when routing, the text-layer reader or the built-in reader changes results.

That outdates the pages that the CPU read, and none that a model read.
"""
_MODEL_PAGES_VERSION = 1
"""Raising it has every model read its pages again. What a model is asked is in its profile."""

_EXHAUSTING = {"render-timeout", "open-timeout", "too-much-memory"}
"""Causes that get no fallback, because it would only run into the same limit again."""
_AGAINST_LAYER = {"skipped-text", "invented-text"}
_ATTEMPTS_PER_REPLY = 2
"""A doubtful reply is asked for again as if after this many failures. One would change little."""
_TYPESETTING = threading.Lock()


class _PageStage(Stage):
    unit_kind = "page"

    def __init__(self, pool: DocumentPool, text_layer: TextLayerMode) -> None:
        self._pool = pool
        self._text_layer = text_layer
        self.cpu_slots = pool.slots
        self.recipe = {"task": self.name, "version": READERS_VERSION, "text_layer": text_layer}

    async def fallback(self, unit: Unit, source: Source) -> Json | None:
        if unit.last_cause not in _EXHAUSTING:
            with suppress(Fault):
                page = await self._salvage(*await locate(source, unit.number, unit.spec))
                return _result(page, None) if page else None
        return None

    async def _salvage(self, path: Path, index: int) -> Page | None:
        if self._text_layer == "never" or not (text := await self._pool.plain_text(path, index)):
            return None
        with suppress(Fault):
            reading = await self._pool.read_layer(path, index, has_model=False, force=True)
            if isinstance(reading, Reading):
                return replace(_page(reading), fallback="text-layer")
        return Page([Block("text", WHOLE_PAGE, text)], fallback="text-layer")

    async def _read_image(self, path: Path, index: int, source: Source) -> Page:
        keep_layer, language = self._text_layer != "never", source.language
        return _page(
            await self._pool.read_builtin(path, index, keep_layer=keep_layer, language=language)
        )

    async def _read_layer(self, path: Path, index: int, *, has_model: bool) -> Reading | Reroute:
        force = self._text_layer == "always"
        return await self._pool.read_layer(path, index, has_model=has_model, force=force)


class BuiltinStage(_PageStage):
    """The only stage of a job with no model. It reads text layers, and scans on the CPU."""

    name = FIRST_STAGE

    def __init__(self, pool: DocumentPool, text_layer: TextLayerMode, packs: list[str]) -> None:
        super().__init__(pool, text_layer)
        if packs:
            self.recipe |= {"tesseract_languages": packs}

    async def attempt(self, unit: Unit, source: Source, model: Model) -> Done:
        path, index = await locate(source, unit.number, unit.spec)
        await check_member(self._pool, unit, path)
        prepared = await self._pool.prepare(path, index, text_layer=self._text_layer, view=None)
        if prepared.route == "blank":
            return _blank(prepared)
        reason = prepared.reason
        if prepared.route == "text-layer":
            reading = await self._read_layer(path, index, has_model=False)
            if isinstance(reading, Reading):
                return _done("text-layer", _page(reading), reason)
            reason = reading.reason
            if reading.reading:
                return _done("builtin", _page(reading.reading), reason)
        return _done("builtin", await self._read_image(path, index, source), reason)

    async def try_known_good(self, unit: Unit, model: Model) -> None:
        async with _known_page(unit.number) as path:
            await self._pool.read_builtin(path, 0)


class TextStage(_PageStage):
    """Reads text layers and drafts. It is a stage of its own, so it never holds up the engine."""

    name = "text"

    async def attempt(self, unit: Unit, source: Source, model: Model) -> Done | Handoff:
        path, index = await locate(source, unit.number, unit.spec)
        spec = dict(unit.spec)
        if stage := spec.pop("draft_for", None):
            return Handoff(stage, {**spec, "draft": await self._draft(path, index, source)})
        reading = await self._read_layer(path, index, has_model=True)
        if isinstance(reading, Reroute):
            return Handoff(FIRST_STAGE, {**unit.spec, "reason": reading.reason, "rerouted": True})
        return _done("text-layer", _page(reading), unit.spec.get("reason"))

    async def try_known_good(self, unit: Unit, model: Model) -> None:
        async with _known_page(unit.number) as path:
            await self._read_layer(path, 0, has_model=True)

    async def _draft(self, path: Path, index: int, source: Source) -> str:
        with suppress(Fault):
            return _plain(await self._read_image(path, index, source))
        return ""


class _ModelStage(_PageStage):
    def __init__(
        self,
        pool: DocumentPool,
        text_layer: TextLayerMode,
        reader: ModelReader,
        verify: Verify,
        next_stage: NextStage,
    ) -> None:
        super().__init__(pool, text_layer)
        self._reader, self._verifies, self._next_stage = reader, verify != "off", next_stage
        self.model = reader.settings
        self.launch = reader.launch
        self.recipe |= {"version": _MODEL_PAGES_VERSION}
        self.former_recipes = [self.recipe | former for former in reader.former_recipes]
        self.recipe |= reader.recipe
        self.recipe_hash = Recipe.of([self]).hash

    async def attempt(self, unit: Unit, source: Source, model: Model) -> Done | Handoff:
        if unit.candidates:
            if (stage := self._next_stage(unit.candidates)) != self.name:
                return Handoff(stage, unit.spec, unit.candidates)
        elif unit.spec.get("wrongly_empty") == self.name and unit.last_cause is None:
            check_not_empty(())  # The check found writing, so the last reply spends its attempt.
        path, index = await locate(source, unit.number, unit.spec)
        await check_member(self._pool, unit, path)
        view = self._approach(unit).view
        prepared = await self._pool.prepare(path, index, text_layer=self._text_layer, view=view)
        if elsewhere := self._route(unit, prepared):
            return elsewhere
        if self._reader.wants_draft and not unit.candidates and "draft" not in unit.spec:
            return Handoff(TextStage.name, {**unit.spec, "draft_for": self.name})
        reason = self._reason(unit, prepared)
        try:
            page = await self._ask(unit, path, index, model, prepared)
        except ReplyError as error:
            if error.cause != EMPTY_REPLY or not self._may_have_no_writing(unit, prepared):
                raise
            candidate = self._candidate(Page(geometry=prepared.geometry), reason).dumps()
            empty = {"stage": self.name, "candidate": candidate}
            return Handoff(CheckStage.name, {**unit.spec, "empty_reply": empty})
        page = replace(page, doubts=(*page.doubts, *prepared.doubts))
        if not (self._verifies or unit.candidates):
            return _done("model", page, reason)
        return Handoff(
            CheckStage.name, unit.spec, [*unit.candidates, self._candidate(page, reason)]
        )

    def _route(self, unit: Unit, prepared: Prepared) -> Done | Handoff | None:
        """What becomes of a page that this model need not see."""
        return None

    def _reason(self, unit: Unit, prepared: Prepared) -> str | None:
        reason: str | None = unit.spec.get("reason", prepared.reason)
        return reason

    def _may_have_no_writing(self, unit: Unit, prepared: Prepared) -> bool:
        has_writing = prepared.has_print or prepared.layer_text or "wrongly_empty" in unit.spec
        return self._verifies and not (has_writing or unit.candidates)

    def _candidate(self, page: Page, reason: str | None) -> Candidate:
        return Candidate("model", _result(page, reason), self.recipe_hash, "unchecked")

    def _approach(self, unit: Unit) -> Approach:
        if not unit.candidates:
            return self._reader.approach(unit, unit.spec.get("draft", ""))
        own = sum(candidate.recipe == self.recipe_hash for candidate in unit.candidates)
        attempts = unit.attempts + own * _ATTEMPTS_PER_REPLY if own else 0
        draft = _plain(Page.from_json(unit.candidates[0].result))
        return self._reader.approach(replace(unit, attempts=attempts), draft)

    def canary(self, engine: str) -> Request:
        return self._reader.canary(engine)

    async def try_known_good(self, unit: Unit, model: Model) -> None:
        async with _known_page(unit.number) as path:
            # Compare the reply with the known text only if the job's pages fail that check.
            text = known_pages.known_text(unit.number) if unit.last_cause in _AGAINST_LAYER else ""
            prepared = await self._pool.render(path, 0, self._approach(unit).view)
            await self._ask(unit, path, 0, model, replace(prepared, layer_text=text))

    async def _salvage(self, path: Path, index: int) -> Page | None:
        if page := await super()._salvage(path, index):
            return page
        return replace(_page(await self._pool.read_builtin(path, index)), fallback="builtin")

    async def _ask(
        self, unit: Unit, path: Path, index: int, model: Model, prepared: Prepared
    ) -> Page:
        """Show the model the page, whatever its route."""
        approach = self._approach(unit)
        render = partial(self._pool.render, path, index)
        if not prepared.tiles:
            prepared = replace(await render(approach.view), layer_text=prepared.layer_text)
        page = await self._reader.read(prepared, approach, model, render)
        if prepared.layer_text:
            is_whole = unit.spec.get("reason") != Reason.TEXT_IN_PICTURES
            check_against_layer(page.blocks, prepared.layer_text, layer_is_whole=is_whole)
        return page


class ReadStage(_ModelStage):
    """Routes each page, and shows the model those that need it."""

    name = FIRST_STAGE

    def _route(self, unit: Unit, prepared: Prepared) -> Done | Handoff | None:
        if prepared.route == "blank":
            return _blank(prepared)
        if prepared.route == "text-layer" and not unit.spec.get("rerouted"):
            return Handoff(TextStage.name, {**unit.spec, "reason": prepared.reason})
        return None

    def next_stage(self, candidates: Sequence[Candidate]) -> str:
        """The stage for a page that has these replies, and has not ended."""
        if any(candidate.standing == "unchecked" for candidate in candidates):
            return CheckStage.name
        has_replied = any(c.is_new or c.recipe == self.recipe_hash for c in candidates)
        return self.on_failure if self.on_failure and has_replied else self.name


class SecondModelStage(_ModelStage):
    """Reads each page that the first model failed or gave a doubtful reply for."""

    name = "second_model"

    def _reason(self, unit: Unit, prepared: Prepared) -> str:
        return Reason.REPLY_DOUBTED if unit.candidates else Reason.FIRST_MODEL_FAILED


@asynccontextmanager
async def _known_page(number: int) -> AsyncIterator[Path]:
    """A temporary PDF of one full page."""

    def write(path: Path) -> None:
        with _TYPESETTING:
            known_pages.write_pdf(path, [number])

    with TemporaryDirectory(prefix="pagemill-", ignore_cleanup_errors=True) as folder:
        await asyncio.to_thread(write, path := Path(folder, "known.pdf"))
        yield path


def _page(reading: Reading) -> Page:
    return Page(
        reading.blocks,
        reading.geometry,
        warnings=reading.warnings,
        doubts=reading.doubts,
        confidence=reading.confidence,
    )


def _plain(page: Page) -> str:
    return "\n\n".join(block.text for block in page.blocks if block.text)


def _blank(prepared: Prepared) -> Done:
    return _done("blank", Page(geometry=prepared.geometry, doubts=prepared.doubts), prepared.reason)


def _done(method: str, page: Page, reason: str | None) -> Done:
    return Done(method, _result(page, reason))


def _result(page: Page, reason: str | None) -> Json:
    return replace(page, reason=reason, language=language_of(page.blocks)).to_json()
