"""Writing systems, as far as they change how text is joined, ordered or checked."""

import re
import unicodedata
from functools import lru_cache

_UNSPACED = re.compile(
    "[\u2e80-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]"
)
_RIGHT_TO_LEFT = re.compile("[\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")

SUPERSCRIPTS = str.maketrans("0123456789+-−abcdefgn", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻ᵃᵇᶜᵈᵉᶠᵍⁿ")


def is_unspaced(character: str) -> bool:
    """Whether a character is Chinese or Japanese, which put no spaces between words."""
    return character >= "\u2e80" and _UNSPACED.match(character) is not None


def has_right_to_left(text: str) -> bool:
    return not text.isascii() and _RIGHT_TO_LEFT.search(text) is not None


def is_right_to_left(text: str) -> bool:
    """Whether much of the text's lettering runs from right to left."""
    backwards = 0 if text.isascii() else len(_RIGHT_TO_LEFT.findall(text))
    return backwards > 0 and 2.5 * backwards > sum(map(str.isalpha, text))


def word_count(text: str) -> float:
    """Count words. Two Chinese or Japanese characters count as one."""
    if text.isascii():
        return len(text.split())
    return len(_UNSPACED.sub(" ", text).split()) + len(_UNSPACED.findall(text)) / 2


@lru_cache(maxsize=4096)
def script(letter: str) -> str:
    """`LATIN`, `CYRILLIC`, `CJK` and so on."""
    return "CJK" if is_unspaced(letter) else unicodedata.name(letter, "UNKNOWN").split()[0]
