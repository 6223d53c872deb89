"""Works out from an alignment how much of a reply is skipped, invented, repeated or misread."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pagemill.core.blocks import WHOLE_PAGE, Box
from pagemill.core.doubts import Doubt
from pagemill.documents.check import blame
from pagemill.documents.check.alignment import Alignment, State
from pagemill.documents.check.letters import Claim, Kind
from pagemill.documents.check.types import Cause, Verdict
from pagemill.documents.check.witness import Witness

_LINE = 35
"""The fewest letters that are worth a doubt on a full page: most of a line."""
_ECHO = 16
"""So many letters in a row seldom stand twice by chance."""
_LABEL_STROKES = 45
"""A line with fewer strokes, which is about four words, may be a label in a figure."""
MOST_MISREAD = 0.025


class Findings:
    """All amounts are in letters."""

    def __init__(self, witness: Witness, claim: Claim) -> None:
        self._witness, self._claim = witness, claim
        self._weights = self._piece_weights()
        self.alignment = alignment = Alignment(witness, claim, self._weights == 0)
        states, sizes, kinds = alignment.states, alignment.sizes, claim.kinds
        self._spare = ~alignment.covered & (kinds < Kind.LOOSE)
        self._unread = float(sizes[states == State.OPEN].sum())
        self._illegible = sum(
            witness.pieces[index].room for index in np.flatnonzero(states == State.ILLEGIBLE)
        )
        self._printed = float(sizes[states <= State.MISSING].sum())
        self._least = min(_LINE, max(8, 0.12 * max(self._printed, len(kinds))))
        # LaTeX and unknown scripts stand for print that the recogniser reads as something else.
        unmatched = np.count_nonzero(~alignment.covered & ~self._spare)
        missing = (sizes * self._weights)[states == State.MISSING].sum()
        self.skipped = max(0.0, missing - 1.5 * unmatched)
        spare = self._spare.sum() - 0.75 * np.count_nonzero(self._spare & (kinds == Kind.LABEL))
        self.surplus = max(0.0, spare - 1.25 * self._unread)
        """How much of the reply no legible print can account for."""
        self.repeated = min(self.surplus, float(self._echoes.sum()))
        self.invented = max(0.0, self.surplus - self.repeated - self._illegible)

    @cached_property
    def errors(self) -> dict[int, float]:
        """How many letters the reply has wrong in each piece that was found in it."""
        witness, claim, errors = self._witness, self._claim, {}
        weakness = witness.weakness
        for index, (start, end) in self.alignment.spans.items():
            around = slice(max(0, start - 4), end + 4)
            if (claim.kinds[around] < Kind.LOOSE).all() and self._weights[index]:
                readings = witness.seen[index], witness.reread.get(index)
                errors[index] = min(
                    blame.errors(seen, claim.letters[around], weakness)
                    for seen in readings
                    if seen and seen.letters
                )
        return errors

    @cached_property
    def compared(self) -> int:
        return sum(len(self._witness.seen[index].letters) for index in self.errors)

    @cached_property
    def misread(self) -> float:
        """The estimated share of letters that are wrong, in text that is in its place."""
        counted = sum(self.errors.values()) / max(1, self.compared)
        return blame.error_rate(counted, self._witness.weakness)

    @property
    def wants_detector(self) -> bool:
        """Whether the reply has text for which no print was found, and is otherwise whole."""
        return self.surplus - self.repeated >= self._least > self.skipped

    @property
    def is_whole(self) -> bool:
        return max(self.skipped, self.surplus) < self._least

    @property
    def can_judge(self) -> bool:
        kinds = self._claim.kinds
        if np.count_nonzero(kinds == Kind.FOREIGN) > 0.5 * len(kinds):
            return False
        unjudged = min(self._illegible, self._spare.sum())
        return bool(unjudged <= self._printed and (self._printed or self._spare.any()))

    def verdict(self) -> Verdict:
        said = len(self._claim.letters)
        added = self.repeated + self.invented
        # Text in the place of other text is one fault, not two.
        wrong = max(self.skipped, self.invented) + self.repeated
        whole = max(1, said - added + wrong)
        share = (1 - wrong / whole) * (1 - min(1, self.misread))
        if self.can_judge:
            return Verdict(float(share), tuple(self._doubts()), float(share))
        lines = (self.alignment.sizes * self._weights)[self.alignment.states != State.MIRRORED]
        if lines.sum() > 200 and said < 0.25 * lines.sum():
            message = "The page has far more writing than the text could stand for."
            return Verdict(None, (Doubt(Cause.SKIPPED, message),), 0.0)
        return Verdict(None, (), 0.5)

    def _doubts(self) -> Iterator[Doubt]:
        if self.skipped >= self._least:
            missing = np.flatnonzero((self.alignment.states == State.MISSING) & (self._weights > 0))
            runs = np.split(missing, np.flatnonzero(np.diff(missing) > 2) + 1)
            box = self._around(max(runs, key=lambda run: self.alignment.sizes[run].sum()))
            yield Doubt(Cause.SKIPPED, f"The text lacks {_amount(self.skipped)} of the print.", box)
        if self.invented >= self._least:
            message = f"The text has {_amount(self.invented)} for which the page has no print."
            yield Doubt(Cause.INVENTED, message, self._place(self._spare & ~self._echoes))
        if self.repeated >= _ECHO + 4:
            message = f"The text repeats {_amount(self.repeated)} that the page has once."
            yield Doubt(Cause.REPEATED, message, self._place(self._echoes))
        if self.misread > MOST_MISREAD and sum(self.errors.values()) >= 2.5:
            message = f"About {self.misread:.0%} of the letters differ from the print."
            yield Doubt(
                Cause.MISREAD,
                message,
                self._around([max(self.errors, key=self.errors.__getitem__)]),
            )

    def _piece_weights(self) -> NDArray[np.float64]:
        """How much it counts if the reply lacks each piece. Readers leave figures' labels out."""
        claim, weights = self._claim, []
        label = 0.0 if WHOLE_PAGE in claim.figures else 1.0 if claim.figures else 0.4
        for piece in self._witness.pieces:
            is_label = piece.line_strokes < _LABEL_STROKES
            if piece.marginal or claim.in_figure(piece.box):
                weights.append(0.0)
            else:
                weights.append(label if is_label else 1.0)
        return np.array(weights)

    @cached_property
    def _echoes(self) -> NDArray[np.bool_]:
        """Mark the letters without print that also stand elsewhere in the reply."""
        letters = self._claim.letters
        echoes = np.zeros(len(letters), bool)
        if self.surplus >= _ECHO:
            runs = [letters[start : start + _ECHO] for start in range(len(letters) - _ECHO + 1)]
            counts = Counter(runs)
            twice = np.convolve([counts[run] > 1 for run in runs], np.ones(_ECHO)) > 0
            echoes = twice & self._spare & (self._claim.kinds == Kind.TEXT)
        return echoes

    def _place(self, letters: NDArray[np.bool_]) -> Box | None:
        """Where the longest run of these letters of the reply claims to be, or would come."""
        marked = np.flatnonzero(letters)
        run = max(np.split(marked, np.flatnonzero(np.diff(marked) > 1) + 1), key=len)
        spans = self.alignment.spans
        nearest = sorted(spans, key=lambda index: abs(spans[index][1] - run[0]))[:1]
        return self._claim.box_at(run[len(run) // 2]) or self._around(nearest)

    def _around(self, pieces: Iterable[int]) -> Box | None:
        if not (boxes := [self._witness.pieces[index].box for index in pieces]):
            return None
        left, top, right, bottom = zip(*boxes, strict=True)
        return min(left), min(top), max(right), max(bottom)


def _amount(letters: float) -> str:
    return f"about {float(f'{letters:.2g}'):,.0f} letters"
