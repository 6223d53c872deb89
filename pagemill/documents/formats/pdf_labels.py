"""The labels that a PDF gives its pages, such as `iv` or `A-3`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pymupdf
from pymupdf import mupdf, utils

from pagemill.core.escaping import storable

_MOST_NODES = 10_000
_LONGEST = 100
_HIGHEST_IN_LETTERS = 20_000


def page_labels(document: pymupdf.Document) -> tuple[str | None, ...]:
    """Each page's label. Empty if they only count from 1, as many programs make them by default."""
    labels: list[str | None] = []
    with suppress(mupdf.FzErrorBase):  # A damaged list costs the labels, and not the document.
        trailer = mupdf.pdf_trailer(mupdf.pdf_specifics(document.this))
        rules = dict(_rules(mupdf.pdf_dict_getp(trailer, "Root/PageLabels")))
        style, prefix, number = "", "", 1
        for index in range(document.page_count if rules else 0):
            style, prefix, number = rules.get(index, (style, prefix, number + 1))
            shown = style if style in ("", "D") or 0 < number < _HIGHEST_IN_LETTERS else "D"
            label = storable(utils.construct_label(shown, prefix, number))
            labels.append(label.strip()[:_LONGEST] or None)
    return () if all(label == str(n) for n, label in enumerate(labels, 1)) else tuple(labels)


def _rules(tree: Any) -> Iterator[tuple[int, tuple[str, str, int]]]:
    """The style, prefix and first number of each range, by its first page's index.

    PyMuPDF's own `get_page_labels` misreads a prefix that is not ASCII or has a slash.
    """
    nodes = [tree]
    for node in nodes:
        nodes += _items(mupdf.pdf_dict_gets(node, "Kids"))[: _MOST_NODES - len(nodes)]
        pairs = _items(mupdf.pdf_dict_gets(node, "Nums"))
        for start, rule in zip(pairs[::2], pairs[1::2], strict=False):
            style = mupdf.pdf_to_name(mupdf.pdf_dict_gets(rule, "S"))
            prefix = mupdf.pdf_to_text_string(mupdf.pdf_dict_gets(rule, "P"))
            first = mupdf.pdf_to_int(mupdf.pdf_dict_gets(rule, "St")) or 1
            yield mupdf.pdf_to_int(start), (style, prefix, first)


def _items(array: Any) -> list[Any]:
    return [mupdf.pdf_array_get(array, index) for index in range(mupdf.pdf_array_len(array))]
