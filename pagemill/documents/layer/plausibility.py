"""Tells without a dictionary whether text looks like language."""

import re
import unicodedata
from collections import Counter

from pagemill.documents.writing_systems import script

_COMMON_LATIN = frozenset("aeinorstlduchm")
_COMMON_CYRILLIC = frozenset("оеаиінтсрвлкмдя")
_VOWELS = frozenset("aeiouy")
_COMMON_CJK = re.compile(
    "[\u3041-\u30ff的一是不了在人有我他这這个個们們中来來上大为為和国國地到以说說时時要就出会會可也年之与與及其于於]"
)
_FIGURES = re.compile(r"[-−–+±<>~(\[$€£§#]*\d[\d.,:/-]*[%)\].,;:*]*|[-–—.,*•$%()\[\]_]+")
_OUTER_PUNCTUATION = re.compile(r"^[(\[\"'‘“„«¿¡*$£€§#]{1,3}|[)\]\"'’”»“.,;:!?*†%\u00ad—–-]{1,4}$")
_INNER_PUNCTUATION = re.compile(r"[.,;:!?]?[—–]|--|[-'’/]|(?<=\b\w)\.")
_WHOLE_TOKENS = re.compile(
    r"[-–—.,;:!?&*•§=+\"“”‘’«»()]|\.+|\d+(?:st|nd|rd|th|s|d|[a-z])|(?:Ma?c|De|Le)[A-Z][a-z]+"
)
_ONE_LETTER_WORDS = "aeiouywzvAIO"


def looks_like_language(counts: Counter[str]) -> bool:
    """Whether letters are mixed as in real text. Wrongly mapped glyphs give odd ones.

    It knows Latin, Cyrillic, Chinese and Japanese, and says no to any other script.
    """
    letters = {c: count for c, count in counts.items() if c and unicodedata.category(c)[0] in "LM"}
    total = sum(letters.values())
    if total < max(20, 5 * counts["\ufffd"]):
        return False
    scripts: Counter[str] = Counter()
    for letter, count in letters.items():
        scripts[script(letter)] += count
    main, share = scripts.most_common(1)[0]
    if main == "LATIN":
        return _has_latin_frequencies(letters, total)
    if main == "CJK":
        return sum(n for letter, n in letters.items() if _COMMON_CJK.match(letter)) > 0.12 * share
    if main == "CYRILLIC":
        common = sum(n for letter, n in letters.items() if letter.lower() in _COMMON_CYRILLIC)
        return common > 0.72 * share
    return False


def _has_latin_frequencies(letters: dict[str, int], total: int) -> bool:
    plain: Counter[str] = Counter()
    for letter, count in letters.items():
        plain[unicodedata.normalize("NFD", letter.lower())[0]] += count
    accented = sum(count for letter, count in letters.items() if not letter.isascii())
    common = sum(plain[letter] for letter in _COMMON_LATIN)
    vowels = sum(plain[letter] for letter in _VOWELS)
    return common > 0.74 * total and 0.3 * total < vowels < 0.6 * total and accented < 0.3 * total


def noise(text: str) -> float:
    """The share of words that no writer would spell so: what OCR makes of stains and ornaments."""
    tokens = text.split()
    return sum(map(_is_noise, tokens)) / max(1, len(tokens))


def _is_noise(token: str) -> bool:
    if _FIGURES.fullmatch(token) or _WHOLE_TOKENS.fullmatch(token):
        return False
    if len(token) == 1:
        return not token.isalpha() or (token.isascii() and token not in _ONE_LETTER_WORDS)
    core = _OUTER_PUNCTUATION.sub("", token)
    parts = [part for part in _INNER_PUNCTUATION.split(core) if part]
    return not parts or not all(map(_is_spelt, parts))


def _is_spelt(part: str) -> bool:
    if _FIGURES.fullmatch(part) or _WHOLE_TOKENS.fullmatch(part) or script(part[0]) == "CJK":
        return True
    lettered = all(unicodedata.category(character)[0] in "LM" for character in part)
    return lettered and (part.isupper() or part[1:] == part[1:].lower())
