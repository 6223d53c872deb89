"""Pictures as figures, each with the labels that are scattered over it."""

from collections.abc import Sequence

from pagemill.documents.layout.labels import CAPTION
from pagemill.documents.layout.pieces import (
    Piece,
    Rect,
    Sheet,
    Solid,
    Text,
    merged,
    texts,
    usual_size,
)
from pagemill.documents.layout.rows import joined, rows
from pagemill.documents.scripts import word_count


def with_figures(sheet: Sheet, pieces: Sequence[Piece]) -> list[Piece]:
    em = usual_size(sheet.words)
    pieces = list(pieces)
    for rect in merged(sheet.pictures):
        if any(
            isinstance(piece, Solid) and piece.shared_area(rect) > 0.3 * min(rect.area, piece.area)
            for piece in pieces
        ):
            continue
        labels = [
            piece
            for piece in texts(pieces)
            if not CAPTION.match(piece.text) and (rect.holds(piece) or _is_tick(piece, rect, em))
        ]
        # A picture under sentences is a background, or has text flowing round it.
        covered = sum(label.area for label in labels) > 0.25 * rect.area
        if (
            covered
            or sum(word_count(label.text) > 5 for label in labels) > 2
            or any(label.size > 1.5 * em and len(label.text) > 12 for label in labels)
        ):
            continue
        text = "\n".join(joined(row).text for row in rows(labels))
        pieces = [piece for piece in pieces if piece not in labels]
        pieces.append(Solid(*Rect.around([rect, *labels]).box, "figure", text))
    return pieces


def _is_tick(piece: Text, picture: Rect, em: float) -> bool:
    """A number or the name of an axis, just outside a chart."""
    small = len(piece.text) <= 6 and any(map(str.isdigit, piece.text))
    return picture.holds(piece, 1.5 * em) and (small or piece.tilt != 0)
