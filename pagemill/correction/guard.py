"""What stands between a model's reply and the result."""

from dataclasses import dataclass
from typing import Literal

from rapidfuzz.distance import Levenshtein

Level = Literal["off", "standard", "strict"]

VERSION = 1


@dataclass(frozen=True)
class Verdict:
    text: str
    rejection: str | None = None
    accepted_edits: int = 0
    rejected_edits: int = 0
    trimmed: int = 0


def judge(chunk: str, reply: str, level: Level) -> Verdict:
    core = chunk.strip()
    reply = reply.strip()
    if not reply:
        return Verdict(chunk, "empty")
    if level != "off" and Levenshtein.normalized_distance(core, reply) > 0.15:
        return Verdict(chunk, "invented")
    return Verdict(chunk.replace(core, reply, 1))
