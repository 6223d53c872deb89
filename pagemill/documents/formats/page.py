"""What every format offers: pages that can be drawn, in whole or in part, at any scale."""

from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from pagemill.core.blocks import WHOLE_PAGE, Box
from pagemill.core.errors import InputError
from pagemill.documents.types import Geometry

Pixels = NDArray[np.uint8]
"""Rows by columns, with a third axis of red, green and blue unless the image is grey."""


class DocumentPage(Protocol):
    """A page as a viewer shows it, with /Rotate or EXIF orientation applied."""

    width: float
    height: float
    unit: Literal["pt", "px"]
    finest_scale: float
    """Drawing at more pixels per unit than this shows nothing new."""

    def draw(self, scale: float, box: Box = WHOLE_PAGE) -> Pixels: ...


class OpenDocument(Protocol):
    format: str
    pages: int

    def page(self, number: int) -> DocumentPage: ...

    def is_whole(self) -> bool:
        """False if the file is cut short. May raise `InputError` instead."""

    def close(self) -> None: ...


def damaged(detail: str) -> InputError:
    return InputError("damaged", f"The file is damaged: {detail}. Replace or repair it.")


def geometry(page: DocumentPage, rotation: int) -> Geometry:
    width, height = (page.height, page.width) if rotation % 180 else (page.width, page.height)
    return Geometry(round(width, 2), round(height, 2), page.unit, rotation)


def extent(page: DocumentPage, box: Box) -> tuple[float, float]:
    """A box's width and height in the page's unit."""
    return page.width * (box[2] - box[0]), page.height * (box[3] - box[1])


def turned_box(box: Box, degrees: int) -> Box:
    """Where a box is once its page is turned clockwise."""
    for _ in range(degrees // 90 % 4):
        box = (1 - box[3], box[0], 1 - box[1], box[2])
    return box
