"""Titles and list items as Markdown."""

import re

from pagemill.core.escaping import escape, escape_inline

LIST_MARKER = re.compile(r"(?:(?P<number>[0-9]{1,9}[.)])\s|[-*+–]\s|[•◦▪▫■□●○‣⁃·\uf0a7\uf0b7])\s*")


def title(text: str, level: int | None) -> str:
    words = escape_inline(" ".join(text.split()))
    return "#" * min(max(level or 2, 1), 6) + " " + re.sub(r"(?<!\S)(?=#+$)", r"\\", words)


def list_item(text: str) -> str:
    found = LIST_MARKER.match(text)
    marker = (found and found["number"]) or "-"
    body = escape(text[found.end() :] if found else text)
    return f"{marker} " + body.replace("\n", "\n" + " " * (len(marker) + 1))
