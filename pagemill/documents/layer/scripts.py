"""Scripts whose glyphs are not painted in the order, or with the spaces, that they are read in."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from pagemill.core.blocks import Box
from pagemill.documents.layer.glyphs import Glyph
from pagemill.documents.layout.wrapping import WORD_JOINER
from pagemill.documents.writing_systems import has_right_to_left, is_right_to_left

_MIRRORED = str.maketrans("()[]{}<>«»‹›≤≥", ")(][}{><»«›‹≥≤")
_BEFORE_CONSONANT = "िিেৈਿિେெேைെേൈෙ"
"""Indic vowel signs that are drawn before the consonants that they follow."""
_SIGN_FIRST = re.compile(f"(?<![^\\W\\d])(?<![़়਼઼])[{_BEFORE_CONSONANT}][^\\W\\d]")
_VIRAMAS = "्্੍્୍்്්"
_REPHS = ("र्", "র্", "ર્")
_THAI = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")
"""Thai, Lao, Burmese and Khmer, which put spaces between phrases only."""
_SARA_AM = re.compile("(?:\u0e4d([\u0e48-\u0e4b]?)|\u0e33)\u0e32")
_HANGUL = re.compile("[가-힣]")
_KOREAN_ENDING = re.compile(
    "(?:[을를은는의에와과로며고게다서]|에[서는게도]|으[로며]|[습합입됩]?니[다까]|[하되이었였했]?[다며고]"
    "|[하되][는여어지기]|부터|까지)[.,?!]?"
)
_KOREAN_LAST = "은는이가을를에의로와과도고며서다한할된될인등및면게지만여어터께요까수그후"
"""Syllables that most words end in."""


def in_reading_order(words: list[list[Glyph]], shapes: Sequence[Box] = ()) -> list[list[Glyph]]:
    """Join the words near right-to-left text into phrases, with their glyphs in logical order.

    No phrase crosses the side of one of `shapes`, which may be a table's rule.
    """
    backwards_page = is_right_to_left("".join(glyph.text for word in words for glyph in word))
    order = {id(word): place for place, word in enumerate(words)}
    found = []
    for phrase in _phrases(words, shapes):
        text = "".join(glyph.text for word in phrase for glyph in word)
        if not has_right_to_left(text):
            found += [(order[id(word)], word) for word in phrase]
            continue
        clusters = _clusters(phrase[0])
        for word in phrase[1:]:
            last, following = clusters[-1][0], _clusters(word)
            first = following[0][0]
            # Word puts the space after a Latin word on its wrong side.
            after_latin = _direction(last.text) + _direction(first.text) == "RL"
            if first.x0 - last.x1 > 0.1 * last.size or after_latin:
                clusters.append([replace(last, text=" ", marks=(), suspect=None)])
            clusters += following
        logical = _logical(clusters, backwards_page or is_right_to_left(text))
        found.append((min(order[id(word)] for word in phrase), logical))
    return [word for _, word in sorted(found, key=lambda pair: pair[0])]


def _phrases(words: list[list[Glyph]], shapes: Sequence[Box]) -> list[list[list[Glyph]]]:
    """Words that follow each other closely on a line, from left to right."""
    rows: list[list[list[Glyph]]] = []
    baseline = 0.0
    for word in sorted(words, key=lambda word: _widest(word).baseline):
        main = _widest(word)
        if not rows or main.baseline - baseline > 0.45 * main.size:
            rows.append([])
            baseline = main.baseline
        rows[-1].append(word)
    phrases: list[list[list[Glyph]]] = []
    for row in rows:
        y = _widest(row[0]).point(0, 0.3)[1]
        sides = [x for x0, y0, x1, y1 in shapes if y0 < y < y1 for x in (x0, x1)]
        right = -math.inf
        for word in sorted(row, key=lambda word: min(glyph.x0 for glyph in word)):
            left = min(glyph.x0 for glyph in word)
            if left - right > 0.7 * word[0].size or any(right < x < left for x in sides):
                phrases.append([])
            phrases[-1].append(word)
            right = max(glyph.x1 for glyph in word)
    return phrases


def _widest(word: Sequence[Glyph]) -> Glyph:
    return max(word, key=lambda glyph: glyph.x1 - glyph.x0)


def _clusters(word: Sequence[Glyph]) -> list[list[Glyph]]:
    """A word's letters from left to right, each with the marks that sit on it."""
    riders = [glyph for glyph in word if unicodedata.combining(glyph.text[0])]
    bases = sorted((glyph for glyph in word if glyph not in riders), key=lambda g: g.x0 + g.x1)
    clusters = [[base] for base in bases]
    for rider in riders if bases else ():
        x = (rider.x0 + rider.x1) / 2 + 0.1 * rider.size * (rider.x0 == rider.x1)
        min(clusters, key=lambda cluster: max(cluster[0].x0 - x, x - cluster[0].x1)).append(rider)
    return clusters or [riders]


