"""Finds which way up a page is.

The letters' shapes settle most pages. In doubt a small classifier is asked, and then the recogniser
reads a few snippets at each turn.
"""

from itertools import pairwise

import cv2
import numpy as np

from pagemill.documents.builtin import models
from pagemill.documents.builtin.detection import find_lines
from pagemill.documents.builtin.recognition import HEIGHT, Transcript, recognise
from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging.letters import Letters, survey
from pagemill.documents.imaging.pixels import as_pixels, grey, morphed, resized, turned
from pagemill.documents.writing_systems import is_unspaced

Snippets = dict[int, list[Pixels]]
"""Pieces of lines, as they look when the page is turned by so many degrees."""

_SNIPPETS = 8
_DETECTED_SIDE = 640
_LENGTH = 6
"""A snippet's length, in line heights."""
_LEGIBLE = 0.88


def upright_turn(pixels: Pixels, found: Pixels, letters: Letters) -> int:
    """Clockwise degrees that make the page upright. A page that cannot be judged stays as it is."""
    if letters.upright:
        return 0
    plain = grey(pixels)
    band = letters.band if letters.level else slice(None)
    snippets: Snippets = {}
    if not letters.sideways:
        snippets[0] = _snippets(plain[band], found[band], letters.height)
        if letters.beside > 1.4 * letters.stacked and _looks_upright(snippets[0]) > 0.85:
            return 0
    if not letters.level:
        snippets[270] = _snippets(turned(plain, 270), turned(found, 270), letters.height)
    snippets = _with_flipped(snippets)
    turn = _most_legible(snippets, rounds=2 if letters.plenty else 4)
    if turn is None and not letters.plenty:
        turn = _most_legible(_with_flipped(_detected_snippets(plain)), rounds=3)
    if turn is not None:
        return turn
    # The script is beyond the recogniser. A guess can only improve a page that is on its side.
    if letters.sideways and letters.plenty:
        stops = {turn: survey(turned(found, turn)).stops for turn in (270, 90)}
        return max(stops, key=lambda turn: stops[turn] + _looks_upright(snippets[turn]))
    return 0


def _with_flipped(snippets: Snippets) -> Snippets:
    return snippets | {
        (turn + 180) % 360: [turned(snippet, 180) for snippet in pieces]
        for turn, pieces in snippets.items()
    }


def _most_legible(snippets: Snippets, rounds: int) -> int | None:
    """Read a snippet at each turn, and go on until one turn is well ahead."""
    readings: dict[int, list[tuple[Pixels, Transcript]]] = {turn: [] for turn in snippets}
    evidence = dict.fromkeys(snippets, 0.0)
    for index in range(_SNIPPETS):
        for turn, pieces in snippets.items():
            for piece in pieces[index : index + 1]:
                if (transcript := recognise(piece)).confidence > _LEGIBLE:
                    readings[turn].append((piece, transcript))
                    evidence[turn] += transcript.evidence
        best = max(evidence, key=evidence.__getitem__)
        hopeless = index + 1 >= rounds and evidence[best] < 3
        if hopeless or evidence[best] > 14 + 2 * evidence[(best + 180) % 360]:
            break
    if evidence[best] < 4 or 3 * len(readings[best]) < len(snippets[best][: index + 1]):
        return None
    if evidence[best] < 1.5 * evidence.get(0, 0):
        best = 0
    return (best + 90) % 360 if _is_vertical_writing(readings[best]) else best


def _is_vertical_writing(readings: list[tuple[Pixels, Transcript]]) -> bool:
    """Whether the lines are really columns of Chinese or Japanese on their side.

    The recogniser reads those too. Only they stay legible once each character is turned upright.
    """
    before = after = 0.0
    for snippet, transcript in readings:
        before += transcript.evidence
        if len(transcript.places) < 3 or sum(map(is_unspaced, transcript.text)) < 3:
            continue
        cuts = [round((a + b) / 2 * snippet.shape[1]) for a, b in pairwise(transcript.places)]
        cells = [turned(snippet[:, a:b], 90) for a, b in pairwise(cuts) if b > a]
        line = np.hstack([resized(cell, HEIGHT, HEIGHT) for cell in cells])
        share = len(cells) / len(transcript.places)
        after += recognise(line).evidence / share
    return after > 0.4 * before


def _looks_upright(snippets: list[Pixels]) -> float:
    """Average the classifier's scores for being upright. One line alone is unreliable."""
    if len(snippets) < 3:
        return 0.0
    windows = [snippet[:, : 4 * snippet.shape[0]] for snippet in snippets[:4]]
    scores = [models.run("cls", resized(window, 4 * HEIGHT, HEIGHT))[0] for window in windows]
    return float(np.mean(scores))


def _detected_snippets(plain: Pixels) -> Snippets:
    """For large lettering, maps and photographs, where lines are not simply runs of ink."""
    snippets: Snippets = {0: [], 270: []}
    lines = find_lines(plain, min(1, _DETECTED_SIDE / max(plain.shape)))
    for line in sorted(lines, key=lambda line: -line.length)[:_SNIPPETS]:
        turn = 270 if abs(line.direction[1]) > 0.9 else 0
        snippets[turn].append(line.strip(plain)[:, : 2 * _LENGTH * HEIGHT])
    return snippets


def _snippets(plain: Pixels, found: Pixels, glyph: float) -> list[Pixels]:
    """Short pieces of what look like level lines of text, from all over the page."""
    rules = morphed(found, cv2.MORPH_OPEN, 1, max(25, 4 * glyph))
    rules |= morphed(found, cv2.MORPH_OPEN, max(25, 4 * glyph), 1)
    strokes = as_pixels(cv2.subtract(found, rules))
    lines = morphed(strokes, cv2.MORPH_CLOSE, max(5, 0.9 * glyph), 1)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(lines, connectivity=4)
    _, tops, width, height, area = stats.T
    thickness = area / np.maximum(1, width)
    likely = (height >= 5) & (width > 1.5 * height) & (thickness > np.maximum(3, 0.25 * height))
    likely &= (height > 0.8 * glyph) & (tops > 0) & (tops + height < len(found))
    ranked = np.flatnonzero(likely)
    length = np.minimum(width / np.maximum(1, height), _LENGTH)
    ranked = ranked[np.argsort(-length[ranked], stable=True)]
    ranked = ranked[: max(_SNIPPETS, len(ranked) // 3)]
    chosen = ranked[:: max(1, len(ranked) // _SNIPPETS)][:_SNIPPETS]
    snippets = []
    for label in [*chosen[::2], *chosen[1::2]]:
        left, top, across, down, _ = stats[label]
        across = min(across, round(1.4 * _LENGTH * down))
        rows = np.flatnonzero((labels[top : top + down, left : left + across] == label).any(axis=1))
        pad = 1 + len(rows) // 5
        first, last = max(0, top + rows[0] - pad), top + rows[-1] + 1 + pad
        snippets.append(plain[first:last, max(0, left - pad) : left + across + pad])
    return snippets
