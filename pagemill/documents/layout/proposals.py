"""What a layout model proposes for a page, and how far a grid agrees with it."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from pagemill.documents.layout.cells import Cell
from pagemill.documents.layout.pieces import Rect, Text

_Pair = tuple[int, frozenset[Text], frozenset[Text]]


@dataclass(slots=True, eq=False)
class Proposal(Rect):
    """A region of the page. A table's has the places between its rows and its columns."""

    label: str
    """`table`, `picture`, `text` and so on."""
    floors: Sequence[float] = ()
    walls: Sequence[float] = ()

    def cells(self, phrases: Sequence[Text]) -> list[Cell]:
        """The phrases as the model alone would divide them."""
        places = defaultdict(list)
        for phrase in phrases:
            places[bisect(self.floors, phrase.y), bisect(self.walls, phrase.x)].append(phrase)
        return [Cell(*place, phrases=held) for place, held in places.items()]


def agreement(first: Sequence[Cell], second: Sequence[Cell]) -> float:
    """The share of pairs of neighbouring cells that two grids of the same phrases both have."""
    ours, theirs = _neighbours(first), _neighbours(second)
    return 2 * len(ours & theirs) / (len(ours) + len(theirs)) if ours or theirs else 1


def _neighbours(cells: Sequence[Cell]) -> set[_Pair]:
    lines: defaultdict[tuple[int, int], list[frozenset[Text]]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: (cell.row, cell.column)):
        lines[0, cell.row].append(frozenset(cell.phrases))
        lines[1, cell.column].append(frozenset(cell.phrases))
    return {(axis, *pair) for (axis, _), line in lines.items() for pair in pairwise(line)}
