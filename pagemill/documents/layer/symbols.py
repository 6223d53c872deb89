"""What the characters of a text layer stand for, where a font's name or Unicode tells."""

import re
import unicodedata
from functools import lru_cache

UNKNOWN = "\ufffd"
"""Stands for a glyph that its font does not map to Unicode."""
_MATHS_FONT = re.compile(
    r"CM(MI|SY|EX|BSY)|MS[AB]M|EU[FS]M|RSFS|Math|MT-?(Extra|MI|SY|EX)|[tp]x(mi|sy|ex)|Euclid|stmary"
    r"|wasy|esint|STIX(Size|Int|Non)|^Symbol|AdvP4C4E|AdvMT",
    re.IGNORECASE,
)
PICTURE_FONT = re.compile(
    r"dings|dingbat|awesome|icons|emoji|WP-?(Typo|Icon)|^(Open|Star)Symbol|Pi$|^ESRI", re.IGNORECASE
)


def _table(*runs: tuple[int, str], bases: tuple[int, ...] = (0, 0xF000)) -> dict[str, str]:
    return {
        chr(base + code): character
        for base in bases
        for first, run in runs
        for code, character in enumerate(run, first)
    }


# Word processors move these fonts' codes into the private use area.
_TABLES = {
    re.compile("wingdings.?2", re.IGNORECASE): _table((0x4F, "✗✓☒☑☒☒"), (0xA3, "☐")),
    re.compile("wingdings(?!.?3)", re.IGNORECASE): _table(
        (0x6C, "●○■☐☐☐☐"), (0x78, "☒"), (0xA1, "○"), (0xA7, "▪☐"), (0xDF, "←→↑↓"), (0xFB, "✗✓☒☑")
    ),
    re.compile("zapfdingbats", re.IGNORECASE): _table((0x33, "✓✔✗✗✗✘"), (0x6C, "●○■☐☐☐☐")),
    re.compile("^symbol", re.IGNORECASE): _table(
        (0x28, "()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]"),
        (0x61, "αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"),
        (0xA2, "′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…"),
        (0xD2, "®©™∏√⋅"),
        bases=(0xF000,),
    ),
}
_UNMAPPED = re.compile(
    "[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ud800-\uf8ff\ufffd-\uffff\U000f0000-\U0010ffff]"
)
_PRESENTATION = re.compile("[\u2f00-\u2fdf\ufb00-\ufdff\ufe70-\ufefc]")
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_DOUBLED_MATHS = re.compile("^([\U0001d400-\U0001d7ff])\\1$")
"""Word maps one glyph of a formula to its letter twice."""
_PLAIN_SIGNS = "+<=>|~±×÷≤≥−→←∼≈¬⁄∗∙⋅"


@lru_cache(maxsize=8192)
def listed(character: str, font: str) -> str | None:
    """What a well-known symbol font draws for a code."""
    return next(
        (table.get(character) for name, table in _TABLES.items() if name.search(font)), None
    )


@lru_cache(maxsize=8192)
def cleaned(text: str) -> str:
    """Text with ligatures spelt out, plain spaces, and `UNKNOWN` for what is no character."""
    text = _PRESENTATION.sub(lambda form: unicodedata.normalize("NFKC", form[0]).strip(), text)
    text = _DOUBLED_MATHS.sub(r"\1", text)
    text = _UNMAPPED.sub(UNKNOWN, _INVISIBLE.sub("", text))
    return " " if text.isspace() else text


@lru_cache(maxsize=1024)
def is_maths_font(font: str) -> bool:
    return _MATHS_FONT.search(font) is not None


@lru_cache(maxsize=8192)
def is_mathematical(text: str, font: str) -> bool:
    """Whether a glyph is part of a formula. Signs that prose uses too, like `±`, are not."""
    sign = unicodedata.category(text[0]) == "Sm" and text not in _PLAIN_SIGNS
    if sign or "\U0001d400" <= text <= "\U0001d7ff":
        return True
    return is_maths_font(font) and (text.isalpha() or text == "=")
