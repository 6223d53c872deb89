"""Puts corrected words back into the ALTO that they came from, which keeps its own coordinates."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, count, groupby
from typing import Any
from xml.dom.minidom import Element, Node

from defusedxml.minidom import parseString
from rapidfuzz.distance import Levenshtein

from pagemill.reports.export.alto_pages import as_xml_text
from pagemill.source.records.alto import added_hyphen

_HYPHENS = "-¬\xad‐⸗="
_DIVIDED = re.compile(rf"(?<=\w)[{_HYPHENS}][ \t]*\n\s*(?=\w)")
_OF_OLD_WORD = ("WC", "CC")
_SUBSTITUTE = ("SUBS_TYPE", "SUBS_CONTENT")
_MARK = -1
"""The owner of a hyphen that is in no string's CONTENT."""

_Owners = tuple[int | None, ...]
"""For each character, the index of the old string that it stands for."""


@dataclass(frozen=True)
class _Word:
    """A corrected word, or the part of one that belongs on one line."""

    text: str
    part: str | None
    whole: str
    is_changed: bool


def corrected_alto(xml: bytes, corrected: str) -> tuple[bytes, int]:
    """The new file, and the number of words that stand for no old one and so share a box."""
    document = parseString(xml)  # type: ignore[arg-type]  # Its stub leaves bytes out.
    strings = [e for e in document.getElementsByTagName("*") if _name(e) == "string"]
    strings = [string for string in strings if string.getAttribute("CONTENT").strip()]
    contents: defaultdict[int, list[_Word]] = defaultdict(list)
    merged: dict[int, int] = {}
    unplaced = last = 0
    for word, owners, is_changed in _owned_words(strings, corrected) if strings else ():
        known = [(offset, owner) for offset, owner in enumerate(owners) if owner is not None]
        unplaced += not known
        rows = [list(row) for _, row in groupby(known, lambda pair: strings[pair[1]].parentNode)]
        if len(rows) != 2 and not (rows and all(_is_divided(strings[r[-1][1]]) for r in rows[:-1])):
            rows = [max(rows, key=len, default=[(0, last)])]
        cuts = [0, *(row[0][0] for row in rows[1:]), len(word)]
        for index, row in enumerate(rows):
            first, last = merged.get(row[0][1], row[0][1]), row[-1][1]
            merged |= dict.fromkeys(range(first + 1, last + 1), first)
            part = f"HypPart{min(index + 1, 2)}" if len(rows) > 1 else None
            text = word[cuts[index] : cuts[index + 1]]
            contents[first].append(_Word(text, part, word, is_changed))
            last = first
    for other, first in merged.items():
        _widen(strings[first], strings[other])
    ids = {element.getAttribute("ID") for element in document.getElementsByTagName("*")}
    halves = [string.getAttribute("SUBS_TYPE") for string in strings]
    for index, string in enumerate(strings):
        words, old = contents[index], string.getAttribute("CONTENT").split()
        if not words:
            _remove(string)
        elif len(words) != len(old) or any(word.is_changed for word in words):
            _rewrite(string, words, ids, is_lone_half=_is_lone_half(halves, index))
    return document.toxml("UTF-8"), unplaced


