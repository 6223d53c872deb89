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
_MOST_STRAYS = 300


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
        if glyph.text.isdigit() and glyph.size < 0.75 * size and 0.04 < abs(rise) < 0.7:
            return "sub" if rise < 0 else "sup" if rise > 0.12 else ""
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


def with_strays(lines: list[list[Glyph]], em: float) -> list[list[Glyph]]:
    """The lines, with each index that is painted apart from its line put behind its base."""
    strays = [
        line
        for line in lines
        if len(line) < 5 and all(g.size < _SMALL * em and not g.tilt for g in line)
    ]
    if not strays or len(strays) > _MOST_STRAYS:
        return lines
    index = Index([glyph for line in lines for glyph in line])
    line_of = {glyph: line for line in lines for glyph in line}
    for stray in strays:
        x, y = stray[0].x0, stray[0].baseline
        for base in index.inside(x - em, y - 1.2 * em, x, y + 0.5 * em):
            line, rise = line_of[base], abs(base.baseline - y) / base.size
            touches = abs(x - base.x1) < 0.12 * base.size and not base.tilt
            if touches and 0.07 < rise < 0.6 and stray[0].size < _SMALL * base.size:
                if line is not stray and base in line:
                    after = line.index(base) + 1
                    line[after:after], stray[:] = stray, []
                break
    return [line for line in lines if line]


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
        places: Sequence[int] = range(first, last + 1)
        if not _are_consecutive(glyphs, over + under):
            first = _place_before(index, bar, em)
            places = [*range(over[0], over[-1] + 1), *range(under[0], under[-1] + 1)]
        if not any(place in written for place in (first, *places)):
            written |= {place: [] for place in places}
            upper, lower = (glyphs[part[0] : part[-1] + 1] for part in (over, under))
            fraction = _on_line(upper, lower, bar, _beside(index, bar, em), em)
            written[first] = written.get(first, [glyphs[first]]) + fraction
    if not written:
        return glyphs
    return [new for place, glyph in enumerate(glyphs) for new in written.get(place, [glyph])]


def _is_fraction(index: Index, bar: Rect, over: list[int], under: list[int], em: float) -> bool:
    """Whether a bar parts two terms, and is no underline, table rule or line under a sum."""
    glyphs = index.glyphs
    small = all(glyphs[place].size < _SMALL * em for place in over + under)
    if not _are_consecutive(glyphs, over + under):
        # Some programs paint all of a line's numerators, and then all of its denominators.
        figures = all(glyphs[place].text.isdigit() for place in over + under)
        whole = _are_consecutive(glyphs, over) and _are_consecutive(glyphs, under)
        if not (small and figures and whole and _place_before(index, bar, em) >= 0):
            return False
    spares = []
    for part in (over, under):
        left = min(glyphs[place].x0 for place in part) - bar.x0
        right = bar.x1 - max(glyphs[place].x1 for place in part)
        if abs(left - right) > 0.3 * em:
            return False
        spares.append(left)
    return -0.2 * em < min(spares) < 0.45 * em and (small or bool(_beside(index, bar, em)))


def _are_consecutive(glyphs: Sequence[Glyph], places: list[int]) -> bool:
    return sum(glyph.text != " " for glyph in glyphs[min(places) : max(places) + 1]) <= len(places)


def _place_before(index: Index, bar: Rect, em: float) -> int:
    """The position of the glyph that a fraction follows on its line, or -1."""
    near = index.places(bar.x0 - em, bar.y - 0.3 * em, bar.x0, bar.y + 0.3 * em).tolist()
    return int(max(near, key=lambda place: index.glyphs[place].x0, default=-1))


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
