"""The text of an ALTO XML file, with its lines and blocks as they were printed."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from pagemill.core.errors import InputError, NotADocument


def read(path: Path) -> str:
    try:
        return "\n".join(_blocks(path))
    except ParseError as error:
        message = f"the XML is broken at line {error.position[0]}; mend the file or export it again"
        raise InputError("damaged", message) from None
    except DefusedXmlException:
        raise InputError(
            "damaged", "the XML declares entities, which are not expanded; export it without them"
        ) from None
    except (ValueError, LookupError):
        raise InputError(
            "encoding", "the XML's declared encoding cannot be read; save it as UTF-8"
        ) from None


def _blocks(path: Path) -> Iterator[str]:
    with path.open("rb") as stream:
        events = iterparse(stream, events=("start", "end"))
        if _name(next(events)[1]) != "alto":
            raise NotADocument("not-alto", "it is XML, but not ALTO")
        for event, element in events:
            if event == "end" and _name(element) == "textblock":
                lines = (_line(child) for child in element if _name(child) == "textline")
                if block := "".join(f"{line}\n" for line in lines if line):
                    yield block
                element.clear()


def added_hyphen(text: str, mark: str | None) -> str:
    """What is read after a line's text. `mark` is its HYP's content, or None if it is whole."""
    if mark is None:
        return ""
    # Some writers give the mark's code point, or nothing, in place of the mark.
    mark = mark if len(mark) == 1 else "-"
    return "" if text.endswith(("-", "¬", mark)) else mark


def _line(line: Element) -> str:
    text, mark = "", None
    for child in line:
        if _name(child) == "string":
            text += " " + child.get("CONTENT", "")
            mark = "-" if child.get("SUBS_TYPE") == "HypPart1" else None
        elif _name(child) == "hyp":
            mark = child.get("CONTENT", "")
    return (text + added_hyphen(text, mark)).strip()


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()
