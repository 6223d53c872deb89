"""What a font's characters stand for."""

import re
import unicodedata
from functools import lru_cache

UNKNOWN = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ud800-\uf8ff\ufffd-\uffff]")
"""What comes out for glyphs that a font does not map to Unicode."""
MATHS_FONT = re.compile(
    r"CM(MI|SY|EX|BSY)|MS[AB]M|EU[FS]M|RSFS|Math|MT-?(Extra|MI|SY|EX)|[tp]x(mi|sy|ex)|Euclid|stmary"
    r"|wasy|esint|STIX(Size|Int|Non)|^Symbol|AdvP4C4E|AdvMT",
    re.IGNORECASE,
)
PICTURE_FONT = re.compile(
    r"dings|dingbat|awesome|icons|emoji|WP-?(Typo|Icon)|^(Open|Star)Symbol|Pi$", re.IGNORECASE
)
BOLD_FONT = re.compile(r"bold|black|heavy|demi|-medi|[-.]bd|\.B$|cmbx|sfbx", re.IGNORECASE)
MONOSPACED_FONT = re.compile(r"mono(?!type)|courier|consol|menlo|cmtt|sftt|monl", re.IGNORECASE)

ACCENTS = dict(
    zip(
        "´`¨ˆ˜¯˘˙˚˝ˇ¸˛",
        "\u0301\u0300\u0308\u0302\u0303\u0304\u0306\u0307\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
"""TeX and typewriters draw an accent as a character of its own."""


# Word processors move the Symbol font's characters into the private use area.
_SYMBOL = {
    chr(0xF000 + code): character
    for first, run in (
        (0x28, "()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]"),
        (0x61, "αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"),
        (0xA2, "′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…"),
        (0xD2, "®©™∏√⋅"),
    )
    for code, character in enumerate(run, first)
}
# Many journals' maths font gives these signs the codes of Icelandic letters.
_ADVENT = dict(zip("¼þðÞ½", "=+()[", strict=True))
_PRESENTATION = re.compile("[\u2f00-\u2fdf\ufb00-\ufdff\ufe70-\ufefc]")
_INVISIBLE = "\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\ufeff"
_PLAIN_SIGNS = "+<=>|~±×÷≤≥−→←∼≈¬⁄∗∙⋅"


@lru_cache(maxsize=8192)
def meaning(character: str, font: str) -> str:
    """The text of a glyph, with ligatures spelt out and unmapped ornaments as bullets."""
    if character in _INVISIBLE:
        return ""
    if _PRESENTATION.match(character):
        return unicodedata.normalize("NFKC", character).strip()
    if character in _ADVENT and re.search("AdvP4C4E74|TeX_CM|CMSY", font):
        return _ADVENT[character]
    if "symbol" in font.lower() and character in _SYMBOL:
        return _SYMBOL[character]
    may_be_picture = character != " " and (character < "\u0100" or UNKNOWN.match(character))
    if may_be_picture and PICTURE_FONT.search(font):
        return "•"
    if UNKNOWN.match(character):
        # In a maths font these are the parts of tall brackets.
        return "" if MATHS_FONT.search(font) else "\ufffd"
    return character


@lru_cache(maxsize=8192)
def is_mathematical(character: str, font: str) -> bool:
    """Whether a glyph is part of a formula. Signs that prose uses too, like `±`, are not."""
    sign = unicodedata.category(character[0]) == "Sm" and character not in _PLAIN_SIGNS
    if sign or "\U0001d400" <= character <= "\U0001d7ff":
        return True
    return bool(MATHS_FONT.search(font)) and (character.isalpha() or character == "=")
