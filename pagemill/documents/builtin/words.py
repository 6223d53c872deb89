"""The built-in reader's lines as placed words, with the frame that makes them level."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from pagemill.documents.builtin.lines import Line, Word
from pagemill.documents.formats.page import DocumentPage
from pagemill.documents.layout.frame import Frame
from pagemill.documents.layout.pieces import Text
from pagemill.documents.writing_systems import is_unspaced

_LEVEL = 20
_CLOSING = re.compile(r"[;:!?,][\"'’”)]?")


def levelling_frame(page: DocumentPage, lines: Sequence[Line], expected: int) -> Frame:
    """Find the turn and skew that level most lines. The `expected` turn is favoured."""
    votes: Counter[int] = Counter({expected: 4})
    for line in lines:
        votes[round(-line.angle / 90) % 4 * 90] += len(line.text)
    turn = max(votes, key=lambda turn: votes[turn] * (2 if turn == expected else 1))
    tilts = [_tilt(line, turn) for line in lines if line.trace.length > 6 * line.size]
    skew = median([tilt for tilt in tilts if abs(tilt) < 45] or [0])
    return Frame(page.width, page.height, turn, -skew if abs(skew) > 0.1 else 0)


def is_vertical(lines: Sequence[Line], frame: Frame, expected: int) -> bool:
    """Whether the lines are columns of Chinese or Japanese on a page that is upright."""
    text = "".join(line.text for line in lines)
    return (frame.turn + 90) % 360 == expected and 2 * sum(map(is_unspaced, text)) > len(text)


def placed_words(lines: Sequence[Line], frame: Frame, first: int = 0) -> list[Text]:
    """Turn lines into words, from top to bottom, with `order` counting from `first`."""
    if not lines:
        return []
    weighted = [line for line in lines for _ in range(1 + len(line.text) // 10)]
    usual, stroke = median(line.size for line in weighted), median(line.stroke for line in weighted)
    words: list[Text] = []
    for line in sorted(lines, key=lambda line: frame.point(*line.trace.at(0.5))[1]):
        # Estimates wobble, most of all for a few letters.
        slack = 1.22 if len(line.text) > 5 else 1.5
        size = usual if 1 / slack < line.size / usual < slack else line.size
        bold = line.stroke > 1.22 * stroke * max(1, size / usual) and len(line.text) > 3
        smallish = line.size < 0.93 * usual
        for word in _line_words(line, frame, size):
            words.append(replace(word, order=first + len(words), bold=bold, smallish=smallish))
    return words


def _line_words(line: Line, frame: Frame, size: float) -> list[Text]:
    def point(share: float) -> tuple[float, float]:
        x, y = frame.point(*line.trace.at(share))
        return float(x), float(y)

    tilt = _tilt(line, frame.turn + frame.skew)
    if abs(tilt) > _LEVEL:
        xs, ys = zip(point(line.words[0].start), point(line.words[-1].end), strict=True)
        box = min(xs) - size / 2, min(ys) - size / 2, max(xs) + size / 2, max(ys) + size / 2
        return [Text(*box, line.text, size, tilt=tilt)]
    y = point(0.5)[1]
    return [
        Text(point(word.start)[0], y - size / 2, point(word.end)[0], y + size / 2, word.text, size)
        for word in _tidied(line.words)
    ]


def _tidied(words: Sequence[Word]) -> list[Word]:
    """Attach punctuation to its word. Old print sets a thin space there, read as a full one."""
    tidy: list[Word] = []
    for word in words:
        text = word.text.replace("''", '"')
        if tidy and (_CLOSING.fullmatch(text) or tidy[-1].text in ("“", "‘", "(")):
            tidy[-1] = Word(tidy[-1].text + text, tidy[-1].start, word.end)
        else:
            tidy.append(replace(word, text=text))
    return tidy


def _tilt(line: Line, turn: float) -> float:
    return (line.angle + turn + 180) % 360 - 180
