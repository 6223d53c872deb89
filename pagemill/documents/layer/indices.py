"""Text above and below the line: superscripts, subscripts and stacked fractions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from statistics import mode

from pagemill.documents.layer.glyphs import Glyph
from pagemill.documents.layer.paint_order import Index
from pagemill.documents.layout.pieces import Rect

_RAISED = dict(
    zip(
        "0123456789+-−–=()abcdefghijklmnoprstuvwxyz",
        "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ",
        strict=True,
    )
)
_LOWERED = dict(
    zip("0123456789+-−–=()aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True)
)
_ORDINAL = re.compile("st|nd|rd|th|er|re|ème|nde?|TM|SM", re.IGNORECASE)
_WORDS = re.compile(r"[^\W\d]{2} [^\W\d]{2}|[^\W\d]{12}")
_FIGURES = frozenset("0123456789+-−")
"""These are indices even at full size, if they are well off the line."""
_SMALL = 0.88
_LONGEST_BAR = 25
"""In ems."""


def settle(line: Sequence[Glyph]) -> None:
    """Put raised and lowered glyphs on their line, in a form that keeps `10²` from being `102`."""
    sizes, baselines = [glyph.size for glyph in line], [glyph.baseline for glyph in line]
    if min(sizes) >= _SMALL * max(sizes) and max(baselines) - min(baselines) < 0.2 * sizes[0]:
        return
    written = [glyph for glyph in line if glyph.text.isalnum() or glyph.text == " "] or line
    size = sorted(g.size for g in written)[-1 if len(written) < 8 else len(written) * 3 // 4]
    baseline = mode(round(g.baseline, 1) for g in written if g.size >= _SMALL * size)

    def side(glyph: Glyph) -> str | None:
        rise = (baseline - glyph.baseline) / size
        least = 0.07 if glyph.size < _SMALL * size else 0.2 if glyph.text in _FIGURES else 1
        if not least < abs(rise) < 0.7:
            return None
        return "sup" if rise > 0.17 else "sub" if rise < 0 else ""

    for kind, group in groupby(line, side):
        run = list(group)
        # Several words in smaller type are a line of their own, beside a large sign or letter.
        if kind is None or _WORDS.search("".join(glyph.text for glyph in run)):
            continue
        if kind:
            _write(run, kind)
        for glyph in run:
            glyph.baseline, glyph.size, glyph.shifted = baseline, size, True


def _write(run: Sequence[Glyph], kind: str) -> None:
    """Use Unicode's own small characters where it has them, and otherwise a mark."""
    text = "".join(glyph.text for glyph in run).strip()
    if _ORDINAL.fullmatch(text) or not re.search(r"[^\W_]|[-−+]", text):
        return
    forms = _RAISED if kind == "sup" else _LOWERED
    letters = [character for character in text if character.isalnum()]
    simple = all(c in forms for c in letters) and not re.search(r"[a-z]{2}|\d[./]\d", text)
    for glyph in run:
        if simple:
            glyph.text = forms.get(glyph.text, glyph.text)
        else:
            glyph.marks += ((kind, ""),)


def with_fractions(index: Index, bars: Sequence[Rect], em: float) -> Sequence[Glyph]:
    """The glyphs, with each stacked fraction written on its line, as in `3 1/2`."""
    glyphs = index.glyphs
    written: dict[int, list[Glyph]] = {}
    for bar in sorted(bars, key=lambda bar: bar.width):
        if bar.width > _LONGEST_BAR * em:
            break
        over, under = (
            [
                place
                for place in index.places(bar.x0, top, bar.x1, top + 1.05 * em).tolist()
                if glyphs[place].text != " " and not glyphs[place].tilt
            ]
            for top in (bar.y - 1.05 * em, bar.y)
        )
        if not (over and under) or not _is_fraction(index, bar, over, under, em):
            continue
        first, last = min(over + under), max(over + under)
        if not any(place in written for place in range(first, last + 1)):
            written |= {place: [] for place in range(first, last + 1)}
            upper, lower = (glyphs[part[0] : part[-1] + 1] for part in (over, under))
            written[first] = _on_line(upper, lower, bar, _beside(index, bar, em), em)
    if not written:
        return glyphs
    return [new for place, glyph in enumerate(glyphs) for new in written.get(place, [glyph])]


def _is_fraction(index: Index, bar: Rect, over: list[int], under: list[int], em: float) -> bool:
    """Whether a bar parts two terms, and is no underline, table rule or line under a sum."""
    glyphs = index.glyphs
    first, last = min(over + under), max(over + under)
    if sum(glyph.text != " " for glyph in glyphs[first : last + 1]) > len(over + under):
        return False
    spares = []
    for part in (over, under):
        left = min(glyphs[place].x0 for place in part) - bar.x0
        right = bar.x1 - max(glyphs[place].x1 for place in part)
        if abs(left - right) > 0.3 * em:
            return False
        spares.append(left)
    small = all(glyphs[place].size < _SMALL * em for place in over + under)
    return -0.2 * em < min(spares) < 0.45 * em and (small or bool(_beside(index, bar, em)))


def _beside(index: Index, bar: Rect, em: float) -> list[Glyph]:
    """The glyphs of the line that a fraction stands in."""
    near = index.inside(bar.x0 - 1.6 * em, bar.y - 0.3 * em, bar.x1 + 1.6 * em, bar.y + 0.3 * em)
    return [glyph for glyph in near if not bar.x0 < (glyph.x0 + glyph.x1) / 2 < bar.x1]


def _on_line(
    over: Sequence[Glyph], under: Sequence[Glyph], bar: Rect, beside: list[Glyph], em: float
) -> list[Glyph]:
    terms = []
    for part in (over, under):
        settle(part)
        text = "".join(glyph.text for glyph in part)
        terms.append(text if re.fullmatch(r"[\w.,]+", text) else f"({text})")
    main = max(beside, key=lambda glyph: glyph.size, default=None)
    baseline, size = (main.baseline, main.size) if main else (bar.y + 0.3 * em, em)
    whole = replace(
        over[0], text="/".join(terms), x0=bar.x0, x1=bar.x1, baseline=baseline, size=size
    )
    after_digit = any(g.text[-1].isdigit() and abs(bar.x0 - g.x1) < 0.3 * em for g in beside)
    # The space keeps three and a half from being 31/2.
    return [replace(whole, text=" " + whole.text)] if after_digit else [whole]
