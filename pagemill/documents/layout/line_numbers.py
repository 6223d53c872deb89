"""Finds the numbers that count a text's lines in a margin, as in a statute or a manuscript."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from pagemill.documents.layout.pieces import Rect, Text
from pagemill.documents.layout.rows import joined, rows
from pagemill.documents.writing_systems import word_count


def line_numbers(phrases: Sequence[Text], rules: Sequence[Rect]) -> Iterator[list[Text]]:
    """Each run of line numbers, from the top."""
    stacks: list[list[Text]] = []
    for number in sorted(phrases, key=lambda phrase: phrase.y):
        if number.text.isdecimal() and len(number.text) < 5 and not number.tilt:
            stack = next((s for s in stacks if _may_follow(s, number)), None)
            if stack is None:
                stacks.append([number])
            else:
                stack.append(number)
    for stack in stacks:
        if len(stack) > 1 or stack[0].text in ("5", "10", "15", "20"):
            strip = Rect.around(stack)
            level = (rule for rule in rules if rule.width > 5 * strip.width)
            in_table = sum(rule.shared_area(strip) > 0 for rule in level) > len(stack) / 3
            # In a table of contents, a few page numbers may rise evenly by chance.
            odd = (other[0] for other in stacks if len(other) == 1 and int(other[0].text) % 5)
            by_chance = sum(strip.shared_width(number) > 0 for number in odd) > len(stack) + 1
            if not (in_table or by_chance) and any(
                _counts_lines(stack, phrases, side) for side in (1, -1)
            ):
                yield stack


def _may_follow(stack: list[Text], number: Text) -> bool:
    step = int(number.text) - int(stack[-1].text)
    if stack[-1].shared_width(number) <= 0 or number.y < stack[-1].y1:
        return False
    # The first line is often numbered too: 1, 5, 10.
    counted = [int(other.text) for other in stack if other.text != "1"]
    if len(counted) > 1:
        return step == counted[-1] - counted[-2]
    step += not counted and step > 1
    return step == 1 or (step in (2, 3, 4, 5, 10) and int(number.text) % step == 0)


def _counts_lines(stack: list[Text], phrases: Sequence[Text], side: int) -> bool:
    """Whether the numbers stand outside a text on that side (1 is right), and count its lines."""
    strip, em = Rect.around(stack), stack[0].size
    if len(stack) == 1:
        strip.y0 -= 9 * em
    level = [p for p in phrases if strip.y0 < p.y < strip.y1 and p not in stack and not p.tilt]
    if any(phrase.shared_width(strip) > 0 for phrase in level):
        return False
    beside = rows(phrase for phrase in level if side * (phrase.x - strip.x) > 0)
    lines = [row[0 if side > 0 else -1] for row in beside]
    if len(lines) < 3 or (step := int(stack[-1].text) - int(stack[0].text)) < 0:
        return False
    words = median(word_count(line.text) for line in lines)
    skips = step >= 2 * (len(stack) - 1)
    # Ragged lines may end far from the right margin, but so do the entries of a table of contents.
    reach = 8 if side > 0 else 20 if skips and words > 6 else 5
    if -strip.shared_width(Rect.around(lines)) > reach * em:
        return False
    if len(stack) == 1:
        runs_on = stack[0].text == "5" or lines[-1].text[0].islower()
        return side > 0 and len(lines) >= 5 and words > 3 and runs_on
    if skips:
        return words > 2 and 0.7 * step <= len(lines) - 1 <= 1.1 * step
    if len(lines) > 1.25 * len(stack):
        return False
    if all(line.monospaced for line in lines) and not stack[0].monospaced:
        return True
    # A list or a table numbers every line too, but its sentences do not run on.
    lines = lines if words > 4 else [joined(row) for row in beside if len(row) == 1]
    wrapped = sum(b.text[0].islower() and a.text[-1] not in ";." for a, b in pairwise(lines))
    return wrapped > 0.3 * len(beside) and (len(stack) > 9 or (words > 4 and len(stack) > 3))
