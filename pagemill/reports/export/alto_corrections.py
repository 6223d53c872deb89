"""Puts corrected words back into the ALTO that they came from, which keeps its own coordinates."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from typing import Any
from xml.dom.minidom import Element, Node

from defusedxml.minidom import parseString
from rapidfuzz.distance import Levenshtein

from pagemill.reports.export.alto_pages import as_xml_text

_HYPHENS = "-¬\xad‐⸗="
_DIVIDED = re.compile(rf"(?<=\w)[{_HYPHENS}][ \t]*\n\s*(?=\w)")
_OF_OLD_WORD = ("WC", "CC")
_SUBSTITUTE = ("SUBS_TYPE", "SUBS_CONTENT")


@dataclass(frozen=True)
class _Word:
    """A corrected word, or the part of one that belongs on one line."""

    text: str
    part: str | None = None
    whole: str = ""


def corrected_alto(xml: bytes, corrected: str) -> tuple[bytes, int]:
    """The new file, and the number of words that stand for no old one and so share a box."""
    document = parseString(xml)  # type: ignore[arg-type]  # Its stub leaves bytes out.
    strings = [e for e in document.getElementsByTagName("*") if _name(e) == "string"]
    strings = [string for string in strings if string.getAttribute("CONTENT").strip()]
    contents: defaultdict[int, list[_Word]] = defaultdict(list)
    merged: dict[int, int] = {}
    unplaced = last = 0
    for word, owners in _owned_words(strings, as_xml_text(corrected)) if strings else ():
        known = [(offset, owner) for offset, owner in enumerate(owners) if owner is not None]
        unplaced += not known
        rows = [list(row) for _, row in groupby(known, lambda pair: strings[pair[1]].parentNode)]
        rows = rows if len(rows) == 2 else [max(rows, key=len, default=[(0, last)])]
        cuts = [0, *(row[0][0] for row in rows[1:]), len(word)]
        for index, row in enumerate(rows):
            first, last = merged.get(row[0][1], row[0][1]), row[-1][1]
            merged |= dict.fromkeys(range(first + 1, last + 1), first)
            part = f"HypPart{index + 1}" if len(rows) == 2 else None
            contents[first].append(_Word(word[cuts[index] : cuts[index + 1]], part, word))
            last = first
    for other, first in merged.items():
        _widen(strings[first], strings[other])
    ids = {element.getAttribute("ID") for element in document.getElementsByTagName("*")}
    for index, string in enumerate(strings):
        if contents[index]:
            _rewrite(string, contents[index], ids)
        else:
            _remove(string)
    return document.toxml("UTF-8"), unplaced


def _owned_words(
    strings: Sequence[Element], corrected: str
) -> Iterator[tuple[str, list[int | None]]]:
    """Each corrected word, with the old string that each of its characters stands for."""
    old: list[str] = []
    owners: list[int | None] = []
    for index, string in enumerate(strings):
        content = string.getAttribute("CONTENT")
        if is_divided := _is_divided(string):
            content = content.rstrip(_HYPHENS)
        old += content if is_divided else content + " "
        owners += [index] * len(content) + [None] * (not is_divided)
    new = " ".join(_DIVIDED.sub("", corrected).split())
    found: list[int | None] = [None] * len(new)
    for run in Levenshtein.opcodes("".join(old), new, score_hint=len(new) // 20):
        if run.tag in ("equal", "replace"):
            found[run.dest_start : run.dest_end] = owners[run.src_start : run.src_end]
    for word in re.finditer(r"\S+", new):
        yield word[0], found[word.start() : word.end()]


def _is_divided(string: Element) -> bool:
    """Whether it ends its line with the first part of a word."""
    following = _sibling(string, "nextSibling", ("string", "hyp"))
    if following is not None:
        return _name(following) == "hyp"
    is_marked = re.search(rf"\w[{_HYPHENS}]$", string.getAttribute("CONTENT"))
    return bool(is_marked) or string.getAttribute("SUBS_TYPE") == "HypPart1"


def _rewrite(string: Element, words: Sequence[_Word], ids: set[str]) -> None:
    """Give a string its new words. Several share its box by their lengths."""
    old = string.getAttribute("CONTENT")
    has_mark = _sibling(string, "nextSibling", ("string", "hyp")) is not None
    texts = [word.text for word in words]
    if _is_divided(string) and (old[-1] in _HYPHENS or has_mark):
        texts[-1] = texts[-1].rstrip(_HYPHENS) + old[len(old.rstrip(_HYPHENS)) :]
    was_marked = string.getAttribute("SUBS_TYPE").startswith("HypPart")
    if texts != [old]:
        _forget(string, _OF_OLD_WORD if was_marked else _OF_OLD_WORD + _SUBSTITUTE)
        for child in list(string.childNodes):  # Alternatives and glyphs describe the old word.
            if _name(child) != "shape" or len(words) > 1:
                string.removeChild(child)
    left, width = _number(string, "HPOS"), _number(string, "WIDTH")
    step, done = width / len(" ".join(texts)), 0
    line: Any = string.parentNode
    anchor = string.nextSibling
    for word, text, element in zip(words, texts, _copies(string, ids), strict=False):
        if element is not string:
            space = string.tagName.removesuffix(string.localName or "") + "SP"
            line.insertBefore(line.ownerDocument.createElement(space), anchor)
            line.insertBefore(element, anchor)
        element.setAttribute("CONTENT", text)
        if len(words) > 1 and width:
            _set_numbers(element, HPOS=left + done * step, WIDTH=len(text) * step)
        done += len(text) + 1
        if word.part and was_marked:
            element.setAttribute("SUBS_TYPE", word.part)
            element.setAttribute("SUBS_CONTENT", word.whole)
        elif was_marked:
            _forget(element, _SUBSTITUTE)


def _copies(string: Element, ids: set[str]) -> Iterator[Element]:
    """The string itself, and then copies of it with IDs of their own."""
    model = string.cloneNode(False)
    assert model is not None
    yield string
    for number in count(2):
        name = f"{model.getAttribute('ID')}_{number}"
        if name not in ids and (copy := model.cloneNode(False)):
            if model.hasAttribute("ID"):
                ids.add(name)
                copy.setAttribute("ID", name)
            yield copy


def _widen(string: Element, other: Element) -> None:
    for start, length in ("HPOS", "WIDTH"), ("VPOS", "HEIGHT"):
        if string.hasAttribute(length) and other.hasAttribute(length):
            low = min(_number(each, start) for each in (string, other))
            high = max(_number(each, start) + _number(each, length) for each in (string, other))
            _set_numbers(string, **{start: low, length: high - low})


def _remove(string: Element) -> None:
    """Remove a string with its space. A line may not be empty, so it goes with its last string."""
    line: Any = string.parentNode
    for side in "previousSibling", "nextSibling":
        space = _sibling(string, side, ("string", "sp"))
        if space is not None and _name(space) == "sp":
            line.removeChild(space)
            break
    line.removeChild(string)
    if not any(_name(child) == "string" for child in line.childNodes):
        line.parentNode.removeChild(line)


def _sibling(node: Node, side: str, names: Sequence[str]) -> Element | None:
    while (node := getattr(node, side)) is not None:
        if isinstance(node, Element) and _name(node) in names:
            return node
    return None


def _forget(element: Element, names: Sequence[str]) -> None:
    for name in filter(element.hasAttribute, names):
        element.removeAttribute(name)


def _number(element: Element, name: str) -> float:
    try:
        return float(element.getAttribute(name))
    except ValueError:
        return 0


def _set_numbers(element: Element, **values: float) -> None:
    for name, value in values.items():
        is_whole = "." not in element.getAttribute(name)
        element.setAttribute(name, f"{value:.0f}" if is_whole else f"{value:.2f}")


def _name(node: Node) -> str:
    return (node.localName or "").lower()
