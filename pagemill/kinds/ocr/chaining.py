"""Correction chained after reading: a page's chunks, and what they do to the page."""

from collections.abc import Iterator, Sequence

from pagemill.core.blocks import Block
from pagemill.core.types import Json
from pagemill.kinds.base import Finished, UnitPlan
from pagemill.kinds.correct import chunks, outcome
from pagemill.kinds.correct.stage import CorrectStage
from pagemill.kinds.ocr.page import Page
from pagemill.kinds.ocr.prose import Prose


def plan_chunks(stage: CorrectStage, page: Finished, words: int) -> Iterator[UnitPlan]:
    prose = Prose(Page.from_json(page.result).blocks).text
    for index, (start, end) in enumerate(chunks.split(prose, words), 1):
        passage = stage.passage(prose, start, end)
        if passage.text.strip():
            spec = {"start": start, "text": passage.text, "context": passage.context}
            yield stage.plan(passage, page.number, index, spec)


def apply_chunks(
    blocks: Sequence[Block], units: Sequence[Finished]
) -> tuple[list[Block], list[Json]]:
    """The corrected blocks, and what was decided about each chunk."""
    prose = Prose(blocks)
    corrections, decisions = [], []
    position = 0
    for unit in units:
        start, text = unit.spec["start"], unit.spec["text"]
        # A chunk of an earlier reading of this page no longer fits it.
        if start >= position and prose.text.startswith(text, start):
            position = start + len(text)
            corrections.append((start, position, outcome.corrected_text(unit, text)))
            place = {"start": start, "end": position, "recipe": unit.recipe}
            decisions.append({**place, **outcome.describe(unit)})
    return prose.corrected(corrections), decisions
