"""Works out from an alignment how much of a reply is skipped, invented, repeated or misread."""

from collections import Counter
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pagemill.core.blocks import WHOLE_PAGE
from pagemill.documents.check import blame
from pagemill.documents.check.alignment import DISTINCT, Alignment, State
from pagemill.documents.check.letters import Claim, Kind
from pagemill.documents.check.witness import LABEL_STROKES, Witness
from pagemill.documents.writing_systems import is_unspaced

MOST_MISREAD = 0.025
LEAST_REPEATED = 20
_LINE = 35
"""The fewest letters that are worth a doubt on a full page: most of a line."""
_ECHO = 16
"""So many letters in a row seldom stand twice by chance."""
_TOO_WEAK = 0.13
"""Worn Fraktur stays below this weakness, and most handwriting is above it."""


class Findings:
    """All amounts are in letters."""

    def __init__(self, witness: Witness, claim: Claim) -> None:
        if claim.is_foreign and witness.is_plain:
            claim = claim.as_known_script()
        self.witness, self.claim, self._weakness = witness, claim, witness.weakness
        self.weights = self._piece_weights()
        """How much it counts if the reply lacks each piece."""
        self.alignment = alignment = Alignment(witness, claim, self.weights == 0)
        states, sizes, kinds = alignment.states, alignment.sizes, claim.kinds
        self._printed = float(sizes[states <= State.MISSING].sum())
        self._illegible = float(witness.rooms[states == State.ILLEGIBLE].sum())
        self.least = min(_LINE, max(8, 0.12 * max(self._printed, len(kinds))))
        """The least amount that is worth a doubt."""
        self.least += max(0, self._weakness - 0.04) * self._printed
        # Among the many short lines of a form or a chart, some are always matched wrongly.
        self.least += 0.04 * sizes[(self.weights > 0) & (self.weights < 1)].sum()

        self.spare = ~alignment.covered & (kinds < Kind.LOOSE)
        """The reply's letters that should have print, and have none yet."""
        # LaTeX and unknown scripts stand for print that the recogniser reads as something else.
        unmatched = np.count_nonzero(~alignment.covered & ~self.spare)
        missing = float((sizes * self.weights)[states == State.MISSING].sum())
        self.skipped = max(0.0, missing - 1.5 * unmatched)

        spare = self.spare.sum() - 0.75 * np.count_nonzero(self.spare & (kinds == Kind.LABEL))
        unread = (1.25 + 3 * self._weakness) * sizes[states == State.OPEN].sum()
        self._surplus = max(0.0, float(spare - unread))
        echoes = min(self._surplus, float(self.echoes.sum()))
        # Any long text has a phrase that stands twice.
        self.repeated = echoes if echoes > min(0.6 * spare, 150) else 0.0
        excused = self._illegible + min(2 * self.least, max(0, alignment.overlooked))
        self.invented = max(0.0, self._surplus - self.repeated - excused)

    @cached_property
    def echoes(self) -> NDArray[np.bool_]:
        """Mark the letters without print that also stand elsewhere in the reply."""
        letters = self.claim.letters
        if self._surplus < _ECHO:
            return np.zeros(len(letters), bool)
        runs = [letters[start : start + _ECHO] for start in range(len(letters) - _ECHO + 1)]
        counts = Counter(runs)
        twice = np.convolve([counts[run] > 1 for run in runs], np.ones(_ECHO)) > 0
        return np.asarray(twice & self.spare & (self.claim.kinds == Kind.TEXT))

    @cached_property
    def errors(self) -> dict[int, float]:
        """How many letters the reply has wrong in each piece that was found in it."""
        errors = {}
        for index, (start, end) in self.alignment.spans.items():
            around = slice(max(0, start - 4), end + 4)
            if self.weights[index] and (self.claim.kinds[around] < Kind.LOOSE).all():
                readings = self.witness.seen[index], self.witness.reread.get(index)
                said = self.claim.readable[around]
                errors[index] = min(
                    blame.errors(seen, said, self._weakness)
                    for seen in readings
                    if seen and seen.letters
                )
                if self.alignment.joints[index] < 2:  # It may run across a gutter.
                    errors[index] = min(errors[index], 1.5)
        return errors

    @cached_property
    def compared(self) -> int:
        return sum(len(self.witness.seen[index].letters) for index in self.errors)

    @cached_property
    def misread(self) -> float:
        """The estimated share of letters that are wrong, in text that is in its place."""
        counted = sum(self.errors.values()) / max(1, self.compared)
        return blame.error_rate(counted, self._weakness)

    @property
    def wants_detector(self) -> bool:
        """Whether the reply has text for which no print was found, and lacks nothing."""
        has_more = self._surplus >= self.least or self.repeated >= LEAST_REPEATED
        return has_more and self.skipped < self.least

    @property
    def may_be_vertical(self) -> bool:
        """Whether a Chinese or Japanese reply fails to match. Its columns look like rows too."""
        letters = self.claim.letters
        is_unmatched = self.spare.sum() > len(letters) / 2
        return bool(is_unmatched and sum(map(is_unspaced, letters)) > len(letters) / 2)

    @property
    def is_whole(self) -> bool:
        return max(self.skipped, self._surplus) < self.least

    @property
    def can_judge(self) -> bool:
        """False for handwriting and unknown scripts, where the recogniser reads too little."""
        if self.claim.is_foreign:
            return False
        seen = self.witness.seen.values()
        if self._weakness > _TOO_WEAK and sum(len(s.letters) >= DISTINCT for s in seen) > 3:
            return False
        if self.skipped > 4 * _LINE and self._weakness < blame.WEAK:
            return True
        # Illegible print matters only as far as the reply may be its transcription.
        is_silent = not self.claim.letters and self._printed < self.least
        return bool(
            min(self._illegible, np.inf if is_silent else self.spare.sum()) <= self._printed
        )

    def _piece_weights(self) -> NDArray[np.float64]:
        """Readers rightly leave out running heads, and the labels of figures."""
        claim, weights = self.claim, []
        has_table = Kind.TABLE in claim.kinds
        for piece, is_cell in zip(self.witness.pieces, self.witness.in_grid, strict=True):
            if piece.marginal or claim.in_figure(piece.box):
                weights.append(0.0)
            elif piece.line_strokes >= LABEL_STROKES:
                weights.append(1.0)
            elif WHOLE_PAGE in claim.figures:
                weights.append(0.15)
            else:
                weights.append(0.7 if has_table or is_cell else 0.4)
        # A reader that calls a page of prose a figure has skipped it.
        lines = np.array([piece.line_strokes for piece in self.witness.pieces])
        prose = lines > 1.5 * LABEL_STROKES
        if np.count_nonzero(prose & (np.array(weights) == 0)) > max(20, 0.7 * len(weights)):
            return np.maximum(weights, prose)
        return np.array(weights)
