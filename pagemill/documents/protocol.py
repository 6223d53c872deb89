"""The messages between the pool and its children: pickles, each after its length."""

import pickle
import struct
from dataclasses import dataclass
from pathlib import Path

LENGTH = struct.Struct("!Q")


@dataclass(frozen=True)
class Call:
    operation: str
    path: Path
    arguments: tuple[object, ...]


@dataclass(frozen=True)
class StepStarted:
    """A new step of the call begins, and the clock starts again."""

    timed: bool
    """False for our own slow work, such as loading a model, which is not the file's fault."""


@dataclass(frozen=True)
class Answer:
    value: object
    """The result, or the error to raise."""
    retiring: bool
    """The child holds more memory than it can give back, and asks to be replaced."""


def encode(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(body)) + body
