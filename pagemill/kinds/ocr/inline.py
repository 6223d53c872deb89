"""The markup inside a paragraph: maths, code, emphasis and links."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pagemill.core.escaping import escape, inert_latex
from pagemill.kinds.ocr.tables import without_tags

_MATHS = r"""
    \\\((?P<round>(?:(?!\\[()]).){1,2000})\\\)
    | \\\[(?P<square>(?=[^\]]{0,200}[\\^_=][^\]])(?:(?!\\[][]).){1,2000})\\\]
    | \$\$(?P<double>[^$]{1,2000})\$\$
"""
_DOLLAR_MATHS = r"(?<![\\$])\$(?P<single>[^\s$][^$\n]{0,2000}(?<![\s\\]))\$(?!\d)"
_CODE = r"`(?P<code>[^`\n]{1,500})`"
_FLAGS = re.VERBOSE | re.DOTALL
_MATHS_IN_TEXT = re.compile(_MATHS, _FLAGS)
VERBATIM = re.compile(f"{_CODE} | {_MATHS} | {_DOLLAR_MATHS}", _FLAGS)
"""Code and maths, in which no other markup counts."""

_HOLE = "\ufdd0"
"""A noncharacter, which holds the place of what must not be touched."""
_PADDING = re.compile(" {2,}")
_ESCAPED = r"\\(?P<escaped>[!-/:-@\[-`{-~])"
_LITERAL = re.compile(f"{VERBATIM.pattern} | {_ESCAPED}", _FLAGS)
_LINK = re.compile(r"\[([^][\n]{0,500})\]\((?:https?://|mailto:|#)[^\s()]*\)")
_EMPHASIS = re.compile(
    r"(\*{1,3}|~~)(?=[^\s*])(.{1,1000}?)(?<=[^\s*])\1|(?<!\w)(_{1,3})(?=[^\s_])(.{1,1000}?)\3(?!\w)"
)
_ANY_MARKUP = re.compile(r"[`\\$[*_~<>&]")
_QUOTE = re.compile(r"^(?:> )+", re.MULTILINE)
_WRAPPER = re.compile(r"</?(?:center|div|span|p)(?:\s+[\w-]+=\"[^\"<>]*\")*>")


class Markup(NamedTuple):
    """A piece of a paragraph that must not be escaped."""

    text: str
    markdown: str


def joined(pieces: Sequence[str | Markup]) -> tuple[str, str]:
    """The text and the Markdown of a paragraph, from its plain words and its markup."""
    markup = [piece for piece in pieces if isinstance(piece, Markup)]
    words = "".join(p.replace(_HOLE, "") if isinstance(p, str) else _HOLE for p in pieces)
    text = _PADDING.sub(" ", _fill(words, [piece.text for piece in markup])).strip()
    return text, _escaped_around(words, [piece.markdown for piece in markup])


def tidy(markdown: str) -> str:
    """A model's Markdown with all maths between dollar signs, and no HTML that only aligns."""
    return VERBATIM.sub(_in_dollars, _WRAPPER.sub("", markdown)).strip()


def with_maths(text: str) -> str | None:
    """The Markdown for plain text that holds LaTeX in `\\( \\)`, or None if it holds none."""
    text = text.replace(_HOLE, "")
    formulas = [_in_dollars(match) for match in _MATHS_IN_TEXT.finditer(text)]
    if not formulas:
        return None
    return _escaped_around(_MATHS_IN_TEXT.sub(_HOLE, text), formulas)


def plain(markdown: str) -> str:
    """The words of inline Markdown. Maths stays as it is."""
    markdown = markdown.replace(_HOLE, "")
    if not _ANY_MARKUP.search(markdown):
        return markdown.strip()
    literals = [m["code"] or m["escaped"] or m[0] for m in _LITERAL.finditer(markdown)]
    text = _LINK.sub(r"\1", _QUOTE.sub("", _LITERAL.sub(_HOLE, markdown)))
    for _ in range(2):
        text = _EMPHASIS.sub(lambda match: match[2] or match[4], text)
    return _fill(without_tags(text), literals).strip()


def _escaped_around(text: str, fillings: list[str]) -> str:
    prose = escape(_PADDING.sub(" ", text))
    return _fill(re.sub(r"(?<!\\)\$", r"\\$", prose), fillings)


def _fill(text: str, fillings: list[str]) -> str:
    remaining = iter(fillings)
    return re.sub(_HOLE, lambda _: next(remaining, ""), text)


def _in_dollars(match: re.Match[str]) -> str:
    if match.lastgroup == "code":
        return match[0]
    latex = inert_latex(match[match.lastgroup or 0])
    fence = "$$" if match.lastgroup in ("square", "double") else "$"
    return f"{fence}{latex}{fence}" if latex else " "
