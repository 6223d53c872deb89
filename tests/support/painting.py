"""Makes pages whose paint, or whose fonts' maps, differ from what they show."""

import re

import pymupdf

from pagemill.kinds.ocr.markdown import to_markdown
from tests.support.documents import save
from tests.support.pages import SENTENCE, read_layer

SIZE = 12


def _name(font):
    return "own" + re.sub(r"\W", "", font.name)


class Sheet:
    """A page with some sound prose at its top, on which a test writes lines."""

    def __init__(self, folder):
        self.document = pymupdf.open()
        self.page = self.document.new_page(width=612, height=792)
        self.page.insert_textbox((72, 100, 540, 200), SENTENCE * 3, fontsize=SIZE, fontname="tiro")
        self._path = folder / "sheet.pdf"
        self.x, self.y = 72, 250

    def write(self, text, font="tiro", size=SIZE, rise=0, **options):
        """Write on along the line, and return the text's box. A `Font` is embedded."""
        if isinstance(font, pymupdf.Font):
            length = font.text_length(text, size)
            self.page.insert_font(_name(font), fontbuffer=font.buffer)
            font = _name(font)
        else:
            length = pymupdf.get_text_length(text, font, size)
        self.page.insert_text(
            (self.x, self.y - rise), text, fontname=font, fontsize=size, **options
        )
        self.x += length
        return pymupdf.Rect(self.x - length, self.y - 0.8 * size, self.x, self.y + 0.2 * size)

    def new_line(self, ems=1.5):
        self.x, self.y = 72, self.y + ems * SIZE

    def misname(self, font, claims):
        """Make the PDF give other text for some characters of an embedded font."""
        xref = next(entry[0] for entry in self.page.get_fonts() if entry[4] == _name(font))
        texts = {font.has_glyph(code): chr(code) for code in range(32, 127)}
        texts |= {font.has_glyph(ord(shown)): claimed for shown, claimed in claims.items()}
        pairs = " ".join(
            f"<{g:04x}> <{t.encode('utf-16-be').hex()}>" for g, t in texts.items() if t
        )
        table = self.document.get_new_xref()
        self.document.update_object(table, "<<>>")
        body = f"1 begincodespacerange <0000> <ffff> endcodespacerange 99 beginbfchar {pairs}"
        self.document.update_stream(table, f"begincmap {body} endbfchar endcmap".encode())
        self.document.xref_set_key(xref, "ToUnicode", f"{table} 0 R")

    def saved(self):
        return save(self.document, self._path)

    def read(self, **options):
        return read_layer(self.saved(), **options)

    def markdown(self):
        """What comes after the prose. The page must have no doubt."""
        reading = self.read()
        assert (reading.doubts, reading.warnings) == ((), ())
        prose, _, rest = to_markdown(reading.blocks).partition("\n\n")
        assert prose == (SENTENCE * 3).strip()
        return rest
