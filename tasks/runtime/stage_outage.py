"""Stopping a stage whose units all go wrong for one cause, and charging them nothing for it.

Outcomes are committed as usual, so a crash loses none. While they look bad, their documents are
held back from publishing. When the streak is full, a request that is known to be good decides:
if it succeeds the faults are the units' own, and otherwise their attempts are given back.
"""

import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from db import outages
from db.completions import Completion
from db.documents import DocumentRow
from db.outages import Spent
from pagemill.core.errors import EngineCrash, Fault, OutageError, SourceChanged
from pagemill.core.messages import Model
from pagemill.kinds.base import Stage, Unit
from pagemill.runs.stats import Usage
from pagemill.runs.streak import RecordingModel, Streak
from tasks.runtime.attempt import open_session
from tasks.runtime.run import Run
from tasks.runtime.wakeups import wait_out

logger = logging.getLogger(__name__)

HOLD_REPLY_SECONDS = 5
"""How long the latest reply's document waits to see whether the next reply is the same."""
HOLD_STREAK_SECONDS = 120
"""How long the documents of a streak wait for its next outcome."""

_PROGRAM_FAULTS = ("internal", "reader-error", "reader-crash")
"""Causes that may lie in a broken installation, though no model was asked."""


class StageMonitor:
    def __init__(self, run: Run, stage: Stage) -> None:
        self._run, self._stage = run, stage
        self._streak = Streak[Spent](self._run.settings.outage_streak)
        self._own_faults: set[int] = set()
        """Units that still have attempts, and are known to fail for reasons of their own."""
        self._valid_repeats: set[str] = set()
        """Replies that many units got from a stage that proved healthy."""
        self._held_since: float | None = None
        self._known_page = 0
        self._outage: tuple[float, str | None] | None = None
        """When the outage began, and its repeated reply. Any other reply ends it."""

    @property
    def needs_check(self) -> bool:
        return self._streak.is_full

    @property
    def may_need_check(self) -> bool:
        """Whether half a streak has gone wrong."""
        return 2 * len(self._suspects()) > self._run.settings.outage_streak

    def observe(self, completion: Completion) -> None:
        """Take note of an attempt that is about to be committed."""
        # A second try is optional, so however it ends it must not end the run.
        if not self._run.settings.outage_streak or completion.claimed.unit.has_reply:
            return
        claimed, exchange, error = completion.claimed, completion.exchange, completion.error
        if claimed.id in self._own_faults and error:
            if completion.state == "failed":
                self._own_faults.remove(claimed.id)
            return
        if completion.outcome == "done" and (exchange or not self._stage.model):
            if exchange and self._may_repeat(exchange.reply):
                exchange = None
            if self._outage and (not exchange or exchange.reply != self._outage[1]):
                self._outage = None
        elif not _may_have_a_common_cause(completion):
            return
        earlier = self._streak.get(claimed.id)
        spent = Spent(earlier.before if earlier else claimed.unit, completion)
        self._streak.add(claimed.id, spent, has_failed=bool(error), exchange=exchange)
        self._held_since = time.monotonic()
        if self._streak.is_full:
            self._run.note_outage(self._stage.name, is_suspected=True)

    def _may_repeat(self, reply: str) -> bool:
        return reply in self._valid_repeats or self._stage.may_always_answer(reply)

    def _suspects(self) -> list[Spent]:
        return self._streak.failures + self._streak.repeats

    def held_documents(self) -> set[int]:
        if self._held_since is None:
            return set()
        return {s.last.claimed.document.id for s in self._suspects() + self._streak.latest_reply}

    async def should_release(self, *, is_idle: bool) -> bool:
        """Whether documents are held for an outcome that is not coming, or not soon."""
        run, since = self._run, self._held_since
        if since is None or not self.held_documents():
            return False
        limit = HOLD_STREAK_SECONDS if self._suspects() else HOLD_REPLY_SECONDS
        if time.monotonic() > since + limit:
            return True
        if not is_idle or run.discovering:
            return False
        stages = [stage.name for stage in run.kind.stages]
        feeding = stages[: stages.index(self._stage.name) + 1]
        return not await run.ledger(outages.more_is_coming, run.claim_scope, feeding)

    def release(self) -> None:
        """Hold no document until the next outcome, unless a check is due."""
        if not self.needs_check:
            self._held_since = None

    async def check(self, cut_off: Callable[[], Awaitable[None]]) -> None:
        """Decide whether a full streak is an outage, and wait it out or raise `OutageError`.

        `cut_off` ends the stage's attempts, and returns when they are in the ledger.
        """
        failures, reply = self._streak.failures, self._streak.repeated_reply
        errors = [spent.last.error for spent in failures if spent.last.error]
        causes = Counter(error.cause for error in errors).most_common(1)
        cause = causes[0][0] if len(errors) > len(self._streak.repeats) else None
        is_healthy = partial(self._is_healthy, cause, reply)
        if await is_healthy():
            if reply is None or await self._still_replies(reply):
                return self._blame_units(reply)
            # It was an outage, which has passed.
            await cut_off()
            return await self.give_back()
        example = next((error for error in errors if error.cause == cause), None)
        symptom = self._describe(example)
        await cut_off()
        await self.give_back()
        logger.warning("%s. Their attempts are given back; waiting for this to pass", symptom)
        self._outage = (self._outage[0] if self._outage else time.monotonic(), reply)
        if not await wait_out(is_healthy, self._outage[0] + self._run.settings.patience):
            raise OutageError(
                f"{symptom}. No attempt was spent on them. Check the "
                f"{'engine and its model' if self._stage.model else 'installation'}, and run "
                "again. If such results are to be expected, give --outage-streak 0."
            )
        logger.info("The %s stage works again", self._stage.name)
        return None

    def _describe(self, example: Fault | None) -> str:
        units = f"{len(self._suspects())} {self._stage.unit_kind}s"
        what = (
            f"failed ({example.cause}: {example.message.rstrip('.')})"
            if example
            else "got an identical reply"
        )
        return (
            f"The last {units} of the {self._stage.name} stage {what}, "
            "and a request that is known to be good fared no better"
        )

    def _blame_units(self, valid_repeat: str | None) -> None:
        failures = [spent.last for spent in self._streak.failures]
        self._own_faults.update(last.claimed.id for last in failures if last.state == "pending")
        if valid_repeat is not None:
            self._valid_repeats.add(valid_repeat)
        self._reset()

    async def give_back(self) -> None:
        """Undo the streak's attempts, in the ledger and in this run's stats."""
        run, suspects = self._run, self._suspects()
        reopened = await run.ledger(outages.give_back, suspects)
        ended = (s.last for s in suspects if s.last.state != "pending" or s.last.outcome == "done")
        counted = {last.claimed.id: last.claimed for last in ended}
        for unit in reopened:
            if unit.id in counted:
                run.count_unit(counted[unit.id], unit.state, unit.method, -1)
        run.stats.wasted_tokens += sum(s.last.usage.tokens for s in self._streak.repeats)
        self._reset()

    def _reset(self) -> None:
        self._streak = Streak(self._run.settings.outage_streak)
        self._run.note_outage(self._stage.name, is_suspected=False)

    async def _is_healthy(self, cause: str | None, repeated_reply: str | None) -> bool:
        """Whether any request that is known to be good succeeds, and gets a reply of its own."""
        run, stage = self._run, self._stage

        async def passes(ask: Callable[[Model], Awaitable[object]]) -> bool:
            reply = await self._try(ask)
            return reply is not None and reply != repeated_reply

        # The known-good request gets a second attempt with other settings, as any unit would.
        for attempts in range(2):
            unit = Unit(self._known_page, 0, {}, attempts, cause)
            if await passes(partial(stage.try_known_good, unit)):
                return True
        self._known_page += 1
        # The job's prompt may not suit the built-in request, so one of its own units is tried too.
        suspects = [spent.last.claimed.id for spent in self._suspects()]
        recipe = run.recipe.hashes[stage.name]
        known = await run.ledger(outages.known_good_unit, run.job.id, recipe, suspects)
        return known is not None and await passes(partial(self._ask_again, *known))

    async def _still_replies(self, reply: str) -> bool:
        claimed = self._streak.repeats[0].last.claimed
        again = await self._try(partial(self._ask_again, claimed.document, claimed.unit))
        return again in (reply, None)

    async def _ask_again(self, document: DocumentRow, unit: Unit, model: Model) -> None:
        with self._run.cache.open(document.item) as source:
            await self._stage.attempt(unit, source, model)

    async def _try(self, ask: Callable[[Model], Awaitable[object]]) -> str | None:
        """The reply to a request whose result is not kept, or None if it failed."""
        async with self._model() as model:
            with suppress(EngineCrash, SourceChanged):
                try:
                    await ask(model)
                except Exception as error:
                    self._run.blame_input(error)
                else:
                    return model.exchange.reply if model.exchange else ""
        return None

    @asynccontextmanager
    async def _model(self) -> AsyncIterator[RecordingModel]:
        """A model for a check, whose tokens all count as wasted."""
        async with open_session(self._run, self._stage) as (model, session):
            yield model
            if session:
                usage = Usage(session.prompt_tokens, session.completion_tokens)
                self._run.stats.count_tokens(usage)
                self._run.stats.wasted_tokens += usage.tokens


def _may_have_a_common_cause(completion: Completion) -> bool:
    """Whether an error may be the stage's. A crash or a damaged page does not count."""
    if completion.outcome != "error" or completion.error is None:
        return False
    return completion.was_asked or completion.error.cause in _PROGRAM_FAULTS
