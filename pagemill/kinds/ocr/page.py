"""What is known of a page once it is read, in the shape that the ledger and KEY.json hold."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self, cast

from pagemill.core.blocks import Block, Box
from pagemill.core.doubts import Doubt
from pagemill.core.escaping import storable
from pagemill.core.types import Json
from pagemill.destination.sidecar_format import (
    WARNING,
    BlockEntry,
    DoubtEntry,
    PageContent,
    doubts_of,
)
from pagemill.documents.types import Geometry

_GEOMETRY = ("width", "height", "unit", "rotation")


@dataclass(frozen=True)
class Page:
    blocks: Sequence[Block] = ()
    geometry: Geometry | None = None
    reason: str | None = None
    """Why it took its route."""
    warnings: Sequence[str] = ()
    fallback: str | None = None
    """For a failed page, the method that gave its blocks."""
    doubts: Sequence[Doubt] = ()
    confidence: float | None = None
    """The estimated share of the text that is right. None if nothing could judge it."""
    language: str | None = None
    """A BCP 47 tag."""
    dropped: str | None = None
    """What a model wrote for a page that has no writing."""

    def to_json(self) -> Json:
        """The page as a unit's result in the ledger."""
        return {**self.content()}

    def content(self) -> PageContent:
        """The page as KEY.json holds it."""
        geometry = asdict(self.geometry) if self.geometry else dict.fromkeys(_GEOMETRY)
        content = {
            **geometry,
            "reason": self.reason,
            "warnings": [storable(warning) for warning in self.warnings],
            "confidence": None if self.confidence is None else round(self.confidence, 4),
            "doubts": [_doubt_to_json(doubt) for doubt in self.doubts],
            "language": self.language,
            **({"fallback": self.fallback} if self.fallback else {}),
            # The ledger parses only what comes before the blocks.
            "blocks": [_block_to_json(block) for block in self.blocks],
            **({"dropped": storable(self.dropped)} if self.dropped else {}),
        }
        content["doubts"] = doubts_of(content)
        return cast(PageContent, content)

    @classmethod
    def from_json(cls, data: Json | None) -> Self:
        """Also takes a page of KEY.json, and gives it as it was before any correction."""
        if not data:
            return cls()
        geometry = Geometry(*(data[name] for name in _GEOMETRY)) if data["unit"] else None
        blocks = [_block_from_json(block) for block in data["blocks"]]
        return cls(
            blocks,
            geometry,
            data["reason"],
            data["warnings"],
            data.get("fallback"),
            [
                _doubt_from_json(doubt)
                for doubt in data.get("doubts", ())
                if doubt["cause"] != WARNING
            ],
            data.get("confidence"),
            data.get("language"),
            data.get("dropped"),
        )


def _box_to_json(box: Box) -> list[float]:
    return [round(min(1.0, max(0.0, edge)), 4) for edge in box]


def _doubt_to_json(doubt: Doubt) -> DoubtEntry:
    data: DoubtEntry = {"cause": doubt.cause, "message": storable(doubt.message)}
    if doubt.box:
        data["box"] = _box_to_json(doubt.box)
    return data


def _doubt_from_json(data: Json) -> Doubt:
    return Doubt(data["cause"], data["message"], tuple(data["box"]) if "box" in data else None)


def _block_to_json(block: Block) -> BlockEntry:
    data: BlockEntry = {
        "label": block.label,
        "box": _box_to_json(block.box),
        "text": storable(block.text),
    }
    if block.level is not None:
        data["level"] = block.level
    if block.markdown is not None:
        data["markdown"] = storable(block.markdown)
    return data


def _block_from_json(data: Json) -> Block:
    left, top, right, bottom = data["box"]
    return Block(
        data["label"],
        (left, top, right, bottom),
        data["uncorrected" if "uncorrected" in data else "text"],
        data.get("level"),
        data.get("uncorrected_markdown", data.get("markdown")),
    )
