"""The `correct` kind: noisy OCR text in, repaired text out."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pagemill.core.environment import Environment
from pagemill.core.threads import compute
from pagemill.core.types import Json
from pagemill.kinds.base import Assembly, Finished, Source, Unit, UnitPlan
from pagemill.kinds.correct import TRAITS, chunks, outcome
from pagemill.kinds.correct.stage import CorrectStage, Passage
from pagemill.kinds.record_kind import RecordKind
from pagemill.settings import JobSettings
from pagemill.source.records import fields, formats
from pagemill.source.records.decoded_files import DecodedFiles
from pagemill.source.records.segments import SegmentEntry


class _TextFile(NamedTuple):
    text: str
    encoding: str | None
    """None for XML, which declares its own."""


class CorrectKind(RecordKind):
    result_field = TRAITS.result_field

    def __init__(self, settings: JobSettings, environment: Environment) -> None:
        super().__init__(settings, unused=("system_prompt", "template", "stop", "json_schema"))
        if settings.greedy:
            settings = settings.model_copy(update={"temperature": 0.0})
        self._field = self._reading_recipe["text_field"] = settings.text_field or "text"
        self._stage = CorrectStage(settings, self._passage)
        self._stage.recipe |= self._reading_recipe
        self._texts = DecodedFiles[_TextFile](lambda file: len(file.text))
        self.stages = [self._stage]

    async def plan(self, source: Source) -> Sequence[UnitPlan]:
        if source.is_part:
            return await super().plan(source)
        formats.check_text_file(source.key)
        text = await self._text(source)
        return await compute(len(text), self._plan_text, text, 1, {})

    async def assemble(self, source: Source, units: Sequence[Finished]) -> Assembly:
        if source.is_part:
            return await super().assemble(source, units)
        file = await self._file(source)
        text, status = await compute(len(file.text), outcome.join, file.text, units)
        del status["status"]
        if file.encoding:
            status["encoding"] = file.encoding
        return Assembly({source.key: text.encode(errors="replace")}, status)

    def recover(self, published: Mapping[str, bytes], sidecar: Json) -> Sequence[Finished]:
        if not isinstance(sidecar.get("chunks"), list):
            return super().recover(published, sidecar)
        with suppress(ValueError, LookupError, TypeError):
            [data] = published.values()
            return outcome.take_apart(1, data.decode(), sidecar, {})
        return []

    def _has_input(self, record: Json) -> bool:
        return fields.has(record, self._field)

    def _input(self, record: Json) -> str:
        text = fields.find(record, self._field)
        if text is fields.ABSENT:
            remedy = "name the one that holds the text with --text-field"
            raise fields.missing(record, f"field {self._field!r}", remedy)
        if not isinstance(text, str):
            raise fields.wrong_type(self._field, text, "text")
        return text

    def _plan_record(
        self, file: str, number: int, entry: SegmentEntry, spec: Json
    ) -> list[UnitPlan]:
        return self._plan_text(self._input(entry.record.fields), number, spec)

    def _result(self, record: Json, units: Sequence[Finished]) -> tuple[str, Json]:
        return outcome.join(self._input(record), units)

    def _recover_record(self, number: int, text: str, status: Json, spec: Json) -> list[Finished]:
        return outcome.take_apart(number, text, status, spec)

    def _plan_text(self, text: str, number: int, spec: Json) -> list[UnitPlan]:
        plans: list[UnitPlan] = []
        for start, end in chunks.split(text, self._settings.chunk_words):
            passage = self._stage.passage(text, start, end)
            if not passage.text.isspace():
                place = {**spec, "start": start, "end": end}
                plans.append(self._stage.plan(passage, number, len(plans) + 1, place))
        return plans

    async def _text(self, source: Source) -> str:
        return (await self._file(source)).text

    async def _file(self, source: Source) -> _TextFile:
        def read(path: Path) -> _TextFile:
            noted: list[str] = []
            text = formats.read_text(source.key, path, self._settings.encoding, noted.append)
            return _TextFile(text, noted[-1] if noted else None)

        return await self._texts.get(await source.fetch(), read, PurePosixPath(source.key).suffix)

    async def _passage(self, unit: Unit, source: Source) -> Passage:
        if source.is_part:
            text = self._input((await self._entry(unit, source)).record.fields)
        else:
            text = await self._text(source)
        return self._stage.passage(text, unit.spec["start"], unit.spec["end"])
