"""Checks what a PDF says that a font's glyphs are against what the font draws.

There are three witnesses: the PDF's map to Unicode, the font program's own table, and the glyph's
shape. Where the first two agree on text that looks like language, no shape is needed.
"""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

from pagemill.documents.formats.typeface import Typeface
from pagemill.documents.layer import likeness, symbols
from pagemill.documents.layer.likeness import Look
from pagemill.documents.layer.plausibility import looks_like_language
from pagemill.documents.layer.symbols import UNKNOWN
from pagemill.documents.writing_systems import has_right_to_left, is_unspaced

Claim = tuple[int, str]
"""A glyph, and the text that the PDF gives for it."""

_SAME = 0.05
"""A glyph within this distance of a character can be that character."""
_OTHER = 0.13
"""Beyond this it is something else. Of honest glyphs, one in 300 is."""
_SAMPLE = 8
_LIKE_ANOTHER = re.compile("[A-Za-z01]")
"""A shape alone does not tell I from l, or c from C."""


@dataclass(frozen=True)
class Verdict:
    text: str
    mended: bool = False
    suspect: bool = False
    """The glyph does not look like its text, and only reading it among others can tell."""
    passable: bool = False
    """A suspect that is near enough to its text to be believed, unless its word is oddly spelt."""

    @property
    def is_wrong(self) -> bool:
        """Whether the PDF's text is probably the wrong letter or digit."""
        return (self.suspect and not self.passable) or (self.mended and self.text.isalnum())


class _Evidence:
    """What has been measured of one font. It lasts as long as the font's document is open."""

    def __init__(self) -> None:
        self.looks: dict[int, Look | None] = {}
        self.verdicts: dict[Claim, Verdict] = {}


_EVIDENCE: WeakKeyDictionary[Typeface, _Evidence] = WeakKeyDictionary()


