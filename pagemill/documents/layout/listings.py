"""Code listings, which keep their lines, blank lines and spacing."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from statistics import median

from pagemill.documents.layout.pieces import AtomicBlock, PageWords, Piece, Rect, Text, texts
from pagemill.documents.layout.rows import is_number, rows

_MOST_BLANK_LINES = 3


def with_listings(page: PageWords, pieces: Sequence[Piece]) -> list[Piece]:
    """Replace each run of lines that are wholly in fixed-width type with one block of code."""
    if page.typewritten or not any(word.monospaced for word in page.words):
        return list(pieces)
    found = list(pieces)
    painted = sorted(texts(pieces), key=lambda phrase: phrase.order)
    prose = [phrase for phrase in painted if not phrase.monospaced]

    def is_code(phrase: Text) -> bool:
        return phrase.monospaced and not any(
            other.shared_height(phrase) > 0.5 * phrase.size
            and other.shared_width(phrase) > -phrase.size
            for other in prose
        )

    for run in (list(run) for code, run in groupby(painted, is_code) if code):
        for lines in _unbroken(rows(run)):
            held = [phrase for line in lines for phrase in line]
            figures = sum(is_number(phrase.text) for phrase in held) > 0.5 * len(held)
            extent = Rect.around(held)
            if len(lines) > 1 and not figures and not any(map(extent.holds, prose)):
                found = [piece for piece in found if piece not in held]
                found.append(AtomicBlock(*extent.box, "code", _listing(lines)))
    return found


def _unbroken(lines: list[list[Text]]) -> list[list[list[Text]]]:
    runs = [[lines[0]]]
    for above, below in pairwise(lines):
        if below[0].y - above[0].y > 1.4 * (_MOST_BLANK_LINES + 1) * below[0].size:
            runs.append([])
        runs[-1].append(below)
    return runs


def _listing(lines: list[list[Text]]) -> str:
    phrases = [phrase for line in lines for phrase in line]
    left, pitch = min(p.x0 for p in phrases), median(p.width / len(p.text) for p in phrases)
    steps = [below[0].y - above[0].y for above, below in pairwise(lines)]
    size = median(phrase.size for phrase in phrases)
    leading = max(size, min(*steps, 1.7 * size))
    text = ""
    for line, step in zip(lines, [0, *steps], strict=True):
        written = ""
        for phrase in line:
            column = min(400, round((phrase.x0 - left) / max(pitch, 0.1)))
            written = written.ljust(max(column, len(written) + bool(written))) + phrase.text
        text += "\n" * max(bool(text), round(step / leading)) + written
    return text
