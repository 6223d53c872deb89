"""Recipes: all that decides a stage's output, known by its hash."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pagemill.core.types import Json
from pagemill.kinds.base import Stage

MIXED = "mixed"
"""Stands for the recipe of a result that was made under more than one."""


def digest(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Recipe:
    """The recipes of a job's stages, and the hash of them all."""

    bodies: Mapping[str, Json]
    """Each stage's recipe, by the stage's name."""
    hashes: Mapping[str, str]
    hash: str

    @classmethod
    def of(cls, stages: Sequence[Stage]) -> Self:
        bodies = {s.name: json.loads(json.dumps(s.recipe)) for s in stages if s.recipe}
        hashes = {name: digest(body) for name, body in bodies.items()}
        only, *others = hashes.values()
        return cls(bodies, hashes, digest(hashes) if others else only)

    def files(self) -> dict[str, Json]:
        """The content of each recipe file in DEST, by the hash that results carry."""
        stages = {self.hashes[name]: {"stage": name, **body} for name, body in self.bodies.items()}
        return {self.hash: {"stages": self.hashes}} | stages

    def differences(self, earlier: Mapping[str, Json]) -> list[str]:
        """The names of what differs from another recipe's bodies."""
        found = [f"stage {name}" for name in sorted(self.bodies.keys() ^ earlier.keys())]
        for name in self.bodies.keys() & earlier.keys():
            found += _differing(self.bodies[name], earlier[name])
        return sorted(set(found))


def is_upgrade(stages: Sequence[Stage], earlier: Mapping[str, Json]) -> bool:
    """Whether an earlier version of pagemill made these bodies from the same settings."""
    stages = [stage for stage in stages if stage.recipe]
    return earlier.keys() == {stage.name for stage in stages} and all(
        _follows(stage, earlier[stage.name]) for stage in stages
    )


def _follows(stage: Stage, earlier: Json) -> bool:
    # A stage raises its own version when its code changes results.
    if "version" in stage.recipe and earlier.get("version", 0) < stage.recipe["version"]:
        earlier = {**earlier, "version": stage.recipe["version"]}
    return digest(earlier) in map(digest, [stage.recipe, *stage.former_recipes])


def _differing(one: Json, other: Json) -> list[str]:
    found = []
    for name in one.keys() | other.keys():
        if isinstance(one.get(name), dict) and isinstance(other.get(name), dict):
            found += _differing(one[name], other[name])
        elif one.get(name) != other.get(name):
            found.append(name)
    return found
