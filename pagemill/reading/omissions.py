"""What a reader of results left out, and why."""

from collections import Counter, defaultdict
from typing import Literal

from pagemill.core.types import Json

Reason = Literal[
    "altered",
    "missing",
    "unreadable",
    "unvouched",
    "failed",
    "bad-line",
    "no-original",
    "no-text",
    "low-confidence",
    "no-confidence",
    "no-source",
    "no-alto",
    "unplaced",
    "output-path",
    "no-truth",
    "no-result",
    "bad-truth",
]
"""These are the keys of `left_out` in `--json`."""

MEANINGS: dict[Reason, str] = {
    "altered": "left out: not as KEY.json describes them (edited, or being rewritten by a run)",
    "missing": "left out: named in KEY.json, but not there",
    "unreadable": "left out: damaged, locked, or written by a newer pagemill",
    "unvouched": "left out: no KEY.json lists them (unfinished, or not pagemill's)",
    "failed": "left out: the document could not be opened; see `pagemill failures`",
    "bad-line": "left out: source lines that could not be read; see `pagemill failures`",
    "no-original": "without their original text: the source has changed or cannot be read",
    "no-text": "left out: they have no text",
    "low-confidence": "left out: pages below --min-confidence",
    "no-confidence": "kept despite --min-confidence: pages with text that nothing has judged",
    "no-source": "left out: their source has changed or cannot be read; see --source",
    "no-alto": "left out: their source is not ALTO",
    "unplaced": "words were not found on their page, and lie elsewhere in their block",
    "output-path": "left out: their name cannot be written there",
    "no-truth": "not scored: no true text matches them",
    "no-result": "not scored: true texts that match no result",
    "bad-truth": "not scored: true texts that cannot be used",
}
_DAMAGE: tuple[Reason, ...] = ("altered", "missing", "unreadable", "no-source", "output-path")
_EXAMPLES = 100


class Omissions:
    """Counts what was left out for each reason, and keeps the first names as examples."""

    def __init__(self) -> None:
        self.counts: Counter[Reason] = Counter()
        self._examples: defaultdict[Reason, list[str]] = defaultdict(list)

    def add(self, reason: Reason, name: str, count: int = 1) -> None:
        self.counts[reason] += count
        if len(self._examples[reason]) < _EXAMPLES:
            self._examples[reason].append(name)

    @property
    def has_damage(self) -> bool:
        """Whether a result that should have been usable was not."""
        return any(self.counts[reason] for reason in _DAMAGE)

    def to_json(self) -> dict[str, Json]:
        return {
            reason: {"count": count, "meaning": meaning, "examples": self._examples[reason]}
            for reason, meaning in MEANINGS.items()
            if (count := self.counts[reason])
        }
