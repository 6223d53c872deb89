"""Runs a child's operations in the test's own process, where that is all a test needs."""

from pathlib import Path

from pagemill.documents.formats.page import OpenDocument
from pagemill.documents.types import Prepared, Reading, Reroute, TextLayerMode, View
from pagemill.documents.worker import operations
from pagemill.documents.worker.open_documents import OpenDocumentCache

SENTENCE = "The mill stands where the river narrows, and it has made paper from rags for years. "


def opened(path: Path, *passwords: str) -> OpenDocument:
    return OpenDocumentCache(passwords).get(path)


def prepare(
    path: Path, page: int = 0, mode: TextLayerMode = "auto", view: View | None = None
) -> Prepared:
    return operations.prepare(opened(path), page, mode, view)


def read_layer(
    path: Path, page: int = 0, has_model: bool = False, force: bool = False
) -> Reading | Reroute:
    return operations.read_layer(opened(path), page, has_model, force, use_neighbours=True)


def read_builtin(path: Path, page: int = 0, keep_layer: bool = False, **options) -> Reading:
    return operations.read_builtin(opened(path), page, keep_layer, **options)


def labelled(reading: Reading) -> list[tuple[str, str]]:
    return [(block.label, block.text) for block in reading.blocks]


def text_of(reading: Reading) -> str:
    return " ".join(" ".join(block.text for block in reading.blocks).split())
