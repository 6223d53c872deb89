"""Telling a model that is stuck from a page that repeats itself.

Both look alike for a while, so each kind of repetition has its own allowance: little for the same
words over again, and more than a page can hold for rows and numbered lines.
"""

import re
from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise

_GLANCE = 8_000
"""How much of a reply's end is checked first, in characters."""
_WINDOW = 48_000
"""How much is checked if that end is repetitive. It holds `_MOST_LINES` rows."""
_PROBE = 240
"""An ending this long must have occurred before for anything to count as repeated."""
_UNFINISHED_TAG = 60
_STRIDE = 500

_MOST_LINES = 320
_MOST_EQUAL_ROWS = 100
_LONGEST_FILLER = 1_500
_LONGEST_FIGURES = 4_000
# Pairs of repeats and characters. Reaching both of any pair is a loop.
_SAME_WORDS = ((40, 1_000), (12, 2_000), (5, 4_000))
_SAME_BUT_NUMBERS = ((100, 6_000), (40, 10_000))

_BOX = re.compile(
    r"<\|(?:ref|det)\|>.{0,200}?<\|/det\|>|<BLOCK>.{0,80}?<FORK>|(?:<loc_\d+>){4}"
    r"|!\[[\w+]*\]\([\d, ]+\)|<div data-(?:bbox|label)=[^<>]{0,80}>"
    r'|\{\s*"bbox":[^{}"]{0,120}"category":\s*"[\w-]{0,40}"(?:,\s*"(?:text|content)":)?'
    r'|<img src=\\?"images/bbox_[^<>]{0,40}>'
)
_ROW_END = re.compile(r"</tr>|<nl>|</li>|</p>|<br/>|\\n(?![a-z])")
"""The last is a line's end inside a JSON string."""
_CELL = re.compile(r"\s{0,16}<(?:t[dh]\b[^<>]{0,40}|[feulx]cel|[cr]hed)>")
_TAG = re.compile(r"</?\w+>")
_BLANK_LINES = re.compile(r"\n\s+")
_NUMBER = re.compile(r"\d{1,18}")
_PHRASE = re.compile(r"[^\W\d_]\D{23}")
_LETTER = re.compile(r"[^\W\d_]")


@dataclass(frozen=True)
class _Run:
    """A text's ending, as one piece over and over."""

    piece: str
    repeats: int

    @property
    def span(self) -> int:
        return len(self.piece) * self.repeats

    @property
    def lines(self) -> int:
        return self.piece.count("\n") * self.repeats

    @property
    def has_words(self) -> bool:
        return bool(_LETTER.search(self.piece))

    @property
    def is_rows(self) -> bool:
        return "|" in self.piece and "\n" in self.piece

    def reaches(self, limits: tuple[tuple[int, int], ...]) -> bool:
        return any(self.repeats >= repeats and self.span >= span for repeats, span in limits)


def is_looping(text: str) -> bool:
    """Whether `text` ends in a loop. It reads a bounded tail, so it suits a growing reply."""
    if len(text) >= _LONGEST_FILLER and text[-_LONGEST_FILLER:].isspace():
        return True
    # Nearly every reply is cleared here: its latest words have not been seen before.
    phrase = _PHRASE.search(text[-_PROBE:])
    if phrase and text[-_GLANCE:].count(phrase[0]) < 2:
        return False
    content = _content(text[-_GLANCE:])
    if len(text) > _GLANCE and _is_suspect(content):
        content = _content(text[-_WINDOW:])
    return _is_runaway_line(content.rpartition("\n")[2]) or _ends_in_loop(content)


def has_loop(text: str) -> bool:
    """Whether a whole text loops anywhere, even if it finds its way out again."""
    ends = range(len(text), _STRIDE, -_STRIDE)
    return any(is_looping(text[max(0, end - _WINDOW) : end]) for end in ends)


def _content(text: str) -> str:
    """The text without coordinates, with a line for each block or row and a bar for each cell."""
    text = _ROW_END.sub("\n", _CELL.sub(" | ", _BOX.sub("\n-", text)))
    text = _TAG.sub("", text).replace("&nbsp;", "__")
    return _BLANK_LINES.sub("\n", text)[:-_UNFINISHED_TAG]


def _is_suspect(content: str) -> bool:
    return len(content) < _GLANCE // 4 or _final_run(_NUMBER.sub("0", content)).repeats > 1


def _ends_in_loop(content: str) -> bool:
    if _is_exact_loop(_final_run(content)):
        return True
    run = _final_run(_NUMBER.sub("0", content))
    if run.lines >= _MOST_LINES:
        return run.has_words or _is_predictable(_numbers(content[-run.span :]))
    return run.has_words and not run.is_rows and run.reaches(_SAME_BUT_NUMBERS)


def _is_exact_loop(run: _Run) -> bool:
    if not run.has_words:
        return run.lines >= _MOST_LINES
    return run.repeats >= _MOST_EQUAL_ROWS if run.is_rows else run.reaches(_SAME_WORDS)


def _is_runaway_line(line: str) -> bool:
    """Whether a line without words has gone on too long to be a rule or a row of figures."""
    if len(line) < _LONGEST_FILLER or _LETTER.search(line, len(line) - _LONGEST_FILLER):
        return False
    numbers = _numbers(line[-_LONGEST_FILLER:])
    if not numbers:
        return _final_run(line).span >= _LONGEST_FILLER
    if not _is_predictable(numbers):
        return False
    counted = sum(after == before + 1 for before, after in pairwise(sorted(set(numbers))))
    counter_among_constants = 30 <= counted <= len(numbers) // 2 and "|" not in line
    return counter_among_constants or len(line) >= _LONGEST_FIGURES


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in _NUMBER.findall(text)]


def _is_predictable(numbers: list[int]) -> bool:
    """Whether nearly every number repeats a recent one or counts on from it."""
    expected = sum(
        not {number, number - 1}.isdisjoint(numbers[max(0, place - 16) : place])
        for place, number in enumerate(numbers)
    )
    return expected >= 0.95 * len(numbers)


def _final_run(text: str) -> _Run:
    """Find the piece that the text ends by repeating, and how often it does."""
    earlier = text.rfind(text[-_PROBE:], 0, -1)
    if earlier < 0 or not text:
        return _Run("", 0)
    period = len(text) - _PROBE - earlier
    start = bisect_left(
        range(earlier), True, key=lambda at: text[at:-period] == text[at + period :]
    )
    return _Run(text[-period:], (len(text) - start) // period)
