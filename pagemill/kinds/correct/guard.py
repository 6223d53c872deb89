"""The guard, which decides which of a model's edits to accept.

The result is the chunk with some edits made to it, never the reply itself. So whatever is not
accepted, a skipped passage or a line break, stays as it was.
"""

import re
import unicodedata
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rapidfuzz.distance import Levenshtein, Postfix, Prefix

from pagemill.kinds.correct import alignment
from pagemill.kinds.correct.alignment import Edit, Flat
from pagemill.kinds.correct.chunks import WORD
from pagemill.kinds.correct.edits import Risk, assess
from pagemill.kinds.correct.line_breaks import places, restore_breaks

Level = Literal["off", "standard", "strict"]

VERSION = 1
"""Part of the recipe. Raise it only for a change that is worth correcting every text again."""

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_PRIOR_EDITS = 3
"""Safe edits that are added to a reply's count, so that one odd edit does not reject it."""
_LONGEST_CHATTER = 200
_LONGEST_REFUSAL = 500
_SHORT_TEXT_ALLOWANCE = 2
_OLD_FORM = re.compile("[aouAOU]\u0364|[ſꝛ⸗æœÆŒßﬀ-ﬆ]")
_MODERN = {"ꝛ": "r", "⸗": "-", "æ": "ae", "œ": "oe", "Æ": "Ae", "Œ": "Oe", "ß": "ss"}
_MARKUP_SIGNS = ("`", "~~~", "$", "\\", "://", "](", "<", "#", "**", "|", "> ", "- ", "* ", "---")
_MARKUP = re.compile(
    r"""
      ^[ ]{0,3}(```|~~~)(?s:.*?)(?:^[ ]{0,3}\1|\Z) | `[^`\s][^`\n]{0,200}(?<![ ])`(?!\w)
    | \$\$(?s:.{1,4000}?)\$\$ | \$[^\s$\d][^$\n]{0,200}(?<![ ])\$ | \\[(\[](?s:.{1,4000}?)\\[)\]]
    | https?://\S+ | \]\([^)\n]{0,2000}\) | </?[a-z]+\d?(?:[ ][^<>\n]{0,500})?/?> | <!--.{0,500}?-->
    | ^\#{1,6}[ ] | \*\* | ^[ ]*(?:>|[-*])[ ] | ^[-|: ]{3,}$ | ^\|.*\|[ \r]*$
    """,
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class _Policy:
    farthest: float
    """The share of the chunk's characters in which a reply may differ from it."""
    risks: Sequence[tuple[float, Risk]]
    """The highest risk that is accepted, by the share of a reply's edits that are risky."""


_POLICIES = {
    "standard": _Policy(0.4, [(0.2, Risk.DOUBTFUL), (0.5, Risk.LIKELY)]),
    "strict": _Policy(0.25, [(0.35, Risk.PLAIN)]),
}


@dataclass(frozen=True)
class Verdict:
    """A chunk with the accepted edits made, and what the guard found."""

    text: str
    rejection: str | None = None
    """What the model did wrong, with the whole chunk or with a passage in it."""
    accepted_edits: int = 0
    rejected_edits: int = 0
    trimmed: int = 0
    """Characters of preamble and afterword."""


@dataclass(frozen=True, slots=True)
class _Change:
    """An edit, in the chunk's own offsets and layout."""

    start: int
    end: int
    text: str
    risk: Risk


class _Markup:
    """What no edit may touch: code, formulas, links, tags, table rows and Markdown's own marks."""

    def __init__(self, text: str) -> None:
        self._text = text
        present = any(sign in text for sign in _MARKUP_SIGNS)
        spans = [match.span() for match in _MARKUP.finditer(text)] if present else []
        self._starts = [start for start, _ in spans]
        self._ends = [end for _, end in spans]

    def is_touched(self, start: int, end: int, new: str) -> bool:
        """Whether putting `new` in place of `text[start:end]` would change any of it."""
        if not self._starts:
            return False
        old = self._text[start:end]
        alike = Prefix.similarity(old, new)
        end -= Postfix.similarity(old[alike:], new[alike:])
        return bisect_right(self._ends, start + alike) < bisect_left(self._starts, end)


def judge(chunk: str, reply: str, level: Level) -> Verdict:
    """Compare a reply with its chunk, and apply the edits that look like repairs."""
    core, reply = chunk.strip(), reply.strip()
    if reply == core:
        return Verdict(chunk)
    if not reply:
        return Verdict(chunk, "empty")
    if level == "off":
        return Verdict(chunk.replace(core, reply, 1))
    flat, policy = Flat(chunk), _POLICIES[level]
    said = " ".join(_undecorated(chunk, reply).split())
    copy = alignment.trim(flat.text, said)
    farthest = int(policy.farthest * len(flat.text)) + _SHORT_TEXT_ALLOWANCE
    if len(said) > len(copy) + _LONGEST_CHATTER and loops(flat.text, said):
        return Verdict(chunk, "looped")
    if Levenshtein.distance(flat.text, copy, score_cutoff=farthest, score_hint=32) > farthest:
        return Verdict(chunk, _diagnose(flat.text, said))
    edits = list(alignment.edits(flat.text, copy))
    changes = _changes(chunk, flat, edits)
    accepted = _accept(changes, policy)
    rejection = "rewritten" if accepted is None else _gap(edits)
    accepted = accepted or []
    rejected = len(changes) - len(accepted)
    return Verdict(
        _apply(chunk, accepted), rejection, len(accepted), rejected, len(said) - len(copy)
    )


def loops(chunk: str, reply: str) -> bool:
    """Whether the reply's end repeats itself far more than prose and the chunk do."""
    tail = reply[-max(len(chunk), 300) :]
    return len(reply) > 100 and _packed_share(tail) < min(_packed_share(chunk), 0.6) / 2


def _undecorated(chunk: str, reply: str) -> str:
    """The reply without reasoning, and without the emphasis that models put on their repairs."""
    if "<think>" not in chunk:
        reply = _THINKING.sub("", reply)
    return reply if "**" in chunk else reply.replace("**", "")


def _changes(chunk: str, flat: Flat, edits: Sequence[Edit]) -> list[_Change]:
    markup = _Markup(chunk)
    changes = []
    for edit in edits:
        start, end = flat.origin(edit.start), flat.origin(edit.end)
        text = restore_breaks(chunk[start:end], _keep_old_forms(edit.old, edit.new))
        if text != chunk[start:end]:
            barred = edit.is_gap or markup.is_touched(start, end, text)
            risk = Risk.REWRITE if barred else assess(edit.old, " ".join(text.split()))
            changes.append(_Change(start, end, text, risk))
    return changes


def _accept(changes: Sequence[_Change], policy: _Policy) -> list[_Change] | None:
    """Choose the edits to keep. None if so many are risky that the model is rewriting."""
    risky = sum(change.risk >= Risk.DOUBTFUL for change in changes)
    share = risky / (len(changes) + _PRIOR_EDITS)
    highest = next((risk for most, risk in policy.risks if share <= most), None)
    if highest is None:
        return None
    rewrites = [change for change in changes if change.risk is Risk.REWRITE]
    ends, starts = {other.end for other in rewrites}, {other.start for other in rewrites}

    def allowed(change: _Change) -> Risk:
        beside_rewrite = {change.start, change.start - 1} & ends or change.end + 1 in starts
        return min(highest, Risk.LIKELY) if beside_rewrite else highest

    return [change for change in changes if change.risk <= allowed(change)]


def _apply(chunk: str, changes: Sequence[_Change]) -> str:
    pieces, done = [], 0
    for change in changes:
        pieces += [chunk[done : change.start], change.text]
        done = change.end
    return "".join([*pieces, chunk[done:]])


def _gap(edits: Sequence[Edit]) -> str | None:
    gap = next((edit for edit in edits if edit.is_gap), None)
    return gap and ("invented" if len(gap.new) > len(gap.old) else "skipped")


def _diagnose(chunk: str, reply: str) -> str:
    """Name what went wrong with a reply that is no copy of its chunk. It is only a label."""
    if loops(chunk, reply):
        return "looped"
    known = set(WORD.findall(f" {chunk.lower()}"))
    words = WORD.findall(f" {reply.lower()}")
    shared = sum(len(word) for word in words if word in known) / (len(reply) + 1)
    if 0.7 < len(reply) / len(chunk) < 1.5:
        return "translated" if shared < 0.15 else "invented" if shared < 0.5 else "rewritten"
    if shared < 0.5 and len(reply) < _LONGEST_REFUSAL:
        return "refused"
    return "skipped" if len(reply) < len(chunk) else "invented"


def _packed_share(text: str) -> float:
    data = text.encode(errors="replace")
    return len(zlib.compress(data, wbits=-15)) / len(data)


def _keep_old_forms(old: str, new: str) -> str:
    """Put back the old letter forms that a model has modernised while it copied a word."""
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
