"""Checks replies against the page that they claim to transcribe."""

import math
from collections.abc import Sequence

import numpy as np
from rapidfuzz import fuzz

from pagemill.core.blocks import Block
from pagemill.documents.builtin.detection import find_lines
from pagemill.documents.check import blame
from pagemill.documents.check.alignment import DISTINCT, State
from pagemill.documents.check.findings import MOST_MISREAD, Findings
from pagemill.documents.check.letters import Claim
from pagemill.documents.check.types import Checked, CheckMode
from pagemill.documents.check.verdicts import on_bare_page, verdict
from pagemill.documents.check.witness import Piece, Witness
from pagemill.documents.formats.page import DocumentPage, Pixels
from pagemill.documents.imaging.pixels import grey
from pagemill.documents.imaging.text_lines import drawn_lines

_DETECTED_GLYPH = 9
_LEAST_DETECTED_SIDE = 800
_FIRST_PIECES = 10
_FEWEST_COMPARED = 320
_MOST_LETTERS = 1200
"""How much a sample may read to settle a disagreement."""
_MOST_BARE_PIECES = 200
_CONFIRMING_LETTERS = 6


def check_page(
    page: DocumentPage, rotation: int, replies: Sequence[Sequence[Block]], mode: CheckMode
) -> Checked:
    claims = [Claim(blocks) for blocks in replies]
    pixels, traces, glyph = drawn_lines(page, rotation)
    witness = Witness(grey(pixels), traces)
    findings = _examine(witness, claims, mode)
    if _needs_detector(witness, findings):
        scale = min(1, max(_DETECTED_GLYPH / glyph, _LEAST_DETECTED_SIDE / max(pixels.shape)))
        detected = find_lines(_stretched(pixels), scale)
        had_words = witness.has_words
        witness = witness.with_detected(detected, _settled(witness, findings))
        findings = _examine(witness, claims, mode)
        if not had_words and not _has_writing(witness, claims):
            if not _has_overlooked_writing(witness, claims):
                return Checked([on_bare_page(claim) for claim in claims], no_writing=True)
            findings = _examine(witness, claims, mode)
    return Checked([verdict(found) for found in findings])


def _needs_detector(witness: Witness, findings: Sequence[Findings]) -> bool:
    """Ink alone misses some print, and takes parts of pictures for print."""
    if any(found.wants_detector or found.may_be_vertical for found in findings):
        return True
    if witness.has_words:
        return False
    # Long, dark lines that suit a reply in an unknown script are that script.
    read = [(witness.pieces[index], seen) for index, seen in witness.seen.items()]
    lines = sum(piece.line_strokes > 45 and not seen.faint for piece, seen in read)
    suits = all(found.claim.is_foreign and not verdict(found).doubts for found in findings)
    return not (suits and lines > 5)


