"""Giving an edit the line breaks and spacing of the words that it replaces."""

import re

from rapidfuzz.distance import Levenshtein

_HYPHENS = tuple("-¬\xad⸗‐‑")
_GAP = re.compile(r"(\s+)")
_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029\t]")
"""Tabs count, because they hold a table's columns apart."""


def restore_breaks(original: str, new: str) -> str:
    """Put each of the original's line breaks back into `new`, which has only spaces."""
    if original.isprintable() and "  " not in original:
        return new
    pieces = _GAP.split(original)
    words, gaps = pieces[::2], pieces[1::2]
    old = " ".join(words)
    lined_up = places(old, new)
    laid, done, at = "", 0, -1
    for word, gap in zip(words, gaps, strict=False):
        at += len(word) + 1
        place = max(lined_up[at], done)
        if not new.startswith(" ", place):
            if not _BREAK.search(gap):
                continue
            place = _division(old[:at], old[at + 1 :], new, range(max(done, place - 2), place + 3))
        laid += new[done:place].rstrip(" ") + _hyphen(word, new, place) + gap
        done = place + new.startswith(" ", place)
    return laid + new[done:]


def places(old: str, new: str) -> list[int]:
    """For each offset in `old`, the offset in `new` that it lines up with."""
    found: list[int] = []
    for tag, at, stop, new_at, new_stop in Levenshtein.opcodes(old, new).as_list():
        found += [new_at] * (stop - at) if tag == "delete" else range(new_at, new_stop)[: stop - at]
    return found


def _division(left: str, right: str, new: str, near: range) -> int:
    """Where to break `new`, which has joined the two sides of a line's end."""
    stem = left if left[-1:].isalnum() else left[:-1]

    def misfit(place: int) -> int:
        head, tail = new[:place], new[place:].lstrip(" ")
        fit = min(Levenshtein.distance(stem, head), Levenshtein.distance(left, head))
        return fit + Levenshtein.distance(right, tail)

    place = min(near, key=misfit)
    return place + new.startswith(_HYPHENS, place)


def _hyphen(word: str, new: str, place: int) -> str:
    """The mark to put back where the reply has joined a word that runs over a line's end."""
    inside_word = 0 < place < len(new) and new[place - 1].isalnum() and new[place].isalnum()
    if not inside_word or word[-1:].isalnum():
        return ""
    return word[-1] if word.endswith(_HYPHENS) else "-"
