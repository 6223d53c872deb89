"""What goes into the page check and what comes out. Light enough for any process to import."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from pagemill.core.doubts import Doubt

CheckMode = Literal["sample", "full"]


class Cause(StrEnum):
    """Why the check doubts a text. Results store the values, so never reword one."""

    SKIPPED = "skipped-text"
    INVENTED = "invented-text"
    REPEATED = "repeated-text"
    MISREAD = "misread-text"


@dataclass(frozen=True)
class Verdict:
    """What the page says of one reply."""

    confidence: float | None
    """The estimated share of the text that is right. None if nothing could judge it."""
    doubts: tuple[Doubt, ...]
    support: float
    """Higher for the reply that the page bears out better. Compare it only within one check."""


@dataclass(frozen=True)
class Checked:
    verdicts: list[Verdict]
    """One for each reply, in their order."""
    no_writing: bool = False
    """The page is a plate, show-through or bare paper, so any text for it is invented."""

    @property
    def best(self) -> int:
        """The index of the best supported reply. The earliest wins a tie."""
        return max(range(len(self.verdicts)), key=lambda index: self.verdicts[index].support)
