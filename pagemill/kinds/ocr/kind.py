"""PDFs and images to Markdown."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from pagemill.core.blocks import WHOLE_PAGE
from pagemill.core.environment import Environment
from pagemill.core.errors import SettingsError
from pagemill.core.types import Json
from pagemill.destination.amendments import Amendment
from pagemill.destination.sidecar_format import PageEntry
from pagemill.documents.pool import DocumentPool
from pagemill.kinds.base import Assembly, Candidate, Finished, Kind, Source, Stage, UnitPlan
from pagemill.kinds.correct.stage import CorrectStage
from pagemill.kinds.ocr import TRAITS, assembly, chaining, figures, planning
from pagemill.kinds.ocr.check_stage import CheckStage
from pagemill.kinds.ocr.edits import edited
from pagemill.kinds.ocr.figures import PageFigures
from pagemill.kinds.ocr.passwords import pdf_passwords
from pagemill.kinds.ocr.reader import ModelReader
from pagemill.kinds.ocr.stages import BuiltinStage, ReadStage, SecondModelStage, TextStage
from pagemill.settings import JobSettings
from pagemill.settings.fields import flag
from pagemill.settings.model import CorrectionSettings, PromptSettings, VisionSettings

_MARKDOWN = TRAITS.text_suffix


class OcrKind(Kind):
    def __init__(self, settings: JobSettings, environment: Environment) -> None:
        _refuse_loose_correction(settings)
        self._settings = settings
        self._pool = DocumentPool(
            passwords=pdf_passwords(environment.pdf_password, settings.password_file),
            open_timeout=settings.open_timeout,
            render_timeout=settings.render_timeout,
            patience=settings.patience,
            feeds_engine=settings.uses_model or settings.correction is not None,
            tesseract_languages=settings.tesseract_languages,
        )
        self._correction = CorrectStage(settings.correction) if settings.correction else None
        self.stages = self._page_stages() + ([self._correction] if self._correction else [])
        self.suffixes = (_MARKDOWN, figures.SUFFIX) if settings.figures else (_MARKDOWN,)

    def _page_stages(self) -> list[Stage]:
        settings, pool, mode = self._settings, self._pool, self._settings.text_layer
        if not settings.uses_model:
            _refuse_model_settings(settings)
            return [BuiltinStage(pool, mode, settings.tesseract_languages)]

        def next_stage(candidates: Sequence[Candidate]) -> str:
            return read.next_stage(candidates)

        verify = settings.verify
        read = ReadStage(pool, mode, ModelReader(settings), verify, next_stage)
        stages: list[Stage] = [read, TextStage(pool, mode), CheckStage(pool, verify, next_stage)]
        if settings.second_model:
            reader = ModelReader(settings.second_model)
            stages.append(SecondModelStage(pool, mode, reader, verify, next_stage))
            read.on_failure = SecondModelStage.name
        return stages

    async def plan(self, source: Source) -> Sequence[UnitPlan]:
        if self._settings.text_layer != "never" or not self._settings.uses_model:
            self._pool.expect_reading()
        return await planning.plan_pages(self._pool, source)

    async def check_whole(
        self, source: Source, changed: Sequence[UnitPlan], done: Sequence[Finished]
    ) -> None:
        await planning.check_whole(self._pool, source, changed, done)

    def follow_up(self, units: Sequence[Finished]) -> Sequence[UnitPlan]:
        if not (self._correction and self._settings.correction):
            return ()
        words = self._settings.correction.chunk_words
        ended = {(unit.number, unit.index): unit.spec for unit in units}
        return [
            plan
            for unit in units
            if unit.kind == "page" and not unit.error
            for plan in chaining.plan_chunks(self._correction, unit, words)
            if ended.get((plan.number, plan.index)) != plan.spec
        ]

    async def assemble(self, source: Source, units: Sequence[Finished]) -> Assembly:
        pages = [unit for unit in units if unit.kind == "page"]
        crops = [
            await figures.crop_figures(self._pool, source, page)
            if self._settings.figures
            else PageFigures()
            for page in pages
        ]
        entries = await asyncio.to_thread(self._entries, pages, crops, units)
        files = {path: data for crop in crops for path, data in crop.files.items()}
        files[source.key + _MARKDOWN] = assembly.document_markdown(entries).encode()
        fields: Json = {"pages": entries}
        if skipped := planning.skipped_members(source, pages):
            fields["skipped_members"] = skipped
        return Assembly(files, fields)

    def _entries(
        self, pages: Sequence[Finished], crops: Sequence[PageFigures], units: Sequence[Finished]
    ) -> list[PageEntry]:
        chunks = defaultdict(list)
        for unit in units:
            if unit.kind == "chunk":
                chunks[unit.number].append(unit)
        method = "model" if self._settings.uses_model else "builtin"
        is_corrected = bool(self._correction or chunks)
        return [
            assembly.page_entry(
                page,
                chunks[page.number] if is_corrected else None,
                crop,
                method,
                self._settings.keep_running_heads,
            )
            for page, crop in zip(pages, crops, strict=True)
        ]

    def recover(self, published: Mapping[str, bytes], sidecar: Json) -> Sequence[Finished]:
        return list(assembly.recover_pages(sidecar))

    def with_edits(
        self, key: str, pages: Sequence[PageEntry], edits: Mapping[int, Amendment]
    ) -> Assembly:
        entries = [edited(page, edits.get(page["number"])) for page in pages]
        markdown = assembly.document_markdown(entries).encode()
        return Assembly({key + _MARKDOWN: markdown}, {"pages": entries})

    async def look_of(self, source: Source, number: int, spec: Json) -> str:
        image = await self._pool.crop(*await planning.locate(source, number, spec), 0, WHOLE_PAGE)
        return hashlib.sha256(image.data).hexdigest()

    async def close(self) -> None:
        await self._pool.close()


def _refuse_loose_correction(settings: JobSettings) -> None:
    for name, field in CorrectionSettings.model_fields.items():
        if getattr(settings, name) != field.default:
            raise SettingsError(f"in an ocr job, {name} belongs in the table [correction]")


def _refuse_model_settings(settings: JobSettings) -> None:
    for name in (*VisionSettings.model_fields, *PromptSettings.model_fields, "second_model"):
        if getattr(settings, name) is not None:
            tables = ("profile", "second_model")
            given = f"[{name}]" if name in tables else flag(name)
            raise SettingsError(
                f"{given} does not apply to the built-in reader; add --engine or --server"
            )
