"""Places words on ink that nobody could read, by their widths. It works in any script."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, groupby
from statistics import median

import numpy as np
from numpy.typing import NDArray

from pagemill.documents import clock
from pagemill.documents.builtin.line_ink import usual_width
from pagemill.documents.placing.by_letters import Part
from pagemill.documents.placing.printed import PrintedLine
from pagemill.documents.writing_systems import is_right_to_left

Numbers = NDArray[np.float64]

_MOVES = [(1, 1), (1, 2), (1, 3), (1, 4), (1, 5), (2, 1), (3, 1), (1, 0), (0, 1)]
"""How many words may share how many runs of ink. The last two leave a word or a run out."""
_NO_INK, _NO_SPACE, _LINE_BREAK = 2.5, 1.2, 1.2
"""The costs of a word with no ink, of a space that the ink lacks, and of a divided word."""
_SPACE = 0.25
_MOST_CELLS = 60_000_000


@dataclass(frozen=True)
class _Run:
    """Ink between two spaces."""

    line: int
    start: float
    end: float


def fill(
    words: Sequence[str],
    parts: list[list[Part]],
    lines: Sequence[PrintedLine],
    may_lie: Callable[[range, Numbers], NDArray[np.bool_]],
) -> None:
    """Give each stretch of words with no parts the free ink between its neighbours.

    `may_lie` says at which of some points of the page any of some words may stand.
    """
    taken = defaultdict(list)
    for part in (part for own in parts for part in own):
        taken[part.line].append((part.start, part.end))
    free = [_Run(n, *span) for n, line in enumerate(lines) for span in line.free_spans(taken[n])]
    usual = median(line.size for line in lines) if lines else 0
    # A line's own size is uncertain where its script is unknown.
    ems = [
        line.trace.length / (usual if 0.7 < line.size / usual < 1.4 else line.size)
        for line in lines
    ]
    stretches = [
        list(run) for lacks, run in groupby(range(len(words)), lambda n: not parts[n]) if lacks
    ]
    for numbers in (range(stretch[0], stretch[-1] + 1) for stretch in stretches):
        clock.restart()
        own = words[numbers.start : numbers.stop]
        before = parts[numbers.start - 1][-1] if numbers.start else Part("", -1, 0, 0)
        after = parts[numbers.stop][0] if numbers.stop < len(words) else Part("", len(lines), 0, 0)
        leftward = is_right_to_left(" ".join(own))
        runs = _between(free, before, after)
        points = np.array([lines[run.line].trace.at(run.start) for run in runs]).reshape(-1, 2)
        runs = list(compress(runs, may_lie(numbers, points)))
        runs.sort(key=lambda run: (run.line, -run.start if leftward else run.start))
        if not 0 < len(runs) * len(own) < _MOST_CELLS:
            continue
        used: set[_Run] = set()
        for first, count, shared in _aligned(own, runs, ems):
            used.update(shared)
            for index, placed in enumerate(_shared(own[first : first + count], shared, leftward)):
                parts[numbers[first + index]] = placed
        free = [run for run in free if run not in used]


def _between(free: Sequence[_Run], before: Part, after: Part) -> list[_Run]:
    """The runs between two parts, or if the print is in another order, those beside them."""
    low, high = (before.line, before.start), (after.line, after.start)
    if low < high:
        return [run for run in free if low < (run.line, run.start) < high]
    return [
        run
        for run in free
        if (run.line == before.line and run.start > before.start)
        or (run.line == after.line and run.start < after.start)
    ]


def _width(text: str) -> float:
    return max(0.2, sum(map(usual_width, text)))


def _aligned(
    words: Sequence[str], runs: Sequence[_Run], ems: Sequence[float]
) -> Iterator[tuple[int, int, Sequence[_Run]]]:
    """The cheapest pairing, as a first word, a number of words, and the runs that they share."""
    expected = np.array([_width(word) for word in words])
    line, start, end = np.array([(run.line, run.start, run.end) for run in runs]).T
    unit = np.array(ems)[line.astype(int)]
    widths = (end - start) * unit
    gaps = np.maximum(start[1:] - end[:-1], start[:-1] - end[1:]) * unit[1:]
    gaps[np.diff(line) != 0] = np.nan
    scales = {0.95}
    if len(words) > 3:  # Scripts and faces differ in width.
        ratios = widths.sum() / expected.sum(), widths.mean() / expected.mean()
        scales = {round(ratio, 2) for ratio in ratios if 0.5 < ratio < 1.8} or scales
    _, moves = min((_costs(expected * k, widths, gaps) for k in scales), key=lambda c: c[0])
    word, run = len(words), len(runs)
    while word and run:
        count, spanned = _MOVES[moves[word, run]]
        word, run = word - count, run - spanned
        if count and spanned:
            yield word, count, runs[run : run + spanned]


def _costs(expected: Numbers, widths: Numbers, gaps: Numbers) -> tuple[float, NDArray[np.int8]]:
    """Dynamic programming, a word at a time. A gap is NaN at the end of a line."""
    ink = np.r_[0, np.cumsum(widths)]
    space = np.r_[0, np.cumsum(np.nan_to_num(gaps, nan=-0.3))]
    joins = np.r_[0, np.cumsum(np.nan_to_num(0.2 + 3 * gaps, nan=_LINE_BREAK))]
    skips = np.r_[0, np.cumsum(0.3 + 0.5 * np.minimum(widths, 2))]
    moves = np.zeros((len(expected) + 1, len(ink)), np.int8)
    rows = [skips]
    for word in range(1, len(expected) + 1):
        options = np.full((len(_MOVES) - 1, len(ink)), np.inf)
        options[-1] = rows[-1] + _NO_INK
        for move, (count, spanned) in enumerate(_MOVES[:-2]):
            if count <= word and spanned < len(ink):
                wanted = expected[word - count : word].sum() + _SPACE * (count - 1)
                first, last = slice(len(ink) - spanned), slice(spanned - 1, None)
                found = ink[spanned:] - ink[first] + space[last] - space[first]
                misfit = abs(found - wanted) / (0.3 + 0.12 * wanted)
                cost = misfit + joins[last] - joins[first] + _NO_SPACE * (count - 1)
                options[move, spanned:] = rows[-count][first] + cost
        own = options.min(axis=0) - skips
        best = np.minimum.accumulate(own)
        moves[word] = np.where(best < own, len(_MOVES) - 1, options.argmin(axis=0))
        rows = [*rows[-2:], best + skips]
    return float(rows[-1][-1]), moves


def _shared(words: Sequence[str], runs: Sequence[_Run], leftward: bool) -> Iterator[list[Part]]:
    """Divide one run among several words, or one word among the lines of several runs."""
    if len(words) > 1:
        (run,) = runs
        edges = np.cumsum([0, *(_width(word) + _SPACE for word in words)])
        shares = np.stack([edges[:-1], edges[1:] - _SPACE], axis=1) / (edges[-1] - _SPACE)
        for word, own in zip(words, 1 - shares[:, ::-1] if leftward else shares, strict=True):
            yield [Part(word, run.line, *(run.start + own * (run.end - run.start)).tolist())]
        return
    by_line = [list(own) for _, own in groupby(runs, lambda run: run.line)]
    spans = [(own[0].line, min(r.start for r in own), max(r.end for r in own)) for own in by_line]
    lengths = np.cumsum([0, *(end - start for _, start, end in spans)])
    cuts = np.round(len(words[0]) * lengths / lengths[-1]).astype(int)
    texts = [words[0][cuts[index] : cuts[index + 1]] for index in range(len(spans))]
    yield [Part(text, *span) for text, span in zip(texts, spans, strict=True) if text]
