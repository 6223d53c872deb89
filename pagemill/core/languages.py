"""The names of the languages that a catalogue gives as codes."""

import re
from contextlib import suppress
from functools import lru_cache

_SPECIAL = ("mis", "mul", "und", "zxx")
"""Codes for other, several, undetermined and no languages."""


@lru_cache(maxsize=256)
def in_words(languages: str) -> str | None:
    """`German and Latin` for `ger; la`. What is no language's code or English name is left out."""
    parts = (part.strip() for part in re.split(r"[;,|/+]| and ", languages))
    names = [name for part in parts for name in _names(part) or _names(*part.split())]
    return " and ".join(dict.fromkeys(names)) or None


def _names(*words: str) -> list[str]:
    from iso639 import Lang
    from iso639.exceptions import DeprecatedLanguageValue, InvalidLanguageValue

    names = []
    for word in words:
        code = re.split("[-_]", word.lower())[0]
        with suppress(InvalidLanguageValue, DeprecatedLanguageValue):
            language = Lang(code if len(code) <= 3 else word.title())
            if language.pt3 not in _SPECIAL:
                names.append(language.name.partition(" (")[0])
    return names if len(names) == len(words) else []
