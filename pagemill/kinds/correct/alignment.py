"""Lining a reply up with its chunk: where the copy begins and ends, and what differs in it."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from pagemill.kinds.correct.chunks import IDEOGRAPHS, UNSPACED_ALPHABETS

_PROBE = 48
"""Characters from each end of the chunk that are looked for in the reply."""
_OPENING = 20
_FOUND, _SAME = 60, 90
_NEAR = 12
_PASSAGE = 10
_MOST_WORDS_REFITTED = 60
_WIDE_GAP = re.compile(r"\s\s+")
_UNSPACED = f"{IDEOGRAPHS}{UNSPACED_ALPHABETS}"
_WORD_EDGE = re.compile(rf"\s|(?=[{_UNSPACED}])|(?<=[{_UNSPACED}])")
_WORD = re.compile(f"[{_UNSPACED}]|[^ {_UNSPACED}]+")
_HAS_UNSPACED = re.compile(f"[{_UNSPACED}]")


class Edit(NamedTuple):
    """A change to whole words: `old`, from `start` to `end` of the flat chunk, becomes `new`."""

    start: int
    end: int
    old: str
    new: str

    @property
    def is_gap(self) -> bool:
        """Whether it adds or leaves out a passage."""
        return abs(len(self.new) - len(self.old)) >= _PASSAGE


class Flat:
    """A text made flat: each run of white space is one space, so that layout does not count."""

    def __init__(self, original: str) -> None:
        self.text = " ".join(original.split())
        self._gaps: list[int] = []
        self._shifts = [len(original) - len(original.lstrip())]
        if len(self.text) < len(stripped := original.strip()):
            for gap in _WIDE_GAP.finditer(stripped):
                self._gaps.append(gap.start() + self._shifts[0] - self._shifts[-1])
                self._shifts.append(self._shifts[-1] + len(gap[0]) - 1)

    def origin(self, place: int) -> int:
        """The offset in the original of an offset in `text`."""
        return place + self._shifts[bisect_left(self._gaps, place)]


def trim(chunk: str, reply: str) -> str:
    """Cut a reply's preamble and afterword from its copy of the chunk. Both texts are flat."""
    reply = reply[_copy_start(chunk, reply) :]
    if len(reply) > len(chunk) + _PROBE:
        # An afterword may quote the chunk's last words, so look first where they are due.
        due = reply[: len(chunk) + len(chunk) // 8 + _NEAR]
        if extra := _copy_start(chunk[::-1], due[::-1]):
            return due[:-extra]
    return reply[: len(reply) - _copy_start(chunk[::-1], reply[::-1])]


def edits(chunk: str, reply: str) -> Iterator[Edit]:
    """The differences, each widened to whole words. Both texts are flat."""
    shift = 0
    for run in _runs(_differences(chunk, reply, 0)):
        growth = sum(len(edit.new) - len(edit.old) for edit in run)
        start, end = run[0].start, run[-1].end
        if abs(growth) < _PASSAGE:
            yield from run
        else:
            yield from _around_gap(
                chunk[start:end], reply[start + shift : end + shift + growth], start
            )
        shift += growth


def _runs(differences: Iterator[Edit]) -> Iterator[list[Edit]]:
    run: list[Edit] = []
    for edit in differences:
        if run and edit.start - run[-1].end > _NEAR:
            yield run
            run = []
        run.append(edit)
    if run:
        yield run


def _around_gap(old: str, new: str, start: int) -> Iterator[Edit]:
    """The edits where a passage was added or left out.

    Matching by characters scatters the neighbouring words over such a passage, and the scraps
    look like small repairs. So the passage is taken out whole, where that fits best.
    """
    old_at, new_at = _word_starts(old), _word_starts(new)
    common = min(len(old_at), len(new_at))

    def sides(words: int) -> tuple[int, int, int, int]:
        return old_at[words], old_at[words - common], new_at[words], new_at[words - common]

    def misfit(gap: tuple[int, int, int, int]) -> int:
        before = Levenshtein.distance(old[: gap[0]].rstrip(), new[: gap[2]].rstrip())
        return before + Levenshtein.distance(old[gap[1] :], new[gap[3] :])

    if common > _MOST_WORDS_REFITTED or len(old_at) == len(new_at):
        yield from _differences(old, new, start)
        return
    at, stop, new_start, new_stop = min(map(sides, range(common)), key=misfit)
    yield from _differences(old[:at].rstrip(), new[:new_start].rstrip(), start)
    yield Edit(start + at, start + stop, old[at:stop], new[new_start:new_stop])
    yield from _differences(old[stop:], new[new_stop:], start + stop)


def _word_starts(text: str) -> list[int]:
    return [*(word.start() for word in _WORD.finditer(text)), len(text)]


def _differences(chunk: str, reply: str, offset: int) -> Iterator[Edit]:
    spaced = chunk.isascii() or not _HAS_UNSPACED.search(chunk)
    start = new_start = 0
    changed = False
    for tag, at, stop, new_at, _ in Levenshtein.opcodes(chunk, reply, score_hint=32).as_list():
        if tag != "equal":
            changed = True
        elif edges := _word_edges(chunk, at, stop, spaced):
            first, last = edges
            if changed:
                new = reply[new_start : first - at + new_at]
                yield Edit(offset + start, offset + first, chunk[start:first], new)
            start, new_start, changed = last, last - at + new_at, False
    if changed:
        yield Edit(offset + start, offset + len(chunk), chunk[start:], reply[new_start:])


def _word_edges(text: str, start: int, end: int, spaced: bool) -> tuple[int, int] | None:
    """Where the first word in a stretch ends and where the last one begins."""
    if spaced:
        first = text.find(" ", start, end)
        return (first, text.rfind(" ", start, end) + 1) if first >= 0 else None
    found = list(_WORD_EDGE.finditer(text, start, end))
    return (found[0].start(), found[-1].end()) if found else None


def _copy_start(chunk: str, reply: str) -> int:
    """Find where in the reply its copy of the chunk begins."""
    probe = chunk[:_PROBE]
    opening = chunk[:_OPENING]
    if reply.startswith(opening[:1]) and fuzz.ratio(opening, reply[: len(opening)]) >= _SAME:
        return 0
    room = reply[: max(0, len(reply) - len(chunk) * 3 // 4) + len(probe)]
    found = fuzz.partial_ratio_alignment(probe, room, score_cutoff=_FOUND)
    if not found:
        return 0
    near = range(max(1, found.dest_start - _NEAR), min(len(room), found.dest_start + _NEAR))
    starts = [0, *(at for at in near if _can_start(reply, at))]
    return min(starts, key=lambda at: Levenshtein.distance(probe, reply[at : found.dest_end]))


def _can_start(text: str, place: int) -> bool:
    before = text[place - 1]
    return text[place] != " " and (not before.isalnum() or bool(_HAS_UNSPACED.match(before)))