def _logical(clusters: list[list[Glyph]], backwards: bool) -> list[Glyph]:
    """Undo the Unicode bidirectional algorithm for one line."""
    kinds = "".join(_direction(cluster[0].text) for cluster in clusters)
    # A number keeps its separators and signs, and belongs to a Latin word on its left.
    kinds = re.sub(r"-?\$?1(?:[,-]?1)*[$%]?", lambda number: "1" * len(number[0]), kinds)
    kinds = re.sub(r"L[ ,$-]*1[ ,$1-]*(?<=1)|L-|1+(?=L)", lambda run: "L" * len(run[0]), kinds)
    kinds = re.sub(r"L ?\([^R()]+\)", lambda run: "L" * len(run[0]), kinds)
    kinds = re.sub(r"(?<=L)[^RL]+(?=L)", lambda run: "L" * len(run[0]), kinds)
    pattern = r".+" if backwards else r"R(?:[^L]*R)?"
    ordered = list(clusters)
    for stretch in re.finditer(pattern, kinds):
        runs = []
        places = range(*stretch.span())
        for kind, group in groupby(places, lambda p: kinds[p] if kinds[p] in "L1" else "R"):
            run = [clusters[place] for place in group]
            if kind == "R":
                run.reverse()
                for base, *_ in run:
                    base.text = base.text.translate(_MIRRORED)
            runs.append(run)
        ordered[stretch.start() : stretch.end()] = [c for run in reversed(runs) for c in run]
    return [glyph for cluster in ordered for glyph in cluster]


def _direction(text: str) -> str:
    """One character for a glyph's bidirectional class."""
    if text in "%٪‰°":
        return "%"
    if text in "([{":
        return "("
    if text in ")]}":
        return ")"
    kind = unicodedata.bidirectional(text[0])
    classes = {"L": "L", "R": "R", "AL": "R", "EN": "1", "AN": "1", "ET": "$", "ES": "-", "CS": ","}
    return classes.get(kind, " " if text == " " else "?")


def has_visual_order(words: Sequence[Sequence[Glyph]]) -> bool:
    """Whether Indic vowel signs are stored where they are drawn: before their consonant."""
    texts = ["".join(glyph.text for glyph in word) for word in words]
    return any(map(_SIGN_FIRST.search, texts)) and not any(
        len(text) > 1 and text[-1] in _BEFORE_CONSONANT for text in texts
    )


def in_spoken_order(word: list[Glyph]) -> list[Glyph]:
    """Move Indic vowel signs behind their consonants, and a reph before its own."""
    word = list(word)
    for place in reversed(range(len(word) - 1)):
        if word[place].text[0] in _BEFORE_CONSONANT and word[place + 1].text[0].isalpha():
            end = place + 2
            while end < len(word) and _conjoins(word[end - 1], word[end]):
                end += 1
            word.insert(end - 1, word.pop(place))
    for place, glyph in enumerate(word):
        if place and glyph.text[:2] in _REPHS and glyph.x1 - glyph.x0 < 0.05 * glyph.size:
            start = place - 1
            while start and (
                not word[start].text[0].isalpha() or _conjoins(word[start - 1], word[start])
            ):
                start -= 1
            word.insert(start, word.pop(place))
    return word


def _conjoins(first: Glyph, second: Glyph) -> bool:
    return first.text[-1] in _VIRAMAS or unicodedata.combining(second.text[0]) in (7, 9)


def with_sara_am(text: str) -> str:
    """Spell the Thai vowel that is drawn as two glyphs as the one character that it is."""
    return _SARA_AM.sub(lambda found: (found[1] or "") + "\u0e33", text)


def join_broken_words(lines: Sequence[Sequence[Glyph]]) -> None:
    """End each line that breaks inside a Thai phrase or a Korean word with `WORD_JOINER`."""
    breaks = []
    for place, (above, below) in enumerate(pairwise(lines)):
        last, first = above[-1], below[0]
        if first.text < "\u0e00" or abs(first.size - last.size) > 0.1 * last.size:
            continue
        around = (line for line in lines[max(0, place - 3) : place + 4] if line[0].x0 < last.x1)
        edge = max((line[-1].x1 for line in around), default=last.x1)
        full = last.x1 - first.x0 > max(6 * last.size, 0.75 * (edge - first.x0))
        if full and 0.8 < (first.baseline - last.baseline) / last.size < 2.4:
            breaks.append((above, below))
    korean = []
    for above, below in breaks:
        if _THAI.match(above[-1].text) and _THAI.match(below[0].text):
            above[-1].text += WORD_JOINER
        elif _HANGUL.match(below[0].text) and _HANGUL.match(_words(above)[-1][-1:]):
            korean.append((above[-1], _words(above)[-1], _words(below)[0]))
    # Some programs keep the space at a line's end, and then its absence tells.
    if any(last.text == " " for last, _, _ in korean):
        broken = [last for last, _, _ in korean if last.text != " "]
    else:
        known = " ".join(word for line in lines for word in _words(line)) if korean else ""
        sure = [
            last
            for last, head, tail in korean
            if _KOREAN_ENDING.fullmatch(tail) or head[-2:] + tail[0] in known
        ]
        likely = [last for last, head, _ in korean if head[-1] not in _KOREAN_LAST]
        broken = sure + likely * bool(sure or len(likely) > 0.5 * len(korean) > 1)
    for last in set(broken):
        last.text += WORD_JOINER


def _words(line: Sequence[Glyph]) -> list[str]:
    gaps = (" " * (b.x0 - a.x1 > 0.2 * a.size) + b.text for a, b in pairwise(line))
    return (line[0].text + "".join(gaps)).split() or [""]
