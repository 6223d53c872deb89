"""Judges the built-in reader by how sure it was. No second reader is at hand to check it."""

from collections.abc import Sequence

import numpy as np

from pagemill.core.doubts import Doubt
from pagemill.documents.builtin.lines import Line
from pagemill.documents.builtin.sifting import Sifted
from pagemill.documents.check.findings import MOST_MISREAD
from pagemill.documents.check.types import Cause

_OWN_ERRORS = (0, 0.005, 0.015, 0.04, 0.1, 0.4), (0, 0.005, 0.05, 0.09, 0.15, 0.5)
_TESSERACT_ERRORS = (0, 0.06, 0.11, 0.22, 0.6), (0, 0.005, 0.03, 0.08, 0.5)
"""How unsure each reader was of a page, and the share of letters that it then had wrong."""
_LETTERS_IN_EM = 2.4
_FEWEST_ERRORS = 4
_UNSURE = "About {:.0%} of the letters may be misread. A model would do better."
_FRAKTUR = " If the page is in Fraktur, --tesseract-languages frk helps too."


def judge_lines(sifted: Sifted, exact: float = 0) -> tuple[float | None, tuple[Doubt, ...]]:
    """The confidence and doubts for these lines, with `exact` characters from a text layer."""
    own = [line for line in sifted.kept if not line.by_tesseract]
    others = [line for line in sifted.kept if line.by_tesseract]
    wrong = _errors(own, *_OWN_ERRORS) + _errors(others, *_TESSERACT_ERRORS)
    read = exact + sum(len(line.text) for line in sifted.kept)
    unread = _LETTERS_IN_EM * sum(line.inked for line in sifted.foreign if not line.legible)
    if unread >= read:
        return None, ()
    is_poor = wrong > max(_FEWEST_ERRORS, MOST_MISREAD * read)
    doubt = Doubt(Cause.MISREAD, _UNSURE.format(wrong / read) + _FRAKTUR * (not others))
    return float((read - wrong) / (read + unread)), (doubt,) * is_poor


def _errors(lines: Sequence[Line], unsure: Sequence[float], wrong: Sequence[float]) -> float:
    characters = sum(len(line.text) for line in lines)
    weakness = sum(len(line.text) * (1 - line.confidence) for line in lines) / max(1, characters)
    return characters * float(np.interp(weakness, unsure, wrong))
