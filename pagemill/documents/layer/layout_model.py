"""Asks the layout model that ships in PyMuPDF where a digital page's tables are."""

import importlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import pymupdf

from pagemill.documents import clock
from pagemill.documents.layer.layer import Layer
from pagemill.documents.layout.pieces import Rect
from pagemill.documents.layout.proposals import Proposal

_FEATURES = "rf"
"""Text and rules alone. With image features it is thrice as slow, and little better."""
_LONGEST_SIDE = 2600
"""In points. The model draws the whole page at 72 dpi."""
_MOST_LINES = 2000
"""The model's time and memory grow with the square of this."""


def propose(layer: Layer, signs: Sequence[Rect]) -> list[Proposal]:
    """The page's regions in the layer's frame, or none if the page is beyond the model."""
    frame = layer.frame
    if layer.scanned or layer.vertical or abs(frame.skew) > 0.5:
        return []
    if max(frame.size) > _LONGEST_SIDE or len(layer.lines) > _MOST_LINES:
        return []
    # The model groups embedded text, and so has nothing to say of a table in a picture.
    if not any(sum(map(sign.holds, layer.lines)) > 1 for sign in signs):
        return []
    model = _load()
    clock.restart()
    try:
        page = _upright(layer.page.source, frame.turn)
        groups: list[dict[str, Any]] = model.predict(page, return_raw=True, do_sort=False)
    except Exception:  # PyMuPDF raises plain ones too, and this is only a second opinion.
        return []
    return list(map(_proposal, groups))


def _proposal(group: dict[str, Any]) -> Proposal:
    left, top, right, bottom = map(float, group["group_bbox"][:4])
    grid = group.get("table_grid")
    floors = [top + y for y in grid.h_lines] if grid else []
    walls = [left + x for x in grid.v_lines] if grid else []
    return Proposal(left, top, right, bottom, group["class_name"], floors, walls)


def _upright(page: pymupdf.Page, turn: int) -> pymupdf.Page:
    """The page, or a copy whose lines run level without /Rotate, which the model ignores."""
    if not (turn or page.rotation):
        return page
    copy = pymupdf.open()
    copy.insert_pdf(
        page.parent, from_page=page.number, to_page=page.number, links=False, annots=False
    )
    turned: pymupdf.Page = copy[0]
    turned.set_rotation((page.rotation + turn) % 360)
    turned.remove_rotation()
    return turned


@cache
def _load() -> Any:
    """Load the model on one thread. PyMuPDF has no setting for that, and would take every core."""
    with clock.paused():
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        usual = onnxruntime.SessionOptions

        def one_thread() -> Any:
            options = usual()
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            return options

        onnxruntime.SessionOptions = one_thread
        # Unless it finds this set, the import loads the default model.
        pymupdf._get_layout = lambda *_, **__: []
        try:
            analyzer = importlib.import_module("pymupdf.layout.DocumentLayoutAnalyzer")
            return analyzer.get_model(feature_set_name=_FEATURES)
        finally:
            onnxruntime.SessionOptions = usual