def _examine(witness: Witness, claims: Sequence[Claim], mode: CheckMode) -> list[Findings]:
    """Read pieces from all over the page, and then more for as long as a reply is in question."""
    count = len(witness.pieces)
    allowed = witness.spent + _MOST_LETTERS
    first = count if mode == "full" else _FIRST_PIECES - min(len(witness.seen), _FIRST_PIECES // 2)
    for index in _spread(witness, first):
        witness.read(index)
    while True:
        findings = [Findings(witness, claim) for claim in claims]
        wanted = _wanted(witness, findings) if witness.spent < allowed else []
        if not (wanted := wanted or _disputed(witness, findings)):
            return findings
        for index in wanted:
            witness.read(index)


def _wanted(witness: Witness, findings: Sequence[Findings]) -> list[int]:
    """The pieces to read next: in stretches that disagree, or anywhere if letters do."""
    if not any(found.can_judge for found in findings) and len(witness.seen) > _FIRST_PIECES:
        return []
    gaps = [gap for found in findings for gap in found.alignment.gaps if gap.letters > DISTINCT]
    if gaps:
        widest = sorted(gaps, key=lambda gap: -gap.letters)[:2]
        return sorted({_middle(witness, gap.pieces) for gap in widest})
    whole = [found for found in findings if found.is_whole]
    if _disputed(witness, whole):
        return _disputed(witness, whole)
    if len(whole) > 1 or any(_may_be_misread(found, witness) for found in whole):
        return _spread(witness, 8)
    return []


def _may_be_misread(found: Findings, witness: Witness) -> bool:
    """Whether more reading could change the verdict on the reply's letters."""
    if found.compared < _FEWEST_COMPARED:
        # Errors come in clusters, and a weak recogniser notices under half of them.
        return found.misread > 0.2 * MOST_MISREAD or witness.weakness > blame.WEAK
    error = 2 * math.sqrt(MOST_MISREAD / found.compared)
    return abs(found.misread - MOST_MISREAD) < error


def _disputed(witness: Witness, findings: Sequence[Findings]) -> list[int]:
    """The pieces that differ from a reply, and have not yet been read closely."""
    differing = {i for found in findings for i, count in found.errors.items() if count > 0.25}
    return sorted(differing - witness.reread.keys())


def _settled(witness: Witness, findings: Sequence[Findings]) -> list[int]:
    """The pieces that are certainly print: legible, or in step with a reply."""
    if any(found.may_be_vertical for found in findings):
        return []
    legible = [index for index, seen in witness.seen.items() if seen.legible]
    if not witness.has_words:
        return legible
    agreed = np.any([found.alignment.states == State.AGREED for found in findings], axis=0)
    return sorted({*legible, *np.flatnonzero(agreed).tolist()})


def _spread(witness: Witness, count: int) -> list[int]:
    """Choose unread pieces at even steps of print."""
    unread = [index for index in range(len(witness.pieces)) if index not in witness.seen]
    if len(unread) <= count:
        return unread
    before = np.cumsum(witness.sizes[unread])
    edges = np.searchsorted(before, before[-1] * np.arange(1, count) / count)
    return [
        _middle(witness, part.tolist()) for part in np.split(np.array(unread), edges) if len(part)
    ]


def _middle(witness: Witness, pieces: Sequence[int]) -> int:
    """The piece nearest the middle of these, but rather one that is long enough to anchor."""
    sizes = witness.sizes[list(pieces)]
    offsets = np.abs((np.cumsum(sizes) - sizes / 2) / sizes.sum() - 0.5)
    return pieces[int(np.argmin(offsets + 0.3 * np.maximum(0, 1 - sizes / (1.3 * DISTINCT))))]


def _stretched(pixels: Pixels) -> Pixels:
    """Give a faint page the full range of greys."""
    darkest, lightest = int(pixels.min()), int(pixels.max())
    gain = min(6, 255 / max(1, lightest - darkest))
    return np.asarray(255 - (lightest - pixels) * np.float32(gain), np.uint8)


def _has_writing(witness: Witness, claims: Sequence[Claim]) -> bool:
    """Whether the detector's lines are writing, in any script or hand, on this side of the leaf."""
    own = [index for index in witness.seen if not witness.is_show_through(index)]
    if any(_is_line(witness.pieces[index]) or witness.seen[index].legible for index in own):
        return True
    # A short word in an unknown script looks like a stain, unless a reply is of its size.
    return any(0 < len(claim.letters) <= 2 * witness.rooms[own].sum() for claim in claims)


def _is_line(piece: Piece) -> bool:
    """The detector takes some shapes in a picture for a few huge letters."""
    left, top, right, bottom = piece.box
    return piece.line_strokes > (6 if min(right - left, bottom - top) < 0.05 else 20)


def _has_overlooked_writing(witness: Witness, claims: Sequence[Claim]) -> bool:
    """Look at all the print before a reply is dropped, since a sample misses a single line."""
    if not (claims := [claim for claim in claims if claim.letters]):
        return False
    # Faint, blurred print in an unknown script looks like show-through. Only its amount tells.
    room = witness.rooms.sum()
    if any(claim.is_foreign and 0.45 * room < len(claim.letters) < 1.3 * room for claim in claims):
        return True
    for index in _spread(witness, _MOST_BARE_PIECES):
        witness.read(index)
    shows_through = witness.shows_through
    for index, seen in witness.seen.items():
        if shows_through and not seen.faint and _is_line(witness.pieces[index]):
            return True
        if not seen.mirrored and any(_says(claim, seen.letters) for claim in claims):
            return True
    return False


def _says(claim: Claim, letters: str) -> bool:
    if len(letters) < _CONFIRMING_LETTERS:
        return letters == claim.letters
    is_long = len(claim.letters) >= _CONFIRMING_LETTERS
    return is_long and fuzz.partial_ratio(letters, claim.letters) > 85
