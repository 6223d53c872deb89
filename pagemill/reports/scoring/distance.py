"""Counting a text's errors."""

import unicodedata
from dataclasses import dataclass
from typing import Self

from rapidfuzz.distance import Levenshtein


@dataclass(frozen=True, slots=True)
class Errors:
    """Edit distances to a true text, and that text's length."""

    character_errors: int
    characters: int
    word_errors: int
    words: int

    @classmethod
    def count(cls, text: str, truth: str) -> Self:
        """Count errors after NFKC, with white space collapsed. Case and punctuation matter."""
        words, true_words = _words(text), _words(truth)
        line, true_line = " ".join(words), " ".join(true_words)
        # With a hint, a book that is nearly right takes far less than quadratic time.
        return cls(
            Levenshtein.distance(line, true_line, score_hint=len(true_line) // 50),
            len(true_line),
            Levenshtein.distance(words, true_words, score_hint=len(true_words) // 10),
            len(true_words),
        )

    def minus(self, other: Self) -> Self:
        """How many more errors this has than another reading of the same text."""
        return type(self)(
            self.character_errors - other.character_errors,
            self.characters,
            self.word_errors - other.word_errors,
            self.words,
        )

    @property
    def cer(self) -> float | None:
        return self.character_errors / self.characters if self.characters else None

    @property
    def wer(self) -> float | None:
        return self.word_errors / self.words if self.words else None


def _words(text: str) -> list[str]:
    return unicodedata.normalize("NFKC", text).split()
