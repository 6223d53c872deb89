"""One attempt at one page or chunk, and the decision to retry it or give it up."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from db.claims import Claimed
from db.completions import AttemptOutcome, Completion
from pagemill.core import jsontext
from pagemill.core.errors import EngineCrash, Fault, InputError, OutageError, SourceChanged
from pagemill.core.messages import Request
from pagemill.core.retries import CRASHES_TO_GIVE_UP, CRASHES_TO_RUN_ALONE, backoff
from pagemill.kinds.base import Candidate, Done, Handoff, Source, Stage
from pagemill.runs.stats import Usage
from pagemill.runs.streak import RecordingModel
from tasks.discover import rediscover
from tasks.runtime.batching import Batcher
from tasks.runtime.run import Run

if TYPE_CHECKING:
    from pagemill.engines.group import Session

logger = logging.getLogger(__name__)


class _NoModel:
    async def engine(self) -> NoReturn:
        raise RuntimeError("this stage has no model")

    async def ask(self, request: Request) -> NoReturn:
        await self.engine()


@asynccontextmanager
async def open_session(
    run: Run, stage: Stage
) -> AsyncIterator[tuple[RecordingModel, "Session | None"]]:
    """One attempt's model, and the engine's session behind it if the stage has an engine."""
    if engine := run.engines.get(stage.name):
        await engine.retry_if_due()
        async with engine.session() as session:
            yield RecordingModel(session), session
    else:
        yield RecordingModel(_NoModel()), None


class Attempt:
    """Tries one claimed unit once, and submits a `Completion` that says what becomes of it."""

    def __init__(
        self, run: Run, stage: Stage, claimed: Claimed, completions: Batcher[Completion, None]
    ) -> None:
        self._run, self._stage, self._claimed = run, stage, claimed
        self._completions = completions
        self._session: Session | None = None
        self._started = time.monotonic()
        self.is_decided = False
        """Whether its completion has been submitted."""

    @property
    def waits_for_engine(self) -> bool:
        """Whether it has sent no request yet, so that cancelling it wastes no inference."""
        return not self.is_decided and self._session is not None and not self._session.asked

    async def execute(self) -> None:
        """Make the attempt. An error that is not this unit's fault aborts the run."""
        try:
            try:
                await self._try()
            except SourceChanged:
                await rediscover(self._run, self._claimed.document)
        except Exception as error:
            self._run.abort(error)

    def release(self) -> None:
        """Hand back a unit that was cut off. It spends no attempt."""
        if not self.is_decided:
            self._submit(self._completion("cut-off")).cancel()

    async def _try(self) -> None:
        run, claimed = self._run, self._claimed
        if twin := claimed.reusable:
            return await self._submit(self._completion("reused", state="done", **vars(twin)))
        with run.cache.open(claimed.document.item) as source:
            if exhausted := self._already_exhausted():
                return await self._submit(await self._give_up(exhausted, source))
            # The engine's slot is held until the result is safe, so that a crash repeats no more
            # requests than were allowed in flight.
            async with open_session(run, self._stage) as (model, self._session):
                try:
                    result = await self._stage.attempt(claimed.unit, source, model)
                except EngineCrash as crash:
                    completion = self._crashed(crash)
                except Exception as error:
                    await source.verify()
                    if isinstance(error, OutageError) and self._can_do_without_engine(error):
                        best = claimed.unit.candidates[0]
                        completion = _done(self._completion("handoff"), best, best.recipe)
                        return await self._submit(completion)
                    fault = run.blame_input(error)
                    completion = self._completion(
                        "error", error=fault, attempts=claimed.unit.attempts + 1
                    )
                else:
                    await source.verify()
                    completion = replace(self._succeeded(result), exchange=model.exchange)
                    return await self._submit(completion)
            return await self._submit(await self._retry_or_give_up(completion, source))

    def _can_do_without_engine(self, error: OutageError) -> bool:
        """Whether the engine has stayed down, but the unit already has a reply to end with."""
        run, name = self._run, self._stage.name
        engine = run.engines.get(name)
        if not (engine and engine.has_given_up(error) and self._claimed.unit.has_reply):
            return False
        if name not in run.stages_done_without:
            run.stages_done_without.add(name)
            problem = error.problem or error  # Its remedy is for a run that has ended.
            logger.warning("Doubtful pages keep their replies without a second try: %s", problem)
        return True

    def _already_exhausted(self) -> Completion | None:
        """The failure of a unit that had used up its attempts or crashes before this claim."""
        claimed = self._claimed
        if claimed.crashes >= CRASHES_TO_GIVE_UP:
            message = f"{claimed.crashes} workers or engines were lost while they held it"
            return self._completion("crash", error=Fault("crash", message))
        if claimed.unit.attempts >= self._run.settings.max_attempts:
            fault = Fault(claimed.unit.last_cause or "attempts", "it has used up its attempts")
            return self._completion("error", error=fault)
        return None

    def _succeeded(self, result: Done | Handoff) -> Completion:
        was_asked = bool(self._session and self._session.asked)
        if was_asked or not (self._session or isinstance(result, Handoff | Candidate)):
            self._run.deadlines.note_attempt(time.monotonic() - self._started)
        if isinstance(result, Handoff):
            return self._completion(
                "done" if was_asked else "handoff",
                stage=result.stage,
                spec=jsontext.dumps(result.spec),
                candidates=result.candidates,
            )
        if isinstance(result, Candidate):
            return _done(self._completion("handoff"), result, result.recipe)
        return _done(self._completion("done"), result, self._run.recipe.hashes[self._stage.name])

    def _crashed(self, crash: EngineCrash) -> Completion:
        crashes = self._claimed.crashes + 1
        is_to_blame = crashes > CRASHES_TO_RUN_ALONE
        message = (
            f"it brings the engine down even when sent alone: {crash}" if is_to_blame else crash
        )
        return self._completion("crash", error=Fault("crash", str(message)), crashes=crashes)

    async def _retry_or_give_up(self, completion: Completion, source: Source) -> Completion:
        """Leave the unit pending with a delay, so that a later claim retries it, or give it up.

        It is given up if its attempts are used up, if it crashed the engine while it ran alone, or
        if the input itself is at fault. One that already has a candidate gets one try only.
        """
        if completion.outcome == "crash":
            exhausted = completion.crashes > CRASHES_TO_RUN_ALONE
        else:
            limit = 1 if self._claimed.unit.candidates else self._run.settings.max_attempts
            exhausted = completion.attempts >= limit
        if exhausted or isinstance(completion.error, InputError):
            return await self._give_up(completion, source)
        return replace(completion, delay=backoff(max(completion.attempts, 1)))

    async def _give_up(self, completion: Completion, source: Source) -> Completion:
        """End the unit with its best candidate, pass it to the `on_failure` stage, or fail it."""
        stage = self._stage
        if best := next(iter(self._claimed.unit.candidates), None):
            return _done(completion, best, best.recipe)
        if stage.on_failure and not isinstance(completion.error, InputError):
            return replace(completion, stage=stage.on_failure, attempts=0, crashes=0)
        try:
            cause = completion.error.cause if completion.error else None
            fallback = await stage.fallback(replace(self._claimed.unit, last_cause=cause), source)
        except Exception as error:
            self._run.blame_input(error)
            fallback = None
        result = None if fallback is None else jsontext.dumps(fallback)
        recipe = self._run.recipe.hashes.get(stage.name, self._run.recipe.hash)
        return replace(completion, state="failed", recipe=recipe, result=result)

    def _completion(self, outcome: AttemptOutcome, **changes: Any) -> Completion:
        claimed, session = self._claimed, self._session
        usage = Usage(
            session.prompt_tokens if session else 0,
            session.completion_tokens if session else 0,
            time.monotonic() - self._started,
        )
        unchanged: dict[str, Any] = {
            "state": "pending",
            "stage": claimed.stage,
            "attempts": claimed.unit.attempts,
            "crashes": claimed.crashes,
            "was_asked": bool(session and session.asked),
        }
        return Completion(claimed, outcome, usage=usage, **(unchanged | changes))

    def _submit(self, completion: Completion) -> asyncio.Future[None]:
        self.is_decided = True
        stats = self._run.stats
        stats.count_tokens(completion.usage)
        if self._session and self._session.outages:
            stats.attempts["outage"] += self._session.outages
        # A slow reply can wait a hundredth of its time for others to share its transaction.
        return self._completions.submit(completion, min(completion.usage.seconds / 100, 0.1))


def _done(completion: Completion, done: Done, recipe: str) -> Completion:
    result = jsontext.dumps(done.result)
    return replace(completion, state="done", method=done.method, recipe=recipe, result=result)