def _owned_words(strings: Sequence[Element], corrected: str) -> Iterator[tuple[str, _Owners, bool]]:
    """Each corrected word, its owners, and whether it differs from the old word in its place."""
    old_words = list(_words(*_as_read(strings)))
    old = " ".join(word for word, _ in old_words)
    owners = [owner for _, own in old_words for owner in (*own, None)]
    new = " ".join(_DIVIDED.sub("", as_xml_text(corrected)).split())
    found: list[int | None] = [None] * len(new)
    for run in Levenshtein.opcodes(old, new, score_hint=len(new) // 20):
        own = owners[run.src_start : run.src_end]
        if run.tag == "equal":
            found[run.dest_start : run.dest_end] = own
        elif run.tag == "replace":
            found[run.dest_start : run.dest_end] = [None if o == _MARK else o for o in own]
    known = set(old_words)
    for match in re.finditer(r"\S+", new):
        word, its = match[0], tuple(found[match.start() : match.end()])
        kept = [owner != _MARK for owner in its]
        if any(kept):
            yield "".join(compress(word, kept)), (*compress(its, kept),), (word, its) not in known


def _as_read(strings: Sequence[Element]) -> tuple[str, list[int | None]]:
    """The text that the model was given, and its owners."""
    texts: list[str] = []
    owners: list[int | None] = []
    for index, string in enumerate(strings):
        content, hyphen, space = string.getAttribute("CONTENT"), "", " "
        if _sibling(string, "nextSibling", ("string",)) is None:
            mark = "-" if string.getAttribute("SUBS_TYPE") == "HypPart1" else None
            if (element := _sibling(string, "nextSibling", ("hyp",))) is not None:
                mark = element.getAttribute("CONTENT")
            hyphen, space = added_hyphen(content, mark), "\n"
        texts += content, hyphen, space
        owners += [index] * len(content) + [_MARK] * len(hyphen) + [None]
    return "".join(texts), owners


def _words(text: str, owners: Iterable[int | None]) -> Iterator[tuple[str, _Owners]]:
    """A text's words with their owners. One that is divided at the end of a line is joined."""
    dropped = {at for match in _DIVIDED.finditer(text) for at in range(*match.span())}
    kept = (pair for at, pair in enumerate(zip(text, owners, strict=True)) if at not in dropped)
    for is_space, pairs in groupby(kept, lambda pair: pair[0].isspace()):
        if not is_space:
            letters, own = zip(*pairs, strict=True)
            yield "".join(letters), own


def _is_lone_half(halves: Sequence[str], index: int) -> bool:
    """Whether a string is half of a word whose other half is elsewhere, as on the next page."""
    start = index - (halves[index] == "HypPart2")
    is_paired = [*halves[max(start, 0) : start + 2]] == ["HypPart1", "HypPart2"]
    return halves[index].startswith("HypPart") and not is_paired


def _is_divided(string: Element) -> bool:
    """Whether it ends its line with the first part of a word."""
    following = _sibling(string, "nextSibling", ("string", "hyp"))
    if following is not None:
        return _name(following) == "hyp"
    is_marked = re.search(rf"\w[{_HYPHENS}]$", string.getAttribute("CONTENT"))
    return bool(is_marked) or string.getAttribute("SUBS_TYPE") == "HypPart1"


def _rewrite(string: Element, words: Sequence[_Word], ids: set[str], *, is_lone_half: bool) -> None:
    """Give a string its new words. Several share its box by their lengths."""
    old = string.getAttribute("CONTENT").strip()
    has_mark = _sibling(string, "nextSibling", ("string", "hyp")) is not None
    texts = [word.text for word in words]
    if _is_divided(string) and (old[-1] in _HYPHENS or has_mark):
        texts[-1] = texts[-1].rstrip(_HYPHENS) + old[len(old.rstrip(_HYPHENS)) :] or texts[-1]
    was_marked = string.getAttribute("SUBS_TYPE").startswith("HypPart")
    if is_lone_half:
        words = _with_other_half(string, words)
    if len(old.split()) > 1:  # It is a whole line, as some programs write them, and stays one.
        is_second = string.getAttribute("SUBS_TYPE") == "HypPart2"
        texts, words = [" ".join(texts)], [words[0 if is_second else -1]]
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
            if word.whole:
                element.setAttribute("SUBS_CONTENT", word.whole)
        elif was_marked:
            _forget(element, _SUBSTITUTE)


def _with_other_half(string: Element, words: Sequence[_Word]) -> list[_Word]:
    """The words, of which the one at the break keeps the other half that SUBS_CONTENT has."""
    part, whole = string.getAttribute("SUBS_TYPE"), string.getAttribute("SUBS_CONTENT")
    old, plain = string.getAttribute("CONTENT").split(), [replace(w, part=None) for w in words]
    if part == "HypPart1" and whole.startswith(half := old[-1].rstrip(_HYPHENS)):
        whole = words[-1].text.rstrip(_HYPHENS) + whole.removeprefix(half)
    elif part == "HypPart2" and whole.endswith(old[0]):
        whole = whole.removesuffix(old[0]) + words[0].text
    at = -1 if part == "HypPart1" else 0
    plain[at] = replace(plain[at], part=part, whole=whole)
    return plain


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
