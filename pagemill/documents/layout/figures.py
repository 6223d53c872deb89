"""Pictures as figures, each with the labels that are scattered over it."""

from collections.abc import Sequence

from pagemill.documents.layout.labels import CAPTION
from pagemill.documents.layout.pieces import (
    AtomicBlock,
    PageWords,
    Piece,
    Rect,
    Text,
    merged,
    texts,
    usual_size,
)
from pagemill.documents.layout.rows import joined, rows
from pagemill.documents.writing_systems import word_count


def with_figures(page: PageWords, pieces: Sequence[Piece]) -> list[Piece]:
    """Add each picture as a figure, which takes in the labels that lie on it."""
    em = usual_size(page.words)
    pieces = list(pieces)
    # Panels that stand close together are one figure, unless there is text between them.
    for rect in dict.fromkeys([*merged(page.pictures, 5 * em), *merged(page.pictures)]):
        blocks = [piece for piece in pieces if isinstance(piece, AtomicBlock)]
        if any(rect.shared_area(block) > 0.3 * min(rect.area, block.area) for block in blocks):
            continue
        labels = [
            piece for piece in texts(pieces) if rect.holds(piece) or _is_tick(piece, rect, em)
        ]
        if _are_labels(labels, rect, em):
            text = "\n".join(joined(row).text for row in rows(labels))
            pieces = [piece for piece in pieces if piece not in labels]
            pieces.append(AtomicBlock(*Rect.around([rect, *labels]).box, "figure", text))
    return pieces


def _are_labels(labels: Sequence[Text], picture: Rect, em: float) -> bool:
    """Whether text on a picture only labels it. Under sentences it is a background."""
    sentences = sum(word_count(label.text) > 5 for label in labels)
    titled = any(
        CAPTION.match(label.text)
        or (label.size > 1.5 * em and sum(map(str.isalpha, label.text)) > 7)
        or (label.size > 1.3 * em and word_count(label.text) > 4)
        for label in labels
    )
    return (
        sentences < 3 and not titled and sum(label.area for label in labels) < 0.25 * picture.area
    )


def _is_tick(piece: Text, picture: Rect, em: float) -> bool:
    """Whether a piece is a number or an axis's name just outside a chart."""
    small = len(piece.text) <= 6 and any(map(str.isdigit, piece.text))
    small |= (
        piece.size < 0.9 * em and word_count(piece.text) < 4 and piece.width < picture.width / 2
    )
    near = picture.holds(piece, 1.5 * em)
    return near and (small or piece.tilt != 0) and not CAPTION.match(piece.text)
