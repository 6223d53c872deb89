"""Words into phrases, and phrases into rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from pagemill.documents.layout.pieces import Mark, Rect, Text, usual_size
from pagemill.documents.writing_systems import (
    SUPERSCRIPTS,
    has_right_to_left,
    is_right_to_left,
    is_unspaced,
)

BULLET = "[•◦▪▫■□●○‣⁃·∙◆◇❖➢➤►▶‒✓✔❑☐☑☒✗✘◉◯◼◻⬛⬜⚫⚪▣]"
NUMBERING = r"\(?(?:\d{1,3}|[a-zA-Z]|[ivx]{1,5}|[IVX]{1,5})[.)]|\[\d{1,3}\]"
FORMULA_NUMBER = re.compile(r"\((?:[A-Z]\.?)?\d{1,3}(?:\.\d{1,3})*[a-z]?\)")
_MARKER = re.compile(rf"{BULLET}|[-–*]|{NUMBERING}")
_NUMBER = re.compile(r"[-−–+±<>≤≥~($€£¥ ]*\d[\d.,:/ ]*(?:[-–]\d[\d.,]*)?[%)*†a-c]{0,3}|[-–—]")
_LEADER = re.compile(r"(?:[.·…] ?){5,}")
_CURRENCY = ("$", "€", "£", "¥")


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def phrases(words: Sequence[Text], rules: Sequence[Rect]) -> list[Text]:
    """Join words that follow each other closely. A phrase never crosses a gutter or a rule."""
    walls = [rule for rule in rules if rule.height > rule.width]
    groups: list[list[Text]] = []
    for word in _without_leaders(_with_initials(words)):
        if groups and _continues(groups[-1], word) and not _parted(groups[-1][-1], word, walls):
            groups[-1].append(word)
        else:
            groups.append([word])
    return [joined(group) for group in groups]


def rows(pieces: Iterable[Text]) -> list[list[Text]]:
    """Group pieces into rows from top to bottom, each from left to right."""
    found: list[list[Text]] = []
    anchors: list[Text] = []
    for piece in sorted(pieces, key=lambda piece: piece.y):
        if (
            anchors
            and piece.tilt == anchors[-1].tilt
            and _level(anchors[-1], piece)
            and not any(_collide(piece, other) for other in found[-1])
        ):
            found[-1].append(piece)
            anchors[-1] = max(anchors[-1], piece, key=lambda text: len(text.text))
        else:
            found.append([piece])
            anchors.append(piece)
    return [sorted(row, key=lambda piece: piece.x0) for row in found]


def joined(row: Sequence[Text]) -> Text:
    """Pieces of one row as one, in the order that they are read."""
    if len(row) == 1:
        return row[0]
    main = max(row, key=lambda piece: len(piece.text))
    ordered = _reading_order(
        sorted((_raised(piece, main) for piece in row), key=lambda piece: piece.x0)
    )
    text = ordered[0].text + "".join(_space(a, b) + b.text for a, b in pairwise(ordered))
    length = sum(len(piece.text) for piece in row)
    return replace(
        main,
        x0=min(piece.x0 for piece in row),
        x1=max(piece.x1 for piece in row),
        text=text,
        size=usual_size(row),
        order=min(piece.order for piece in row),
        bold=sum(len(piece.text) for piece in row if piece.bold) > 0.9 * length,
        opens_bold=ordered[0].bold or ordered[0].opens_bold,
        monospaced=all(piece.monospaced for piece in row),
        maths=sum(piece.maths for piece in row),
        marks=tuple(_marks(ordered, text)) if any(piece.marks for piece in row) else (),
    )


def _marks(pieces: Sequence[Text], text: str) -> Iterable[Mark]:
    """The pieces' marks, at their places in the text that joins them."""
    start = 0
    for piece in pieces:
        start = text.find(piece.text, start)
        for mark in piece.marks:
            yield Mark(start + mark.start, start + mark.end, mark.kind, mark.target)
        start += len(piece.text)


def _raised(piece: Text, line: Text) -> Text:
    """Make a raised digit a superscript. A note's mark may be painted apart from its line."""
    raised = piece.size < 0.85 * line.size and piece.y1 < line.y1 - 0.25 * line.size
    mark = raised and piece.text.isdigit()
    return replace(piece, text=piece.text.translate(SUPERSCRIPTS)) if mark else piece


