"""A page's placed words as ALTO 4.4."""

import math
import re
from collections import Counter
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pagemill.core.blocks import Box
from pagemill.destination.sidecar_format import PageEntry
from pagemill.documents.placing.types import PlacedPage, PlacedWord, around

_NAMESPACE = "http://www.loc.gov/standards/alto/ns-v4#"
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_UNPLACED = "unplaced"


def as_xml_text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)


def page_alto(placed: PlacedPage, page: PageEntry, image: str, label: str | None) -> bytes:
    root = Element("alto", xmlns=_NAMESPACE, SCHEMAVERSION="4.4")
    description = SubElement(root, "Description")
    SubElement(description, "MeasurementUnit").text = "pixel" if placed.unit == "px" else "inch1200"
    SubElement(SubElement(description, "sourceImageInformation"), "fileName").text = as_xml_text(
        image
    )
    software = SubElement(
        SubElement(description, "Processing", ID="pagemill"), "processingSoftware"
    )
    SubElement(software, "softwareName").text = "pagemill"
    writer = _Writer(placed)
    tags = SubElement(root, "Tags")
    roles = {label: f"role{n}" for n, label in enumerate(sorted({b.label for b in placed.blocks}))}
    for name, role in roles.items():
        SubElement(tags, "LayoutTag", ID=role, LABEL=as_xml_text(name))
    SubElement(tags, "OtherTag", ID=_UNPLACED, LABEL="not found on the page")
    whole = writer.place((0, 0, placed.width, placed.height))
    facts = {
        "PHYSICAL_IMG_NR": page["number"],
        "PRINTED_IMG_NR": label and as_xml_text(label),
        "PC": page.get("confidence"),
        "LANG": page.get("language"),
        "ROTATION": page["rotation"] or None,
    }
    sheet = writer.add(SubElement(root, "Layout"), "Page", None)
    sheet.attrib |= {name: whole[name] for name in ("WIDTH", "HEIGHT")}
    sheet.attrib |= {name: str(value) for name, value in facts.items() if value is not None}
    space = SubElement(sheet, "PrintSpace", whole)
    for block in placed.blocks:
        if block.label == "figure":
            writer.add(space, "Illustration", block.box)
        if block.lines:
            element = writer.add(space, "TextBlock", block.box, TAGREFS=roles[block.label])
            for line in block.lines:
                writer.add_line(element, line)
    indent(root, " ")
    return bytes(tostring(root, "UTF-8", xml_declaration=True))


class _Writer:
    def __init__(self, placed: PlacedPage) -> None:
        self._scale = 1 if placed.unit == "px" else 1200 / 72
        self._size = placed.width, placed.height
        self._counts: Counter[str] = Counter()

    def place(self, box: Box) -> dict[str, str]:
        x0, y0, x1, y1 = (
            min(max(0, edge), limit) * self._scale
            for edge, limit in zip(box, self._size * 2, strict=True)
        )
        left, top = math.floor(x0 + 0.01), math.floor(y0 + 0.01)
        values = left, top, max(1, round(x1) - left), max(1, round(y1) - top)
        return dict(zip(("HPOS", "VPOS", "WIDTH", "HEIGHT"), map(str, values), strict=True))

    def add(self, parent: Element, tag: str, box: Box | None, **attributes: str) -> Element:
        self._counts[tag] += 1
        place = self.place(box) if box else {}
        return SubElement(parent, tag, {"ID": f"{tag}{self._counts[tag]}", **place, **attributes})

    def add_line(self, block: Element, words: list[PlacedWord]) -> None:
        line = self.add(block, "TextLine", around(word.box for word in words))
        for before, word in pairwise([None, *words]):
            assert word is not None
            if before:
                SubElement(line, "SP")
            text = word.text.removesuffix("-") if word.has_hyphen else word.text
            string = self.add(line, "String", word.box, CONTENT=as_xml_text(text))
            if word.whole:
                string.set("SUBS_TYPE", "HypPart1" if word.continues else "HypPart2")
                string.set("SUBS_CONTENT", as_xml_text(word.whole))
            if not word.is_placed:
                string.attrib |= {"WC": "0", "TAGREFS": _UNPLACED}
            elif word.confirmed is not None:
                string.set("WC", f"{word.confirmed:.2f}")
        if words[-1].has_hyphen:
            SubElement(line, "HYP", CONTENT="-")
