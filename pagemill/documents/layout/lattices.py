"""Frames that may hold a table: rules that meet, and level rules of one width."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from pagemill.documents.layout import gutters
from pagemill.documents.layout.labels import CAPTION
from pagemill.documents.layout.pieces import Rect, Text
from pagemill.documents.layout.rows import rows


def lattices(rules: Sequence[Rect], em: float) -> list[Rect]:
    """The outline of each connected set of level and upright rules, from the smallest."""
    slack = 0.3 * em
    level = [rule for rule in rules if rule.width >= rule.height]
    upright = [rule for rule in rules if rule.width < rule.height]
    found = []
    while upright:
        fresh = [upright.pop()]
        connected = list(fresh)
        while fresh:
            crossing, level = _meeting(level, fresh, slack)
            fresh, upright = _meeting(upright, crossing, slack)
            connected += crossing + fresh
        if len(connected) > 1:
            found.append(Rect.around(connected))
    return sorted(found, key=lambda rect: rect.area)


def ladders(rules: Sequence[Rect], phrases: Sequence[Text], em: float) -> Iterator[Rect]:
    """Stretches between three or more level rules of one width that hold no paragraph."""
    level = sorted((rule for rule in rules if rule.width > 8 * em), key=lambda rule: rule.y)
    while level:
        top = level[0]
        alike = [rule for rule in level if max(abs(rule.x0 - top.x0), abs(rule.x1 - top.x1)) < em]
        level = [rule for rule in level if rule not in alike]
        run = [top]
        for above, below in pairwise(alike):
            slab = Rect.around([above, below])
            inside = [p for p in phrases if slab.y0 < p.y < slab.y1 and slab.shared_width(p) > 0]
            if not _may_be_rows(inside, slab, em):
                if len(run) > 2:
                    yield Rect.around(run)
                run = []
            run.append(below)
        if len(run) > 2:
            yield Rect.around(run)


def _may_be_rows(phrases: list[Text], slab: Rect, em: float) -> bool:
    if any(phrase.x0 < slab.x0 - em or phrase.x1 > slab.x1 + em for phrase in phrases):
        return False
    lines = rows(phrases)
    single = [line for line in lines if not gutters.gaps(line, 0.7 * em)]
    wide = sum(Rect.around(line).width > 0.7 * slab.width for line in single)
    caption = any(CAPTION.match(line[0].text) for line in single)
    airy = slab.height > 3.5 * em * (len(lines) + 0.5)
    return wide < 2 and not caption and not airy and (len(single) < len(lines) or len(lines) < 2)


def _meeting(rules: list[Rect], others: list[Rect], slack: float) -> tuple[list[Rect], list[Rect]]:
    """The rules that touch one of the others, and the rest."""
    reaches = [(o.x0 - slack, o.y0 - slack, o.x1 + slack, o.y1 + slack) for o in others]
    parts: tuple[list[Rect], list[Rect]] = [], []
    for rule in rules:
        meets = any(
            x0 < rule.x1 and rule.x0 < x1 and y0 < rule.y1 and rule.y0 < y1
            for x0, y0, x1, y1 in reaches
        )
        parts[not meets].append(rule)
    return parts
