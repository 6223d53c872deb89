"""Putting back the old letter forms that a model has modernised while it copied a word."""

import re
import unicodedata

from pagemill.kinds.correct.line_breaks import places

_OLD_FORM = re.compile("[aouAOU]\u0364|[ſꝛ⸗æœÆŒßﬀ-ﬆ]")
_MODERN = {"ꝛ": "r", "⸗": "-", "æ": "ae", "œ": "oe", "Æ": "Ae", "Œ": "Oe", "ß": "ss"}


def keep_old_forms(old: str, new: str) -> str:
    if old.isascii() or not (forms := list(_OLD_FORM.finditer(old))):
        return new
    lined_up = places(_OLD_FORM.sub(lambda form: _modern(form[0]), old), new)
    pieces, done, shift = [], 0, 0
    for form in forms:
        modern = _modern(form[0])
        at = lined_up[form.start() + shift]
        shift += len(modern) - len(form[0])
        if at >= done and new.startswith(modern, at):
            pieces += [new[done:at], form[0]]
            done = at + len(modern)
    return "".join([*pieces, new[done:]])


def _modern(form: str) -> str:
    return _MODERN.get(form) or unicodedata.normalize("NFKC", form.replace("\u0364", "\u0308"))
