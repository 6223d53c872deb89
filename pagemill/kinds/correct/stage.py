"""The stage that has a model correct chunks, in `correct` and after `ocr`.

To chain it: cut a text with `chunks.split`, skip the blank chunks, and plan each of the others
with `CorrectStage.plan`. `outcome.corrected_text` and `outcome.describe` read the results.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial

from pagemill.core import languages
from pagemill.core.errors import ContextOverflow, InputError, ReplyError
from pagemill.core.messages import Model, Reply, Request, Sampling
from pagemill.core.types import Json
from pagemill.core.unicode import fingerprint
from pagemill.kinds.base import Done, Source, Stage, Unit, UnitPlan
from pagemill.kinds.correct import chunks, guard, outcome
from pagemill.kinds.correct.guard import Verdict
from pagemill.kinds.correct.prompt import INSTRUCTION, Prompt, token_limit
from pagemill.kinds.empty_replies import check_answered
from pagemill.kinds.known_pages import known_text
from pagemill.kinds.repetition import is_looping
from pagemill.settings import CorrectionStage, JobSettings

logger = logging.getLogger(__name__)

_SMALLEST_PIECE = 48
"""In characters. If even this does not fit, the instruction is what fills the context."""
_LARGEST_JUDGED_INLINE = 8000
_RETRY_TEMPERATURE_STEP = 0.1
_ENOUGH_TO_WARN = 10


@dataclass(frozen=True)
class Passage:
    """A chunk, and the words before it that the model is shown."""

    text: str
    context: str = ""


Reader = Callable[[Unit, Source], Awaitable[Passage]]


async def _passage_in_spec(unit: Unit, source: Source) -> Passage:
    return Passage(unit.spec["text"], unit.spec.get("context", ""))


class CorrectStage(Stage):
    """Has a model correct a chunk. `read` finds its text, which by default is in the spec."""

    name = "correction"
    unit_kind = "chunk"

    def __init__(
        self, settings: CorrectionStage | JobSettings, read: Reader = _passage_in_spec
    ) -> None:
        self.model = self._settings = settings
        self._read = read
        self._prompt = Prompt(settings.prompt or INSTRUCTION, settings.language)
        self._sampling = _sampling(settings)
        self._refusals = _Refusals()
        self.recipe = {
            "task": "correct",
            "model": settings.model,
            "model_revision": settings.model_revision,
            "prompt": self._prompt.instruction,
            "language": settings.language,
            "sampling": {**asdict(self._sampling), "max_tokens": settings.max_tokens, "stop": []},
            "chunk_words": settings.chunk_words,
            "left_context": settings.left_context,
            "guard": settings.guard,
            "guard_version": guard.VERSION,
        }

    def passage(self, text: str, start: int, end: int) -> Passage:
        """The chunk `text[start:end]`, with as much left context as the settings ask for."""
        context = chunks.words_before(text, start, self._settings.left_context)
        return Passage(text[start:end], context)

    def plan(self, passage: Passage, number: int, index: int, spec: Json) -> UnitPlan:
        identity = fingerprint(passage.context, passage.text)
        return UnitPlan("chunk", self.name, number, index, identity, spec)

    async def attempt(self, unit: Unit, source: Source, model: Model) -> Done:
        passage = await self._read(unit, source)
        request = partial(self._request, attempts=unit.attempts, hint=source.language)
        attempt = _Attempt(model, request, self._settings.guard)
        verdicts = await attempt.correct(passage)
        done = outcome.conclude(passage.text, verdicts, attempt.replies)
        self._refusals.note(done)
        return done

    async def try_known_good(self, unit: Unit, model: Model) -> None:
        words = self._settings.chunk_words
        text = "\n\n".join(known_text(unit.number + page) for page in range(words // 250 + 1))
        attempt = _Attempt(model, partial(self._request, attempts=unit.attempts), "standard")
        verdicts = await attempt.correct(Passage(" ".join(text.split(" ")[:words])))
        if any(verdict.rejection == "looped" for verdict in verdicts):
            raise ReplyError("loop", "the model repeated itself")

    def canary(self, engine: str) -> Request:
        request = self._request(Passage("Tbe end."), attempts=0)
        return replace(request, sampling=replace(request.sampling, max_tokens=4))

    def _request(self, passage: Passage, attempts: int, hint: str | None = None) -> Request:
        def loops(reply: str) -> bool:
            # A text may repeat itself, so only a reply that has outgrown it is suspect.
            return len(reply) > 1.25 * len(passage.text) + 200 and is_looping(reply)

        sampling = replace(
            self._sampling,
            max_tokens=self._settings.max_tokens or token_limit(passage.text),
            temperature=min(2.0, self._sampling.temperature + _RETRY_TEMPERATURE_STEP * attempts),
        )
        prompt = self._prompt
        if hint and not prompt.language:
            prompt = replace(prompt, language=languages.in_words(hint))
        return Request(
            prompt.messages(passage.text, passage.context),
            sampling,
            thinking=False,
            loops=None if self._settings.guard == "off" else loops,
        )


@dataclass
class _Refusals:
    """Warns, once in a run, when the guard refuses most of what the model does."""

    edited: int = 0
    refused: int = 0
    has_warned: bool = False

    def note(self, done: Done) -> None:
        if self.has_warned or done.result["reason"] == "no-edits":
            return
        self.edited += 1
        is_outvoted = done.result["rejected_edits"] > done.result["accepted_edits"]
        self.refused += done.method == "rejected" or is_outvoted
        if self.edited >= _ENOUGH_TO_WARN and self.refused > self.edited / 2:
            self.has_warned = True
            logger.warning(
                "The guard refused most of the model's edits in %d of the %d chunks that it has "
                "edited so far. It rewrites more than it repairs, so this run may gain little. "
                "Look at its edits with `pagemill review`, and try another model or prompt.",
                self.refused,
                self.edited,
            )


@dataclass
class _Attempt:
    """One attempt at a chunk, which is cut into pieces if it overflows the model's context."""

    model: Model
    request: Callable[[Passage], Request]
    level: guard.Level
    replies: list[Reply] = field(default_factory=list)
    context_length: int = 0
    """In tokens, once a reply has run into it."""

    async def correct(self, passage: Passage) -> list[Verdict]:
        """A verdict for each piece that the passage had to be cut into to fit the context."""
        if not passage.text.strip():
            return [Verdict(passage.text)]
        try:
            return [await self._ask(passage)]
        except ContextOverflow:
            pieces = _smaller(passage)
        return [verdict for piece in pieces for verdict in await self.correct(piece)]

    async def _ask(self, passage: Passage) -> Verdict:
        chunk, request = passage.text, self.request(passage)
        try:
            reply = await self.model.ask(request)
        except ReplyError as error:
            if error.cause != "loop":
                raise
            self.replies.append(Reply("", "loop"))
            return Verdict(chunk, "looped")
        self.replies.append(reply)
        is_cut_off = reply.finish_reason != "stop"
        if is_cut_off and guard.loops(chunk, reply.text) and reply.text.strip():
            return Verdict(chunk, "looped")
        if is_cut_off and len(chunk) > _SMALLEST_PIECE and self._filled_context(request, reply):
            raise ContextOverflow("the prompt left too little room for the reply")
        # In the copy of a chunk that has such tags itself, they are text.
        if "think>" not in chunk or not reply.text.strip():
            check_answered(reply)
        if is_cut_off:
            return Verdict(chunk, "cut-off")
        if len(chunk) + len(reply.text) > _LARGEST_JUDGED_INLINE:
            return await asyncio.to_thread(guard.judge, chunk, reply.text, self.level)
        return guard.judge(chunk, reply.text, self.level)

    def _filled_context(self, request: Request, reply: Reply) -> bool:
        """Whether a reply was cut off by the context's end, and not by our own token limit."""
        used = reply.prompt_tokens + reply.completion_tokens
        self.context_length = self.context_length or used
        early = 0 < reply.completion_tokens < request.sampling.max_tokens
        return early and used >= 0.95 * self.context_length


def _sampling(settings: CorrectionStage | JobSettings) -> Sampling:
    return Sampling(
        max_tokens=0,
        temperature=0.26 if settings.temperature is None else settings.temperature,
        top_p=settings.top_p or 0.66,
        top_k=65 if settings.top_k is None else settings.top_k or None,
        seed=settings.seed,
    )


def _smaller(passage: Passage) -> list[Passage]:
    """Shrink a passage that overflows: first drop its left context, and then halve it."""
    if passage.context:
        return [Passage(passage.text)]
    if len(passage.text) <= _SMALLEST_PIECE:
        raise InputError(
            "too-long",
            "not even a few words fit the model's context beside the instruction; "
            "shorten --prompt, or give the model a longer context",
        )
    return [Passage(half) for half in chunks.halve(passage.text)]
