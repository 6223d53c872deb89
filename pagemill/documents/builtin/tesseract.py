"""Has Tesseract read the lines whose script the built-in reader lacks."""

import io
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image

from pagemill.core.errors import InputError
from pagemill.documents import clock
from pagemill.documents.builtin import language_packs
from pagemill.documents.builtin.lines import Line, Word
from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging.pixels import grey
from pagemill.documents.writing_systems import script

_ROWS = 64
_MARGIN = 12
_BATCH = 60
"""Lines for each run of the program, so that a crowded page stays within the time limit."""
_UNKNOWN_LATIN = re.compile("[ſơưƠƯ\u1ea0-\u1ef9]")
"""The long s, which marks Fraktur, and the letters of Vietnamese."""


def reread(pixels: Pixels, lines: Sequence[Line], packs: Sequence[str]) -> list[Line]:
    """Replace the lines that Tesseract reads better: all, if most are in its packs' scripts."""
    wanted = [line for line in lines if not line.mirrored and (line.legible or line.inked > 1.5)]
    if not any(line.foreign or line.confidence < 0.98 for line in wanted):
        return list(lines)
    has_latin = any(line.wordy and line.confidence > 0.98 and not line.foreign for line in wanted)
    # A pack for another script turns Latin words into its own letters.
    mixed = has_latin or any(re.search("[a-z]{3,} [a-z]{3,}", line.text) for line in wanted)
    if mixed and not {"frk", "deu_latf", "vie"} & set(packs):
        packs = [*packs, *({"eng"} & (language_packs.installed() or set()) - set(packs))]
    pairs = [
        pair
        for first in range(0, len(wanted), _BATCH)
        for pair in _read(pixels, wanted[first : first + _BATCH], packs)
    ]
    beyond = [old for old, new in pairs if _is_beyond_recogniser(new)]
    mostly = sum(line.inked for line in beyond) > 0.5 * sum(line.inked for line in wanted)
    better = {
        id(old): new
        for old, new in pairs
        if (_is_beyond_recogniser(new) and (mostly or old.foreign or old.confidence < 0.98))
        or (mostly and new.confidence > (0.3 if old.legible else 0.6))
    }
    return [better.get(id(line), line) for line in lines]


def _is_beyond_recogniser(line: Line) -> bool:
    others = sum(c.isalpha() and script(c) not in ("LATIN", "CJK") for c in line.text)
    return line.confidence > 0.6 and (others > 1 or bool(_UNKNOWN_LATIN.search(line.text)))


def _read(pixels: Pixels, lines: Sequence[Line], packs: Sequence[str]) -> list[tuple[Line, Line]]:
    """Each line in which Tesseract finds words, and its reading of that line."""
    clock.restart()
    first, *rest = strips = [_strip(pixels, line) for line in lines]
    first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=rest)
    command = ["stdin", "stdout", "-l", "+".join(packs), "--psm", "7", "--dpi", "300"]
    ran = subprocess.run(
        [language_packs.PROGRAM, *command, "-c", "tessedit_create_tsv=1"],
        input=file.getvalue(),
        capture_output=True,
        env=os.environ | {"OMP_THREAD_LIMIT": "1"},
    )
    if ran.returncode:
        raise InputError(
            "tesseract-error",
            f"Tesseract ended with status {ran.returncode} on this page. Reinstall its packs "
            f"({', '.join(packs)}), or leave out --tesseract-languages.",
        )
    found: dict[int, list[tuple[Word, float]]] = {}
    for row in ran.stdout.decode(errors="replace").split("\n")[1:]:
        if len(cells := row.split("\t")) == 12 and (text := cells[11].strip()):
            index, left = int(cells[1]) - 1, int(cells[6]) - _MARGIN
            length = strips[index].width - 2 * _MARGIN
            word = Word(text, max(0, left / length), min(1, (left + int(cells[8])) / length))
            found.setdefault(index, []).append((word, float(cells[10]) / 100))
    pairs = []
    for index, scored in found.items():
        words, scores = zip(*sorted(scored, key=lambda pair: pair[0].start), strict=True)
        confidence = float(np.average(scores, weights=[len(word.text) for word in words]))
        new = replace(lines[index], words=list(words), confidence=confidence, by_tesseract=True)
        pairs.append((lines[index], new))
    return pairs


def _strip(pixels: Pixels, line: Line) -> Image.Image:
    strip = grey(line.trace.strip(pixels, _ROWS))
    margins = (_MARGIN,) * 4
    paper = float(np.percentile(strip, 60))
    return Image.fromarray(cv2.copyMakeBorder(strip, *margins, cv2.BORDER_CONSTANT, value=[paper]))
