"""What `correct` and `generate` share: record files in, parts out."""

import asyncio
import hashlib
import heapq
import json
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from itertools import chain
from typing import Any, BinaryIO

from pagemill.core.errors import Fault, InputError, SettingsError
from pagemill.core.types import BadLine, Json, Segment
from pagemill.core.unicode import fingerprint, printable
from pagemill.kinds.base import Assembly, Finished, Kind, Source, Unit, UnitPlan
from pagemill.kinds.traits import STATUS_FIELD
from pagemill.settings import JobSettings
from pagemill.settings.fields import flag
from pagemill.source.records import encoding, fields, formats, segments
from pagemill.source.records.decoded_files import DecodedFiles
from pagemill.source.records.record import Numbered, Record
from pagemill.source.records.segments import SegmentEntry

_ENTRY_OVERHEAD = 300
_LONGEST_LABEL = 100
# Valid inside a JSON string, but taken for the end of a line by many readers.
_LINE_SEPARATORS = {char.encode(): b"\\u%04x" % ord(char) for char in "\x85\u2028\u2029"}


class RecordKind(Kind):
    """A kind that spools record files into parts, and adds its result to each record."""

    result_field: str

    def __init__(self, settings: JobSettings, unused: Sequence[str]) -> None:
        """`unused` names the settings that this kind cannot honour."""
        for name in unused:
            if getattr(settings, name) not in (None, []):
                raise SettingsError(f"{flag(name)} does not apply to {settings.kind}; leave it out")
        if settings.greedy and settings.temperature:
            raise SettingsError("--greedy means temperature 0; leave out it or --temperature")
        encoding.check_name(settings.encoding)
        self._settings = settings
        self._reading_recipe = {
            "text_field": settings.text_field,
            "encoding": settings.encoding,
            "overwrite_fields": settings.overwrite_fields,
        }
        self._segments = DecodedFiles[list[SegmentEntry]](
            lambda entries: sum(len(entry.record.line) + _ENTRY_OVERHEAD for entry in entries)
        )

    @abstractmethod
    def _has_input(self, record: Json) -> bool:
        """Whether the record has the field names that this job reads."""

    @abstractmethod
    def _input(self, record: Json) -> object:
        """What the model is to work on. Raises `InputError` if the record does not hold it."""

    @abstractmethod
    def _plan_record(
        self, file: str, number: int, entry: SegmentEntry, spec: Json
    ) -> list[UnitPlan]:
        """The units of a record that has its input. Each one's spec includes `spec`."""

    @abstractmethod
    def _result(self, record: Json, units: Sequence[Finished]) -> tuple[str, Json]:
        """The result field's text and the status object, for a record that has its input."""

    @abstractmethod
    def _recover_record(self, number: int, text: str, status: Json, spec: Json) -> list[Finished]:
        """Undo `_result`: the units that were done, from a published record."""

    def _notes(self) -> AbstractContextManager[Callable[[Record], str]]:
        """For one pass over a file: what to note beside each record in its segment."""
        return nullcontext(lambda record: "")

    def is_record_file(self, key: str) -> bool:
        return formats.is_record_file(key)

    def spool(self, key: str, stream: BinaryIO) -> Iterator[Segment | BadLine]:
        noted: list[str] = []
        for item in self._cut(self._read_usable(key, stream, noted.append)):
            yield replace(item, encoding=noted[-1]) if noted and isinstance(item, Segment) else item

    def _cut(self, items: Iterator[Numbered | BadLine]) -> Iterator[Segment | BadLine]:
        cutter = segments.Cutter()
        with self._notes() as note:
            for item in _sample(items, self._settings.sample) if self._settings.sample else items:
                if isinstance(item, BadLine):
                    yield item
                else:
                    yield from cutter.add(SegmentEntry(item[1], note(item[1])))
        yield from cutter.flush()

    async def plan(self, source: Source) -> Sequence[UnitPlan]:
        return await self.plan_renamed(source, source.key.rpartition("/")[0])

    async def plan_renamed(self, source: Source, first_key: str) -> Sequence[UnitPlan]:
        return await asyncio.to_thread(self._plan_part, first_key, await self._entries(source))

    async def assemble(self, source: Source, units: Sequence[Finished]) -> Assembly:
        data = await asyncio.to_thread(self._write_part, await self._entries(source), units)
        return Assembly({source.key: data})

    def recover(self, published: Mapping[str, bytes], sidecar: Json) -> Sequence[Finished]:
        found = []
        for data in published.values():
            for number, line in enumerate(data.split(b"\n"), 1):
                # A line that is not as it was written is simply done again.
                with suppress(ValueError, LookupError, TypeError):
                    record = json.loads(line)
                    text, status = record[self.result_field], record[STATUS_FIELD]
                    found += self._recover_record(number, text, status, self._label(record))
        return found

    async def _entries(self, source: Source) -> list[SegmentEntry]:
        return await self._segments.get(await source.fetch(), segments.read)

    async def _entry(self, unit: Unit, source: Source) -> SegmentEntry:
        """Fetch the record of a unit that is being attempted. An unusable one fails here."""
        entry = (await self._entries(source))[unit.number - 1]
        if problem := self._problem(entry.record.fields):
            raise problem
        if unit.spec.get("unusable"):
            raise InputError(
                "bad-field", "the record was planned under other settings; backfill it"
            )
        return entry

    def _read(
        self, key: str, stream: BinaryIO, note: encoding.Note
    ) -> Iterator[Numbered | BadLine]:
        return formats.read_records(key, stream, self._has_input, self._settings.encoding, note)

    def _read_usable(
        self, key: str, stream: BinaryIO, note: encoding.Note
    ) -> Iterator[Numbered | BadLine]:
        """Read a file's records. If not one can be used, fail the file as a whole."""

        items = self._read(key, stream, note)
        first = next(items, None)
        if first is None:
            return items
        if not (problem := self._file_problem(first)):
            return chain([first], items)
        for item in items:
            if not (later := self._file_problem(item)):
                return self._read(key, stream, note)
            if problem.cause == "bad-line" and not isinstance(item, BadLine):
                problem = later
        raise InputError(problem.cause, f"no record in the file can be used: {problem}")

    def _file_problem(self, item: Numbered | BadLine) -> Fault | None:
        if isinstance(item, BadLine):
            return item.error
        record, id_field = item[1].fields, self._settings.id_field
        if id_field and not fields.has(record, id_field):
            return fields.missing(record, f"field {id_field!r}", "name another with --id-field")
        return self._problem(record)

    def _problem(self, record: Json) -> InputError | None:
        try:
            self._input(record)
        except InputError as error:
            return error
        if taken := self._taken_fields(record):
            return InputError(
                "field-exists",
                f"the record already has {fields.listing(taken)}; "
                "rename that, or replace it with --overwrite-fields",
            )
        return None

    def _taken_fields(self, record: Json) -> list[str]:
        names = () if self._settings.overwrite_fields else (self.result_field, STATUS_FIELD)
        return [name for name in names if name in record]

    def _id(self, record: Json) -> Any:
        for name in [self._settings.id_field] if self._settings.id_field else ["id", "url"]:
            with suppress(InputError):
                if (value := fields.find(record, name)) not in (fields.ABSENT, None, ""):
                    return value
        return None

    def _label(self, record: Json) -> Json:
        """The part of a spec that lets a failure be reported under the record's own name."""
        name = self._id(record)
        return {} if name is None else {"id": printable(str(name), _LONGEST_LABEL)}

    def _plan_part(self, file: str, entries: list[SegmentEntry]) -> list[UnitPlan]:
        plans = []
        for number, entry in enumerate(entries, 1):
            label = self._label(entry.record.fields)
            if self._problem(entry.record.fields):
                identity = fingerprint("unusable", file, entry.record.line)
                spec = {**label, "unusable": True}
                plans.append(UnitPlan("chunk", self.stages[0].name, number, 1, identity, spec))
            else:
                plans += self._plan_record(file, number, entry, label)
        return plans

    def _write_part(self, entries: list[SegmentEntry], units: Sequence[Finished]) -> bytes:
        by_record = defaultdict(list)
        for unit in units:
            by_record[unit.number].append(unit)
        data = b"".join(
            entry.record.extended(self._added(entry.record.fields, by_record[number])) + b"\n"
            for number, entry in enumerate(entries, 1)
        )
        for separator, escape in _LINE_SEPARATORS.items():
            data = data.replace(separator, escape)
        return data

    def _added(self, record: Json, units: Sequence[Finished]) -> Json:
        if units and units[0].spec.get("unusable"):
            text, status = "", failure(units[0])
        else:
            text, status = self._result(record, units)
        if (name := self._id(record)) is not None:
            status = {"id": name, **status}
        added = {self.result_field: text, STATUS_FIELD: status}
        for taken in self._taken_fields(record):
            del added[taken]
        return added


def failure(unit: Finished) -> Json:
    """The status object of a record whose only unit has failed."""
    error = unit.error and {"cause": unit.error.cause, "message": unit.error.message}
    return {"status": "failed", "recipe": unit.recipe, "error": error}


def _sample(items: Iterable[Numbered | BadLine], size: int) -> Iterator[Numbered | BadLine]:
    """Choose `size` records at random, the same in every run, and yield them in input order.

    A bad line is kept only if the file breaks off there.
    """
    breaks = []

    def records() -> Iterator[Numbered]:
        for item in items:
            if not isinstance(item, BadLine):
                yield item
            elif item.breaks_off:
                breaks.append(item)

    chosen = heapq.nsmallest(size, enumerate(records()), key=lambda record: _sample_rank(record[0]))
    yield from (record for _, record in sorted(chosen, key=lambda record: record[0]))
    yield from breaks


def _sample_rank(position: int) -> bytes:
    return hashlib.blake2b(position.to_bytes(8), digest_size=8).digest()