class FontCheck:
    """Judges the glyphs of one font on one page."""

    def __init__(self, face: Typeface, claims: Counter[Claim]) -> None:
        self._face = face
        self._claims = claims
        self._evidence = _EVIDENCE.setdefault(face, _Evidence())
        self._is_maths = symbols.is_maths_font(face.name)
        self._is_pictures = bool(symbols.PICTURE_FONT.search(face.name))

    @cached_property
    def verdicts(self) -> dict[Claim, Verdict]:
        known = self._evidence.verdicts
        plain = {claim: verdict for claim in self._claims if (verdict := self._plain(*claim))}
        asked = [claim for claim in self._claims if claim not in plain]
        new = [claim for claim in asked if claim not in known]
        self._draw([glyph for glyph, text in new if not _is_unexampled(text)])
        known.update({claim: self._by_shape(*claim) for claim in new})
        found = {claim: known[claim] for claim in asked}
        letters = [claim for claim in asked if claim[1].isalpha()]
        if len(plain) > 2 * len(letters):
            # The program's table bears out most letters, so it speaks against the others.
            for claim in letters:
                if found[claim].passable and not self._is_own(claim):
                    found[claim] = replace(found[claim], passable=False)
        wrong = [claim for claim in asked if found[claim].is_wrong]
        if self._is_ornate(wrong):
            found |= {c: Verdict(c[1]) for c in asked if c[1].isalnum() and not found[c].mended}
        elif len(wrong) > max(2, 0.4 * len(self._claims)) and not self._is_maths:
            # In a font that is mostly wrong, a glyph that looks like its text may do so by chance.
            for claim in asked:
                if claim[1].isalnum() and claim not in wrong and not self._is_own(claim):
                    found[claim] = self._doubted(claim, found[claim])
        foreign = [
            claim for claim in letters if _is_unexampled(claim[1]) and not found[claim].mended
        ]
        if foreign and self._is_misnamed(foreign):
            found |= {claim: Verdict(claim[1], suspect=True) for claim in foreign}
        return plain | found

    @cached_property
    def is_language(self) -> bool:
        """Whether its text reads as language, so that at most a few glyphs can be wrong."""
        letters: Counter[str] = Counter()
        for (_, text), count in self._claims.items():
            letters[symbols.cleaned(text)[:1]] += count
        return not (self._is_maths or self._is_pictures) and looks_like_language(letters)

    def _plain(self, glyph: int, claimed: str) -> Verdict | None:
        """The verdict, if it takes no drawing."""
        text = symbols.cleaned(claimed)
        if listed := symbols.listed(claimed, self._face.name):
            return Verdict(listed)
        if max(len(text), len(claimed)) > 1 and UNKNOWN not in text:
            # No glyph joins alef to a lam after it, so this is lam-alef stored backwards.
            return Verdict(text[::-1] if re.fullmatch("[اأإآ]ل", text) else text)
        if not text or (not glyph and text != UNKNOWN):
            return Verdict(text)
        if UNKNOWN in text or self._face.glyph(claimed) != glyph:
            return None
        ordinary = self.is_language and (text.isalpha() or text in ".,-")
        return Verdict(text) if ordinary or text == " " or _is_unexampled(text) else None

    def _by_shape(self, glyph: int, claimed: str) -> Verdict:
        text = UNKNOWN if UNKNOWN in symbols.cleaned(claimed) else symbols.cleaned(claimed)
        if _is_unexampled(claimed):
            own = self._own(glyph) or text
            # Arabic letters share their joined forms, so a table's word on those is no better.
            is_other = own != text and _is_unexampled(own) and not has_right_to_left(text)
            return Verdict(own, mended=True) if is_other else Verdict(text)
        look = self._evidence.looks[glyph]
        if look is None:
            return Verdict(" " if text == UNKNOWN else text)
        misfit = 1.0 if text in (UNKNOWN, " ") else likeness.distance(look, claimed) or 0
        # An italic a is drawn like an alpha, so only the font program can tell them apart.
        if text == "a" and self._own(glyph) == "α":
            return Verdict("α", mended=True)
        if misfit < _SAME / 2:
            return Verdict(text)
        if (own := self._own(glyph) or text) != text:
            fit = likeness.distance(look, own)
            if misfit > _OTHER if fit is None else fit < min(_OTHER, 0.6 * misfit):
                return Verdict(own, mended=True)
        if misfit < _SAME:
            return Verdict(text)
        nearest, fit = likeness.nearest(look)
        recognised = fit < min(_SAME, 0.4 * misfit)
        if recognised and not _LIKE_ANOTHER.match(nearest):
            return Verdict(nearest, mended=True)
        if self._is_maths and text != UNKNOWN:
            return Verdict(text)
        _, top, bottom, _ = look.place
        if self._is_maths and (top - bottom > 1.05 or bottom < -0.45):
            return Verdict("")  # Part of a tall bracket.
        if self._is_pictures:
            is_symbol = text > "\u2000" and text != UNKNOWN and not text.isalnum()
            return Verdict(text) if is_symbol else Verdict(UNKNOWN, suspect=True)
        if text == " " and not recognised:
            return Verdict(text)
        if recognised or misfit > _OTHER:
            return Verdict(nearest if recognised else text, suspect=True)
        return Verdict(text, suspect=text.isascii() and text.isalpha(), passable=True)

    def _is_own(self, claim: Claim) -> bool:
        return self._face.glyph(claim[1][0]) == claim[0]

    def _doubted(self, claim: Claim, verdict: Verdict) -> Verdict:
        if own := self._own(claim[0]):
            return Verdict(own, mended=True)
        return verdict if verdict.mended else Verdict(verdict.text, suspect=True)

    def _own(self, glyph: int) -> str | None:
        """What the font program calls a glyph."""
        for character in self._face.characters(glyph):
            text = symbols.listed(character, self._face.name) or symbols.cleaned(character)
            # Some subsets number their table by glyph, which says nothing.
            if text.strip() and text != UNKNOWN and ord(character) != glyph:
                return text
        return None

    def _is_ornate(self, suspects: list[Claim]) -> bool:
        """Whether sound text is in a type whose letters are unlike any example."""
        share = sum(self._claims[claim] for claim in suspects) / self._claims.total()
        return len(suspects) > 4 and share > 0.25 and self.is_language

    def _is_misnamed(self, foreign: list[Claim]) -> bool:
        """Whether glyphs that claim a script without examples are probably something else."""
        chinese = sum(self._claims[claim] for claim in foreign if is_unspaced(claim[1]))
        if chinese > 24 and not self.is_language:
            return True
        sample = sorted(foreign, key=lambda claim: -self._claims[claim])[:_SAMPLE]
        self._draw([glyph for glyph, _ in sample])
        found = (likeness.nearest(look) for g, _ in sample if (look := self._evidence.looks[g]))
        latin = sum(
            fit < 0.7 * _SAME and re.match("[a-km-np-z2-9A-HJ-NP-Z]", c) is not None
            for c, fit in found
        )
        return latin > max(1, len(sample) / 2)

    def _draw(self, glyphs: list[int]) -> None:
        looks = self._evidence.looks
        drawings = {glyph: self._face.draw(glyph) for glyph in glyphs if glyph not in looks}
        inked = {glyph: drawing for glyph, drawing in drawings.items() if drawing}
        looks |= dict.fromkeys(drawings)
        looks |= zip(inked, likeness.looks(list(inked.values())), strict=True)


def _is_unexampled(text: str) -> bool:
    """Whether it belongs to a script other than Latin, Greek and Cyrillic."""
    first = text[0]
    is_letter = first >= "\u0530" and unicodedata.category(first)[0] in "LM"
    return is_unspaced(first) or (is_letter and not "\u1d00" <= first <= "\u2bff")
