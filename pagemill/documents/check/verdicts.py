"""Turns findings into a confidence, and into doubts that say what is wrong and where."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from pagemill.core.blocks import Box
from pagemill.core.doubts import Doubt
from pagemill.documents.check.alignment import State
from pagemill.documents.check.findings import LEAST_REPEATED, MOST_MISREAD, Findings
from pagemill.documents.check.letters import Claim, Kind
from pagemill.documents.check.types import Cause, Verdict

_FEWEST_ERRORS = 2.5
_UNJUDGED_SUPPORT = 0.5


def verdict(found: Findings) -> Verdict:
    if not found.can_judge:
        doubts = tuple(_by_amount(found))
        return Verdict(None, doubts, 0.0 if doubts else _UNJUDGED_SUPPORT)
    # Text in the place of other text is one fault, not two.
    wrong = max(found.skipped, found.invented) + found.repeated
    right = len(found.claim.letters) - found.repeated - found.invented
    share = float((1 - wrong / max(1, right + wrong)) * (1 - min(1, found.misread)))
    return Verdict(share, tuple(_doubts(found)), share)


def on_bare_page(claim: Claim) -> Verdict:
    if not claim.letters:
        return Verdict(1.0, (), 1.0)
    doubt = Doubt(Cause.INVENTED, "The page has no writing on it.", claim.box_at(0))
    return Verdict(0.0, (doubt,), 0.0)


def _doubts(found: Findings) -> Iterator[Doubt]:
    if found.skipped >= found.least:
        missing = (found.alignment.states == State.MISSING) & (found.weights > 0)
        box = _around(found, _longest_run(missing))
        yield Doubt(Cause.SKIPPED, f"The text lacks {_amount(found.skipped)} of the print.", box)
    if found.invented >= found.least:
        message = f"The text has {_amount(found.invented)} for which the page has no print."
        letters = found.spare & ~found.echoes if found.repeated else found.spare
        yield Doubt(Cause.INVENTED, message, _place(found, letters))
    if found.repeated >= LEAST_REPEATED:
        message = f"The text repeats {_amount(found.repeated)} more often than the page does."
        yield Doubt(Cause.REPEATED, message, _place(found, found.echoes))
    if found.misread > MOST_MISREAD and sum(found.errors.values()) >= _FEWEST_ERRORS:
        message = f"About {min(1, found.misread):.0%} of the letters differ from the print."
        worst = max(found.errors, key=found.errors.__getitem__)
        yield Doubt(Cause.MISREAD, message, _around(found, [worst]))


def _by_amount(found: Findings) -> Iterator[Doubt]:
    """Where the writing cannot be read, only a reply of quite another length is doubted."""
    own = found.alignment.states != State.MIRRORED
    written = (found.alignment.sizes * found.weights)[own].sum()
    if written > 200 and len(found.claim.letters) < 0.25 * written:
        yield Doubt(Cause.SKIPPED, "The page has far more writing than the text could stand for.")
    room = found.witness.rooms[own].sum()
    if np.count_nonzero(found.claim.kinds != Kind.LOOSE) > 1.2 * room + found.least:
        yield Doubt(Cause.INVENTED, "The text is far longer than the page's writing could be.")


def _longest_run(marks: NDArray[np.bool_]) -> NDArray[np.intp]:
    marked = np.flatnonzero(marks)
    return max(np.split(marked, np.flatnonzero(np.diff(marked) > 2) + 1), key=len)


def _place(found: Findings, letters: NDArray[np.bool_]) -> Box | None:
    """Where the longest run of these letters of the reply claims to be, or else would come."""
    run, spans = _longest_run(letters), found.alignment.spans
    nearest = sorted(spans, key=lambda index: abs(spans[index][1] - run[0]))[:1]
    return found.claim.box_at(run[len(run) // 2]) or _around(found, nearest)


def _around(found: Findings, pieces: Iterable[int]) -> Box | None:
    if not (boxes := [found.witness.pieces[index].box for index in pieces]):
        return None
    left, top, right, bottom = zip(*boxes, strict=True)
    return min(left), min(top), max(right), max(bottom)


def _amount(letters: float) -> str:
    return f"about {float(f'{letters:.2g}'):,.0f} letters"
