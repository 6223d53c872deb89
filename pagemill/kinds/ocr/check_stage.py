"""The stage that tests a model's replies against the page, and keeps the best supported one."""

import logging
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from pagemill.core.doubts import Doubt
from pagemill.core.errors import Fault, OutageError
from pagemill.core.messages import Model
from pagemill.documents.check.types import Checked, CheckMode, Verdict
from pagemill.documents.pool import DocumentPool
from pagemill.documents.types import ATTACHMENTS, Reason
from pagemill.kinds.base import Candidate, Handoff, Source, Stage, Unit
from pagemill.kinds.ocr.page import Page
from pagemill.kinds.ocr.planning import locate
from pagemill.settings.job import Verify

logger = logging.getLogger(__name__)

MOST_REPLIES = 2
"""A doubtful reply is asked for once more, so the check at most doubles a page's requests."""
_PAUSE_SECONDS = 1800
"""How long pages go unchecked once the check cannot start, since each try waits out --patience."""
_BLANK_REMARK = re.compile(r"\b(blank|empty|no (\w+ ){0,3}(text|content|writing))\b", re.IGNORECASE)
_LONGEST_REMARK = 300
_DROPPED = Doubt(
    "dropped-text", "The model's text was dropped, since no writing was found on the page."
)

NextStage = Callable[[Sequence[Candidate]], str]


class CheckStage(Stage):
    """Runs on the CPU, apart from the engine's feed. It has no recipe, so it outdates nothing."""

    name = "check"
    unit_kind = "page"
    judges_replies = True

    def __init__(self, pool: DocumentPool, verify: Verify, next_stage: NextStage) -> None:
        self._pool, self._verify, self._next_stage = pool, verify, next_stage
        self.recipe = {}
        self.cpu_slots = pool.slots
        self._paused_until = 0.0
        self._causes_logged: set[str] = set()

    async def attempt(self, unit: Unit, source: Source, model: Model) -> Candidate | Handoff:
        if not unit.candidates:
            return await self._judge_empty_reply(unit, source)
        if self._verify == "off" and len(unit.candidates) == 1:
            return unit.candidates[0]
        pages = [Page.from_json(candidate.result) for candidate in unit.candidates]
        checked = await self._check(unit, source, pages)
        if isinstance(checked, Fault):
            doubt = Doubt("unchecked", f"The reply could not be checked ({checked.cause}).")
            doubts = list(dict.fromkeys([*pages[0].doubts, doubt]))
            return _with_page(unit.candidates[0], replace(pages[0], doubts=doubts))
        if checked.no_writing:
            return _with_page(unit.candidates[-1], _without_text(pages[-1]))
        candidates = [
            _judged(*each) for each in zip(unit.candidates, pages, checked.verdicts, strict=True)
        ]
        candidates.insert(0, candidates.pop(checked.best))
        replies = sum(candidate.is_new for candidate in candidates)
        if checked.verdicts[checked.best].doubts and replies < MOST_REPLIES:
            return Handoff(self._next_stage(candidates), unit.spec, candidates)
        return candidates[0]

    async def try_known_good(self, unit: Unit, model: Model) -> None:
        """No attempt of this stage fails, so it has no outages to tell apart."""

    async def _judge_empty_reply(self, unit: Unit, source: Source) -> Candidate | Handoff:
        """Accept an empty reply to a page without writing. Any other goes back, to be a failure."""
        spec = dict(unit.spec)
        empty = spec.pop("empty_reply")
        candidate = Candidate.loads(empty["candidate"])
        page = Page.from_json(candidate.result)
        checked = await self._check(unit, source, [page])
        if isinstance(checked, Checked) and checked.no_writing:
            return _with_page(candidate, _without_text(page))
        return Handoff(empty["stage"], {**spec, "wrongly_empty": empty["stage"]})

    async def _check(self, unit: Unit, source: Source, pages: Sequence[Page]) -> Checked | Fault:
        """The verdicts on these readings of a page, or else why there are none."""
        fault = Fault("cannot-start", "Its process could not start.")
        try:
            path, index = await locate(source, unit.number, unit.spec)
        except Fault as error:
            return error
        if time.monotonic() < self._paused_until:
            return fault
        rotation = pages[-1].geometry.rotation if pages[-1].geometry else 0
        replies = [page.blocks for page in pages]
        try:
            # With --verify off, replies that were paid for must still be compared.
            mode: CheckMode = "full" if self._verify == "full" else "sample"
            return await self._pool.check(path, index, rotation, replies, mode)
        except OutageError as error:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            fault = Fault(fault.cause, str(error))
        except Fault as error:
            fault = error
        if fault.cause not in self._causes_logged:
            self._causes_logged.add(fault.cause)
            logger.warning("A reply is kept unchecked, and counts as doubtful: %s", fault)
        return fault


def _with_page(candidate: Candidate, page: Page) -> Candidate:
    return replace(candidate, result=page.to_json())


def _doubts_of_file(page: Page) -> list[Doubt]:
    """The doubts that hold whatever the reply is."""
    return [doubt for doubt in page.doubts if doubt.cause == ATTACHMENTS]


def _judged(candidate: Candidate, page: Page, verdict: Verdict) -> Candidate:
    doubts = (*verdict.doubts, *_doubts_of_file(page))
    page = replace(page, confidence=verdict.confidence, doubts=doubts)
    standing = "checked" if candidate.is_new else candidate.standing
    return replace(_with_page(candidate, page), standing=standing)


def _without_text(page: Page) -> Page:
    """Move a reply's text to `dropped`. Its figures stay, and so do their descriptions."""
    written = [block for block in page.blocks if block.markdown != "" and block.text.strip()]
    dropped = "\n\n".join(block.text for block in written)
    figures = [
        replace(block, text="", markdown=None) if block in written else block
        for block in page.blocks
        if block.label == "figure"
    ]
    # A remark that the page is blank agrees with the check. Any other text is worth a look.
    agrees = not dropped or (len(dropped) <= _LONGEST_REMARK and _BLANK_REMARK.search(dropped))
    doubts = _doubts_of_file(page) + ([] if agrees else [_DROPPED])
    return Page(figures, page.geometry, Reason.NO_WRITING, doubts=doubts, dropped=dropped or None)
