"""The cells of a table that is set out by white space, with few rules or none."""

from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate, pairwise

from pagemill.documents.layout.cells import Cell
from pagemill.documents.layout.gutters import gaps
from pagemill.documents.layout.pieces import Rect, Text, usual_size
from pagemill.documents.layout.rows import is_number, rows

Line = list[Cell]


def aligned_cells(phrases: Sequence[Text], rules: Sequence[Rect]) -> list[Cell]:
    """Divide phrases into cells by their alignment, and join rows that only wrap."""
    em = usual_size(phrases)
    table = rows(phrases)
    edges = _edges(table, em)
    lines = [
        _line(row, [_reach(phrase, place, table, rules) for phrase in row], edges, em)
        for place, row in enumerate(table)
    ]
    extent = Rect.around(phrases)
    floors = [
        rule.y
        for rule in rules
        if rule.width > rule.height and rule.shared_width(extent) > 0.6 * extent.width
    ]
    heights = [Rect.around(row).y for row in table]
    ruled = [any(above < y < below for y in floors) for above, below in pairwise(heights)]
    well_ruled = sum(ruled) > len(lines) / 4
    records: list[Line] = []
    head = ruled.index(True) if True in ruled[:4] and len(lines) > 2 * ruled.index(True) + 2 else 0
    for place, line in enumerate(lines):
        open_above = place > 0 and not ruled[place - 1]
        close = place > 0 and heights[place] - heights[place - 1] < 1.6 * em
        fits = open_above and _fits(line, records[-1])
        if fits and (place <= head or (close and _runs_on(line, records[-1], well_ruled))):
            _merge(line, records[-1])
        else:
            records.append(line)
    for number, record in enumerate(records):
        for cell in record:
            cell.row = number
    return [cell for record in records for cell in record]


def _edges(table: list[list[Text]], em: float) -> list[float]:
    """Find the edges between columns, in gaps that far more rows respect than cross."""
    events = [
        (x, 0, step)
        for row in table
        for phrase in row
        for x, step in ((phrase.x0, 1), (phrase.x1, -1))
    ]
    events += [
        (x, 1, step)
        for row in table
        for gap in gaps(row, 0)
        for x, step in zip(gap, (1, -1), strict=True)
    ]
    events.sort()
    crossing = list(accumulate(step * (kind == 0) for _, kind, step in events))
    parting = list(accumulate(step * (kind == 1) for _, kind, step in events))
    stretches = [
        (crossed, left - right, (left + right) / 2)
        for ((left, _, _), (right, _, _)), crossed, parted in zip(
            pairwise(events), crossing, parting, strict=False
        )
        if right - left > 0.1 * em and parted > 2 * crossed
    ]
    phrases = [phrase for row in table for phrase in row]
    edges: list[float] = []
    for _, _, x in sorted(stretches):
        place = bisect(edges, x)
        left = edges[place - 1] if place else float("-inf")
        right = edges[place] if place < len(edges) else float("inf")
        # An edge is worth having only if some row has a whole phrase on each side of it.
        if any(
            any(left < a.x0 and a.x1 <= x <= b.x0 and b.x1 < right for a, b in pairwise(row))
            for row in table
        ) or _parts_columns(phrases, left, x, right):
            edges.insert(place, x)
    return edges


def _parts_columns(phrases: Sequence[Text], left: float, x: float, right: float) -> bool:
    """Whether `x` divides columns that never share a row, such as debit and credit."""
    inside = [phrase for phrase in phrases if left < phrase.x0 and phrase.x1 < right]
    before = sum(phrase.x1 <= x for phrase in inside)
    after = sum(phrase.x0 >= x for phrase in inside)
    return (
        min(before, after) >= 2
        and before + after == len(inside)
        and any(a <= x <= b for a, b in gaps(inside, usual_size(inside)))
    )


def _line(row: list[Text], reaches: list[Rect], edges: list[float], em: float) -> Line:
    line: Line = []
    for phrase, reach in zip(row, reaches, strict=True):
        slack = min((0.4 if reach is phrase else 1) * em, reach.width / 2)
        first, last = bisect(edges, reach.x0 + slack), bisect(edges, reach.x1 - slack)
        if line and first < line[-1].column + line[-1].columns:
            line[-1].phrases.append(phrase)
            line[-1].columns = max(line[-1].columns, last + 1 - line[-1].column)
        else:
            line.append(Cell(0, first, columns=max(1, last + 1 - first), phrases=[phrase]))
    return line


def _reach(phrase: Text, place: int, table: list[list[Text]], rules: Sequence[Rect]) -> Rect:
    """The width that a heading covers: a short rule under it, or two columns that it is between."""
    if place > 2 or place + 2 >= len(table):
        return phrase
    row, below = table[place], table[place + 1]
    for rule in rules:
        under = 0 < rule.y - phrase.y < 1.5 * phrase.size and rule.x0 > table[-1][0].x1
        own = [other for other in row if rule.x0 < other.x < rule.x1] == [phrase]
        if under and own and rule.width > phrase.width:
            return rule
    if all(phrase.shared_width(other) < 0 for lower in table[place + 1 :] for other in lower):
        for left, right in pairwise(below):
            if left.x1 < phrase.x < right.x0 and len(row) < len(below):
                return Rect.around([left, right])
    return phrase


def _fits(line: Line, record: Line) -> bool:
    """Whether each cell is under one just like it, or under nothing."""
    return all(
        (cell.column, cell.columns) == (other.column, other.columns)
        or cell.column >= other.column + other.columns
        or other.column >= cell.column + cell.columns
        for cell in line
        for other in record
    )


def _runs_on(line: Line, record: Line, well_ruled: bool) -> bool:
    """Whether a line holds the wrapped ends of the cells above it."""
    above = {cell.column: cell.phrases[-1].text for cell in record}
    stacked = [cell.phrases[0].text for cell in line if cell.column in above]
    if any(map(is_number, stacked)):
        return False
    first = line[0].phrases[0].text
    lower_case = (
        first[0].islower() and len(first) > 2 and not record[0].phrases[0].text[0].islower()
    )
    begins_no_entry = line[0].column > 0 or first[0] in "(&" or lower_case
    all_stacked = bool(stacked) and (len(stacked) == len(line) or len(record) == 1)
    return well_ruled or (begins_no_entry and all_stacked)


def _merge(line: Line, record: Line) -> None:
    above = {cell.column: cell for cell in record}
    for cell in line:
        if cell.column in above:
            above[cell.column].phrases += cell.phrases
        else:
            record.append(cell)
    record.sort(key=lambda cell: cell.column)
