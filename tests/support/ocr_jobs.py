"""Drives the `ocr` kind as the scheduler does, with a function in place of the model."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from pagemill.core.environment import Environment
from pagemill.core.errors import InputError, ReplyError
from pagemill.core.messages import Image, Request
from pagemill.core.types import LocalFile
from pagemill.kinds.base import Candidate, Finished, Handoff, Unit, UnitPlan
from pagemill.kinds.ocr.kind import OcrKind
from pagemill.settings import JobSettings
from tests.support.text_jobs import FunctionModel

SERVER = {"server": "http://127.0.0.1:1", "model": "some-vision-model"}


def ocr_kind(pdf_password=None, **settings) -> OcrKind:
    settings.setdefault("verify", "off")
    job = JobSettings(kind="ocr", source="in", destination="out", **settings)
    return OcrKind(job, Environment(pdf_password=pdf_password))


def image_of(request: Request) -> Image:
    return next(part for part in request.content[0].content if isinstance(part, Image))


class NoModel:
    async def engine(self):
        raise AssertionError("this would have started the engine")

    async def ask(self, request):
        await self.engine()


def replying(*replies) -> FunctionModel:
    """Gives these replies in turn, and the last one from then on."""
    model = FunctionModel(lambda _: replies[min(len(model.requests), len(replies)) - 1])
    return model


class PathSource:
    """A file, or a folder whose files are its members."""

    is_part = False
    language = None

    def __init__(self, path: Path, key: str | None = None) -> None:
        self.key = key or path.name
        self._paths = sorted(path.iterdir()) if path.is_dir() else [path]
        self.members = [f"{self.key}/{p.name}" if p != path else self.key for p in self._paths]
        self.fetches = 0

    async def fetch(self, member: int = 0) -> LocalFile:
        self.fetches += 1
        path = self._paths[member]
        return LocalFile(path, hashlib.sha256(path.read_bytes()).hexdigest())


@dataclass
class Job:
    kind: OcrKind
    source: PathSource
    models: dict
    """By stage. The others must ask no model."""
    max_attempts: int = 3
    units: list[Finished] = field(default_factory=list)
    stages_passed: list[str] = field(default_factory=list)

    async def run(self) -> "Job":
        plans = await self.kind.plan(self.source)
        while plans:
            self.units += [await self._finish(plan) for plan in plans]
            self.units.sort(key=lambda unit: (unit.number, unit.index))
            plans = self.kind.follow_up(self.units)
        self.fetches_before_assembly = self.source.fetches
        assembly = await self.kind.assemble(self.source, self.units)
        self.files = assembly.files
        self.sidecar = json.loads(json.dumps(assembly.fields, ensure_ascii=False).encode())
        self.pages = self.sidecar["pages"]
        self.markdown = self.files[self.source.key + ".md"].decode()
        return self

    async def _finish(self, plan: UnitPlan, candidates=()) -> Finished:
        stage = next(stage for stage in self.kind.stages if stage.name == plan.stage)
        self.stages_passed.append(stage.name)
        place, unit = (
            (plan.kind, plan.number, plan.index, plan.spec),
            Unit(plan.number, plan.index, plan.spec, candidates=candidates),
        )
        while unit.attempts < self.max_attempts:
            try:
                done = await stage.attempt(
                    unit, self.source, self.models.get(stage.name, NoModel())
                )
            except (ReplyError, InputError) as fault:
                error = fault
                unit = replace(unit, attempts=unit.attempts + 1, last_cause=fault.cause)
                if isinstance(fault, InputError):
                    break
            else:
                if isinstance(done, Handoff):
                    plan = replace(plan, stage=done.stage, spec=done.spec)
                    return await self._finish(plan, done.candidates or candidates)
                recipe = done.recipe if isinstance(done, Candidate) else stage.name
                return Finished(*place, done.method, recipe, json.loads(json.dumps(done.result)))
        if stage.on_failure and isinstance(error, ReplyError):
            return await self._finish(replace(plan, stage=stage.on_failure))
        return Finished(*place, None, stage.name, await stage.fallback(unit, self.source), error)


async def run_ocr(path: Path, models=None, *, key=None, max_attempts=3, **settings) -> Job:
    """`models` is the `read` stage's model, or several by stage."""
    if models is not None:
        settings = {**SERVER, **settings}
    by_stage = models if isinstance(models, dict) else {"read": models or NoModel()}
    kind = ocr_kind(**settings)
    try:
        return await Job(kind, PathSource(path, key), by_stage, max_attempts).run()
    finally:
        await kind.close()
