"""What a stage's model is tested with: pages to read, or for a text model, text to copy."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from pagemill.core.messages import Message, Model
from pagemill.core.types import LocalFile
from pagemill.kinds.base import Done, Stage, Unit
from pagemill.kinds.known_pages import known_text, write_pdf
from pagemill.kinds.ocr.page import Page

_COPY_PROMPT = "Copy the following text exactly. Write nothing else.\n\n"
_COPY_TOKENS = 1024


class Samples(Protocol):
    """Numbered samples. The right answer to each is `known_text(number)`."""

    async def prepare(self, numbers: range) -> None:
        """Make these samples, so that making them is not timed."""

    async def answer(self, number: int, model: Model, tries: int, last_cause: str | None) -> str:
        """Return the model's text for one sample. Raises as `Stage.attempt` does."""


def samples_for(stage: Stage, folder: Path) -> Samples:
    return _Pages(stage, folder) if stage.unit_kind == "page" else _Texts(stage)


@dataclass
class _Pdf:
    """A `Source` of known pages."""

    path: Path
    numbers: range
    key: str = "known-pages.pdf"
    members: tuple[str, ...] = (key,)
    is_part: bool = False
    language: None = None

    async def fetch(self, member: int = 0) -> LocalFile:
        return LocalFile(self.path, sha256="")


class _Pages:
    """Goes through the job's own stage, so rendering, prompt and parser are tested too."""

    def __init__(self, stage: Stage, folder: Path) -> None:
        self._stage, self._folder = stage, folder

    async def prepare(self, numbers: range) -> None:
        self._pdf = _Pdf(self._folder / f"{self._stage.name}-{numbers.start}.pdf", numbers)
        await asyncio.to_thread(write_pdf, self._pdf.path, numbers)

    async def answer(self, number: int, model: Model, tries: int, last_cause: str | None) -> str:
        # An empty draft keeps a prompt with {draft} from giving the answer away.
        unit = Unit(self._pdf.numbers.index(number) + 1, 0, {"draft": ""}, tries, last_cause)
        done = await self._stage.attempt(unit, self._pdf, model)
        assert isinstance(done, Done), "a page is handed on only for its layer, draft or check"
        return "\n".join(block.text for block in Page.from_json(done.result).blocks)


class _Texts:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    async def prepare(self, numbers: range) -> None:
        """Text costs nothing to make."""

    async def answer(self, number: int, model: Model, tries: int, last_cause: str | None) -> str:
        usual = self._stage.canary(await model.engine())
        request = replace(
            usual,
            content=[Message("user", _COPY_PROMPT + known_text(number))],
            sampling=replace(usual.sampling, max_tokens=_COPY_TOKENS, temperature=0, stop=()),
            json_schema=None,
            thinking=False,
        )
        return (await model.ask(request)).text