def _with_initials(words: Sequence[Text]) -> list[Text]:
    """Put a large initial letter, which stands beside several lines, back on its word."""
    found, usual = list(words), usual_size(words)
    for initial in words:
        if len(initial.text) != 1 or not initial.text.isupper() or initial.size < 2 * usual:
            continue
        beside = [
            word
            for word in found
            if word.size < 0.6 * initial.size
            and abs(word.x0 - initial.x1) < word.size
            and initial.y0 < word.y < initial.y1
        ]
        if len(beside) > 1 and initial in found:
            first = min(beside, key=lambda word: word.y)
            found[found.index(first)] = replace(
                first, x0=initial.x0, text=initial.text + first.text
            )
            found.remove(initial)
    return found


def _without_leaders(words: Sequence[Text]) -> Iterable[Text]:
    """Drop the dots that lead from an entry to its figure."""
    for dotted, group in groupby(words, lambda word: not word.text.strip(".·…")):
        run = list(group)
        if dotted and sum(len(word.text) for word in run) >= 5:
            continue
        for word in run:
            leader = _LEADER.search(word.text)
            if not leader:
                yield word
                continue
            before, after = word.text[: leader.start()], word.text[leader.end() :]
            if before:
                end = min(word.x, word.x0 + len(before) * word.size / 2)
                yield replace(word, text=before, x1=end)
            if after:
                start = max(word.x, word.x1 - len(after) * word.size / 2)
                yield replace(word, text=after, x0=start)


def _continues(group: list[Text], word: Text) -> bool:
    last = group[-1]
    if last.tilt or word.tilt or not _level(last, word):
        return False
    gap = -last.shared_width(word) / max(last.size, word.size)
    if gap < -0.6 or (word.x < last.x and not has_right_to_left(last.text + word.text)):
        return False
    if len(group) == 1 and last.text in _CURRENCY and is_number(word.text):
        return gap < 6
    if len(group) == 1 and _MARKER.fullmatch(last.text) and not is_number(word.text):
        return gap < 3
    if is_number(last.text) and is_number(word.text):
        return gap < 0.45
    return gap < (0.9 if last.monospaced and word.monospaced else 0.7)


def _parted(first: Text, second: Text, walls: Sequence[Rect]) -> bool:
    slack = 0.15 * first.size
    left, right = min(first.x1, second.x1) - slack, max(first.x0, second.x0) + slack
    y = first.y
    return any(wall.y0 < y < wall.y1 and left < wall.x < right for wall in walls)


def _level(first: Text, second: Text) -> bool:
    return first.shared_height(second) > 0.45 * min(first.height, second.height)


def _collide(first: Text, second: Text) -> bool:
    return first.shared_width(second) > 1.5 * max(first.size, second.size)


def _space(first: Text, second: Text) -> str:
    gap = -first.shared_width(second) / max(first.size, second.size)
    if first.monospaced and second.monospaced and gap > 1.5:
        return " " * round(gap / 0.6)
    unspaced = is_unspaced(first.text[-1]) and is_unspaced(second.text[0])
    touching = abs(gap) < 0.08 and abs(first.order - second.order) > 1
    return "" if touching or (unspaced and gap < 0.7) else " "


def _reading_order(row: list[Text]) -> list[Text]:
    """Reverse runs of right-to-left words, and the whole row if they dominate it."""
    flags = [has_right_to_left(piece.text) for piece in row]
    if not any(flags):
        return row
    base = is_right_to_left("".join(piece.text for piece in row))
    strong = [
        flag if flag or any(map(str.isalpha, piece.text)) else None
        for flag, piece in zip(flags, row, strict=True)
    ]
    directions = []
    for place, direction in enumerate(strong):
        before = next((flag for flag in reversed(strong[: place + 1]) if flag is not None), base)
        after = next((flag for flag in strong[place:] if flag is not None), base)
        directions.append(
            direction if direction is not None else before if before == after else base
        )
    runs = [
        [piece for piece, _ in run][:: -1 if backwards else 1]
        for backwards, run in groupby(zip(row, directions, strict=True), lambda pair: pair[1])
    ]
    return [piece for run in runs[:: -1 if base else 1] for piece in run]
