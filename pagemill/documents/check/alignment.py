"""Lays a reply against the print, from the few pieces that have been read.

A piece that is found in the reply is an anchor. If the reply has as many letters between two
anchors as the page has between those pieces, the stretch is taken to agree without being read.
"""

import math
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

import numpy as np
from rapidfuzz import fuzz

from pagemill.documents.check.letters import Claim, Kind
from pagemill.documents.check.witness import Witness

Span = tuple[int, int]

DISTINCT = 10
"""From this many letters, a match is unlikely to be chance."""
_STRONG, _WEAK, _IN_PLACE = 80, 72, 58
"""The least similarity for a match: to anchor, anywhere, and where its neighbours expect it."""
_MOST_SLACK = 100


class State(IntEnum):
    """What became of a piece of print."""

    AGREED = 0
    """It is in the reply, or in a stretch that agrees."""
    OPEN = 1
    """It is unread, in a stretch that does not agree."""
    MISSING = 2
    ILLEGIBLE = 3
    MIRRORED = 4


@dataclass(frozen=True)
class Gap:
    """Unread pieces that would help to explain a disagreement."""

    pieces: range
    letters: float


class Alignment:
    def __init__(self, witness: Witness, claim: Claim, optional: np.ndarray) -> None:
        """`optional` marks the pieces that the reply may leave out."""
        self._witness, self._claim, self._optional = witness, claim, optional
        self.sizes = witness.sizes
        self._weakness = witness.weakness
        self._before = np.r_[0, np.cumsum(self.sizes)]
        self._free = claim.letters
        """The reply, blanked out where a piece has been found."""
        self.spans: dict[int, Span] = {}
        """Where in the reply each piece was found."""
        self.states = np.full(len(self.sizes), State.OPEN)
        self.covered = np.zeros(len(claim.letters), bool)
        """The reply's letters that print accounts for."""
        self.joints: Counter[int] = Counter()
        """On how many sides each piece borders a stretch that agrees."""
        self.overlooked = 0.0
        """By how much the print of the stretches that agree exceeds their text."""
        self._locate()
        self._join()
        self._recover()
        self.gaps = self._spread()

    def _locate(self) -> None:
        seen = self._witness.seen
        read = [index for index in seen if seen[index].letters and not seen[index].mirrored]
        read.sort(key=lambda index: (self._optional[index], index))
        for index in read:
            if len(seen[index].letters) >= DISTINCT:
                self._find(index, _STRONG, _STRONG)
        for index in read:
            if index not in self.spans and (seen[index].legible or len(seen[index].letters) > 3):
                distinct = len(seen[index].letters) >= DISTINCT
                self._find(index, *((_IN_PLACE, _WEAK) if distinct else (70, 85)))
        for index, piece in seen.items():
            lost = State.MISSING if piece.legible else State.ILLEGIBLE
            lost = State.MIRRORED if self._witness.is_show_through(index) else lost
            self.states[index] = State.AGREED if index in self.spans else lost

    def _find(self, index: int, least_in_place: int, least_anywhere: int) -> None:
        """Look where the anchors on either side expect the piece, and then everywhere."""
        seen = self._witness.seen[index]
        length = len(seen.letters)
        earlier = max((other for other in self.spans if other < index), default=-1)
        later = min((other for other in self.spans if other > index), default=len(self.sizes))
        ahead, behind = self._between(earlier, index), self._between(index, later)
        best: tuple[float, int, int] | None = None
        places = self._span(earlier)[1] + ahead, self._span(later)[0] - behind - length
        if abs(places[0] - places[1]) > self._tolerance(ahead + behind) and min(ahead, behind) > 5:
            least_in_place = least_anywhere
        windows = [
            (places[0], self._tolerance(ahead), least_in_place, 8),
            (places[1], self._tolerance(behind), least_in_place, 8),
            (0, len(self._free), least_anywhere, 0),
        ]
        for place, reach, least, bonus in windows[: 3 if seen.legible or length >= DISTINCT else 2]:
            start = max(0, int(place - reach))
            window = self._free[start : max(0, int(place + length + reach))].ljust(length + 1)
            match = fuzz.partial_ratio_alignment(seen.letters, window, score_cutoff=least)
            if match and (best is None or match.score + bonus > best[0]):
                best = match.score + bonus, start + match.dest_start, start + match.dest_end
            if best and best[0] >= 100:
                break
        if best:
            start, end = self.spans[index] = best[1], min(best[2], len(self._free))
            # Neighbours may share a letter or two at their ends.
            start, end = (start + 2, end - 2) if length >= DISTINCT else (start, end)
            self._free = (
                self._free[:start]
                + " " * len(self._free[start:end])
                + self._free[max(start, end) :]
            )

    def _span(self, index: int) -> Span:
        """Also for the start and the end of the page, which are anchors too."""
        edge = 0 if index < 0 else len(self._free)
        return self.spans.get(index, (edge, edge))

    def _between(self, first: int, last: int) -> float:
        return float(self._before[last] - self._before[first + 1])

    def _join(self) -> None:
        """Accept the stretches that agree. No letter of the reply serves two of them."""
        anchors = [-1, *sorted(self.spans), len(self.sizes)]
        for first, last in sorted(pairwise(anchors), key=lambda pair: -self._between(*pair)):
            inside = slice(first + 1, last)
            start, end = self._span(first)[1], self._span(last)[0]
            said = slice(start, max(start, end))
            states, sizes = self.states[inside], self.sizes[inside]
            unsure = self._optional[inside] | (states == State.ILLEGIBLE)
            required = sizes[~unsure & (states != State.MIRRORED)].sum()
            loose = np.count_nonzero(self._claim.kinds[said] >= Kind.LOOSE)
            slack = min(_MOST_SLACK, sizes[unsure].sum())
            reach = self._tolerance(required)
            least = required - reach - loose / 2 + 4 * (State.OPEN in states)
            fits = least <= end - start <= required + slack + reach + loose
            lacks = sizes[~unsure & (states == State.MISSING)].sum() > max(DISTINCT - 1, loose)
            # Two lengths may agree by chance, so most of what was read must agree too.
            illegible = np.count_nonzero((states == State.ILLEGIBLE) & (sizes >= DISTINCT))
            lacks |= illegible > 2 and end - start > 3 * loose + _MOST_SLACK / 2
            if fits and not lacks and self.covered[said].sum() <= reach:
                self.covered[said] = True
                self.overlooked += required - max(0, end - start)
                states[states == State.OPEN] = State.AGREED
                self.joints.update((first, last))
        for index, (start, end) in list(self.spans.items()):
            seen = self._witness.seen[index]
            if not self.joints[index] and len(seen.letters) >= DISTINCT:
                # A match that no neighbour bears out may be a common phrase.
                similarity = fuzz.ratio(seen.letters, self._claim.letters[start:end])
                if similarity < _STRONG or self.covered[start:end].mean() > 0.5:
                    del self.spans[index]
                    self.states[index] = State.MISSING if seen.legible else State.ILLEGIBLE

    def _recover(self) -> None:
        """Look again for missing pieces, now only in the text that nothing accounts for."""
        for start, end in self.spans.values():
            self.covered[start:end] = True
        if not len(missing := np.flatnonzero(self.states == State.MISSING)):
            return
        pairs = zip(self._claim.letters, self.covered.tolist(), strict=True)
        self._free = "".join(" " if is_covered else letter for letter, is_covered in pairs)
        for index in missing.tolist():
            self._find(index, _STRONG, _STRONG)
            if index in self.spans:
                self.states[index] = State.AGREED
                self.covered[slice(*self.spans[index])] = True

    def _spread(self) -> list[Gap]:
        """Let unread pieces share the fate of the read ones around them, and list what is open."""
        gaps = []
        for first, last in pairwise([-1, *sorted(self._witness.seen), len(self.sizes)]):
            if last - first < 2 or self.states[first + 1] != State.OPEN:
                continue
            ends = {int(self.states[end]) for end in (first, last) if 0 <= end < len(self.sizes)}
            letters = self._between(first, last)
            if len(ends) == 1 and ends != {State.AGREED}:
                self.states[first + 1 : last] = ends.pop()
                letters /= 15
            gaps.append(Gap(range(first + 1, last), letters))
        return gaps

    def _tolerance(self, letters: float) -> float:
        """By how many letters an estimate from strokes may be wrong."""
        return 6 + (0.05 + self._weakness) * letters + 0.8 * math.sqrt(max(0, letters))
