"""The pages that a METS file lists: their order, their printed labels, and their images."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from pagemill.core import user_files
from pagemill.core.errors import InputError
from pagemill.core.escaping import storable
from pagemill.source.file_names import is_image

VERSION = "1"
"""Raise it when `read` gives something else for the same file."""
LARGEST = 256 * 2**20
HEAD = 8192
THUMBNAIL = 4

_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*>")
_DECLARED = re.compile(rb"""\A\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf)([\w-]+)""", re.IGNORECASE)
_RANKS = {
    THUMBNAIL: r"thumb|teaser|icon|preview|vignette|miniatur|\bmin\b|\btn\b",
    0: r"master|archiv|preserv|original|\braw\b",
    1: r"\bmax\b|high|full|large",
    3: r"access|service|deriv|display|screen|\bweb\b|\blow|small|medium",
}
"""By what a file is used for. The lowest rank is read, and any other use has rank 2."""
_PAGE_WORD = re.compile(r"(?i:page|seite|pagina|p\.|s\.) +(?=\S+\Z)")
_NO_LABEL = re.compile(r"\W*|(?i:\W*(?:uncounted|unnumbered|n/a)\W*)|[A-Z]+[_,][A-Z_, ]+|BLANK")
"""Placeholders, and the tags such as `TABLE_OF_CONTENTS` that HathiTrust has in a page's LABEL."""


class Image(NamedTuple):
    path: str
    """As METS gives it, which may be a URL."""
    rank: int
    group: int
    """Its file group. Two images of one page in the same group are two sides of it."""


class Page(NamedTuple):
    label: str | None
    images: list[Image]


def may_be_mets(head: bytes) -> bool:
    return re.search(rb"<(\w+:)?mets\b|loc\.gov/mets", head.replace(b"\0", b""), re.I) is not None


def read(data: bytes) -> tuple[list[Page], list[Image]]:
    """The pages in order, and all images that it names. Raises `InputError` if it is broken."""
    mets = next(_all(_parse(data), "mets"), None)
    if mets is None:
        return [], []
    images = dict(_images(mets))
    maps = [(_is_physical(m), _pages(m, images)) for m in _all(mets, "structmap")]
    _, pages = max(maps, key=lambda m: (m[0] and bool(m[1]), len(m[1])), default=(False, []))
    if not pages and images:
        best = min(images.values(), key=lambda image: (image.rank, image.group)).group
        pages = [Page(None, [image]) for image in images.values() if image.group == best]
    return pages, list(images.values())


def _parse(data: bytes) -> Element:
    declared = _DECLARED.match(data)
    try:
        encoding = user_files.encoding_of(data, declared[1].decode() if declared else None)
        return fromstring(_DECLARATION.sub("", data.decode(encoding or "utf-8")))
    except ParseError as error:
        raise InputError("damaged", f"is broken at line {error.position[0]}") from None
    except DefusedXmlException:
        raise InputError("damaged", "declares entities, which are not expanded") from None
    except (ValueError, LookupError):
        raise InputError("damaged", "is not in the encoding that it declares") from None


def _images(mets: Element) -> Iterator[tuple[str, Image]]:
    """Each image by its id. Groups may be nested, and METS 2 allows files outside any."""
    groups = [(section, "") for section in _all(mets, "filesec")]
    for number, (group, use) in enumerate(groups):
        use = _get(group, "use") or use or _get(group, "id")
        groups += [(inner, use) for inner in group if _name(inner) == "filegrp"]
        for file in (child for child in group if _name(child) == "file"):
            links = [_get(at, "href") or _get(at, "locref") for at in _all(file, "flocat")]
            # Some files have both a path and a URL.
            paths = sorted(filter(None, links), key=lambda link: link.startswith("http"))
            if path := next(filter(is_image, map(_path, paths)), None):
                rank = _rank(_get(file, "use") or use, path)
                yield _get(file, "id"), Image(path, rank, number)


def _path(link: str) -> str:
    if "://" in link and not link.startswith("file:"):
        link = re.split("[?#]", link)[0]
    return storable(re.sub(r"\Afile:(?://)?", "", unquote(link)).replace("\\", "/"))


def _rank(use: str, path: str) -> int:
    """Rank a file by its use, or failing that by the name of its folder."""
    for words in (use, *path.split("/")[-2:-1]):
        for rank, pattern in _RANKS.items():
            if re.search(pattern, words.replace("_", " "), re.IGNORECASE):
                return rank
    return 2


def is_for_copies(folder: str) -> bool:
    """Whether a folder is named as one for thumbnails or access copies."""
    return _rank(folder, "") > 2


def _is_physical(struct_map: Element) -> bool:
    return "phys" in (_get(struct_map, "type") or _get(struct_map, "label")).lower()


def _pages(struct_map: Element, images: dict[str, Image]) -> list[Page]:
    """The innermost divisions that point to images. One above them may point to a cover."""
    found: list[tuple[Element, list[Image]]] = []

    def visit(division: Element) -> None:
        before = len(found)
        inner = [child for child in division if _name(child) == "div"]
        if all(_get(child, "order").isdecimal() for child in inner):
            inner.sort(key=lambda child: int(_get(child, "order")))
        for child in inner:
            visit(child)
        pointers = (e for child in division if _name(child) == "fptr" for e in child.iter())
        own = [images[id_] for e in pointers if (id_ := _get(e, "fileid")) and id_ in images]
        if own and len(found) == before:
            found.append((division, own))

    try:
        visit(struct_map)
    except RecursionError:
        raise InputError("damaged", "has divisions that are nested too deeply") from None
    name = "orderlabel" if any(_get(division, "orderlabel") for division, _ in found) else "label"
    return [Page(_label(_get(division, name)), own) for division, own in found]


def _label(text: str) -> str | None:
    text = " ".join(storable(text).split())
    if word := _PAGE_WORD.match(text):
        text = text[word.end() :]
    return None if _NO_LABEL.fullmatch(text) else text


def _all(element: Element, name: str) -> Iterator[Element]:
    return (inner for inner in element.iter() if _name(inner) == name)


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()


def _get(element: Element, name: str) -> str:
    """An attribute in any namespace and letter case, or nothing."""
    values = (value for key, value in element.items() if key.rpartition("}")[2].lower() == name)
    return next(values, "").strip()
