"""Drives a text kind as the scheduler does, with a function in place of the model."""

import hashlib
import io
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pagemill.core.environment import Environment
from pagemill.core.errors import InputError, ReplyError
from pagemill.core.messages import Reply, Request
from pagemill.core.types import BadLine, LocalFile
from pagemill.kinds.base import Finished, Kind, Unit, UnitPlan
from pagemill.kinds.correct.kind import CorrectKind
from pagemill.kinds.generate.kind import GenerateKind
from pagemill.settings import JobSettings


def make_kind(kind: str, home: Path, **settings) -> Kind:
    given = {"server": "http://127.0.0.1:1", "model": "m", **settings}
    job = JobSettings(kind=kind, source="in", destination="out", **given)
    return {"correct": CorrectKind, "generate": GenerateKind}[kind](job, Environment(home=home))


def jsonl(records) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def last_text(request: Request) -> str:
    return request.content if isinstance(request.content, str) else request.content[-1].content


@dataclass
class FunctionModel:
    answer: Callable[[Request], str | Reply] = last_text
    requests: list[Request] = field(default_factory=list)

    async def engine(self) -> str:
        return "openai"

    async def ask(self, request: Request) -> Reply:
        self.requests.append(request)
        reply = self.answer(request)
        return reply if isinstance(reply, Reply) else Reply(reply, "stop", None, 7, 3)


class FileSource:
    language = None

    def __init__(self, folder: Path, key: str, data: bytes, is_part: bool) -> None:
        self.key, self.members, self.is_part = key, [key], is_part
        digest = hashlib.sha256(data).hexdigest()
        self._file = LocalFile(folder / digest, digest)
        self._file.path.write_bytes(data)

    async def fetch(self, member: int = 0) -> LocalFile:
        return self._file


@dataclass
class Outcome:
    files: dict[str, bytes] = field(default_factory=dict)
    sidecar: dict = field(default_factory=dict)
    bad_lines: list[BadLine] = field(default_factory=list)
    plans: list[UnitPlan] = field(default_factory=list)
    units: list[Finished] = field(default_factory=list)

    @property
    def records(self) -> list[dict]:
        text = b"".join(self.files.values()).decode()
        return [json.loads(line) for line in text.splitlines()]


async def run_file(kind: Kind, folder: Path, key: str, data: bytes, model=None) -> Outcome:
    outcome, model = Outcome(), model or FunctionModel()
    sources = [] if kind.is_record_file(key) else [FileSource(folder, key, data, False)]
    for item in () if sources else kind.spool(key, io.BytesIO(data)):
        if isinstance(item, BadLine):
            outcome.bad_lines.append(item)
        else:
            name = f"{key}/part-{len(sources):05}.jsonl"
            sources.append(FileSource(folder, name, item.data, True))
    for source in sources:
        plans = await kind.plan(source)
        units = [await _finish(kind, plan, source, model) for plan in plans]
        assembly = await kind.assemble(source, units)
        outcome.plans += plans
        outcome.units += units
        outcome.files |= assembly.files
        outcome.sidecar |= assembly.fields
    return outcome


async def _finish(kind: Kind, plan: UnitPlan, source: FileSource, model) -> Finished:
    place = (plan.kind, plan.number, plan.index, plan.spec)
    error = None
    for attempts in range(3):
        unit = Unit(plan.number, plan.index, plan.spec, attempts, error and error.cause)
        try:
            done = await kind.stages[0].attempt(unit, source, model)
        except ReplyError as fault:
            error = fault
        except InputError as fault:
            error = fault
            break
        else:
            return Finished(*place, done.method, "r1", done.result)
    return Finished(*place, None, "r1", None, error)
