"""The `generate` kind: prompts and conversations in, replies out."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import BinaryIO

from pagemill.core.environment import Environment
from pagemill.core.errors import NotADocument
from pagemill.core.types import BadLine, Json
from pagemill.core.unicode import fingerprint
from pagemill.kinds.base import Finished, Source, Unit, UnitPlan
from pagemill.kinds.generate import TRAITS
from pagemill.kinds.generate.ocr_records import record_of
from pagemill.kinds.generate.questions import Question, QuestionReader
from pagemill.kinds.generate.stage import GenerateStage, Sample
from pagemill.kinds.record_kind import RecordKind, failure
from pagemill.settings import JobSettings
from pagemill.source.records import encoding
from pagemill.source.records.occurrences import Occurrences
from pagemill.source.records.record import Numbered, Record
from pagemill.source.records.segments import SegmentEntry

_ASKED_BEFORE = "+"
"""Ends a record's note, after its occurrence, if an earlier record asks the same question."""


class GenerateKind(RecordKind):
    result_field = TRAITS.result_field
    keeps_files_apart = True

    def __init__(self, settings: JobSettings, environment: Environment) -> None:
        super().__init__(settings, unused=("prompt", "language"))
        self._scratch = environment.home / "scratch"
        self._questions = QuestionReader(settings)
        self._stage = GenerateStage(settings, self._sample)
        self._stage.recipe |= self._reading_recipe
        self.stages = [self._stage]

    async def plan(self, source: Source) -> Sequence[UnitPlan]:
        if not source.is_part:
            raise NotADocument("not-records", "it is not a JSONL, JSON, Parquet, CSV or TSV file")
        return await super().plan(source)

    def _read(
        self, key: str, stream: BinaryIO, note: encoding.Note
    ) -> Iterator[Numbered | BadLine]:
        if self.is_record_file(key):
            return super()._read(key, stream, note)
        # The source is an `ocr` job's DEST, and this is one of its results.
        settings = self._settings
        wanted = "{metadata" in (settings.template or "").lower()
        return iter([(1, record_of(key, stream, settings.first_pages, with_metadata=wanted))])

    def _has_input(self, record: Json) -> bool:
        return self._questions.fits(record)

    def _input(self, record: Json) -> Question:
        return self._questions.read(record)

    @contextmanager
    def _notes(self) -> Iterator[Callable[[Record], str]]:
        with closing(Occurrences(self._scratch)) as seen:
            yield partial(self._note, seen)

    def _note(self, seen: Occurrences, record: Record) -> str:
        occurrence = str(seen.count(record.line))
        if self._settings.seed is None or self._problem(record.fields):
            return occurrence
        asked_before = seen.count(repr(self._input(record.fields)))
        return occurrence + _ASKED_BEFORE if asked_before else occurrence

    def _plan_record(
        self, file: str, number: int, entry: SegmentEntry, spec: Json
    ) -> list[UnitPlan]:
        identity = fingerprint(file, entry.record.line, entry.note.removesuffix(_ASKED_BEFORE))
        return [UnitPlan("chunk", self._stage.name, number, 1, identity, spec)]

    def _result(self, record: Json, units: Sequence[Finished]) -> tuple[str, Json]:
        [unit] = units
        if unit.error or not unit.result:
            return "", failure(unit)
        status = {"status": "done", "recipe": unit.recipe, **unit.result}
        if self._settings.json_schema is not None:
            # An outdated reply may be from before the job had a schema.
            with suppress(ValueError, RecursionError):
                status["parsed"] = json.loads(status["output"])
        return status.pop("output"), status

    def _recover_record(self, number: int, text: str, status: Json, spec: Json) -> list[Finished]:
        if status["status"] != "done":
            return []
        added = ("id", "status", "recipe", "parsed")
        result = {name: status[name] for name in status if name not in added}
        done = self._stage.conclude({"output": text, **result})
        return [Finished("chunk", number, 1, spec, done.method, status["recipe"], done.result)]

    async def _sample(self, unit: Unit, source: Source) -> Sample:
        entry = await self._entry(unit, source)
        # Under one seed a repeated question would get the same reply, which is no new sample.
        repeated = entry.note.endswith(_ASKED_BEFORE)
        offset = int(fingerprint(entry.record.line, entry.note)[:7], 16) if repeated else 0
        return Sample(self._input(entry.record.fields), offset)
