"""Tells a file's format by its first bytes."""

import re

from pagemill.core.errors import InputError, NotADocument

HEAD_BYTES = 8192

_IMAGES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "webp": rb"RIFF....WEBP",
    "jpeg2000": rb"\x00\x00\x00\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51",
    "bmp": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00",
    "gif": rb"GIF8[79]a",
    "avif": rb"....ftypavi[fs]",
    "ppm": rb"P[1-6]\s+(?:#[^\n]*\n\s*)*\d+\s+\d+\s",
}
_UNSUPPORTED = {
    "HEIC": rb"....ftyp(?:hei[cx]|mif1)",
    "DjVu": rb"AT&TFORM",
    "JPEG XL": rb"\x00\x00\x00\x0cJXL \r\n\x87\n",
}
# These may hold a PDF, uncompressed, near their start.
_ARCHIVES = rb"PK\x03\x04|.{257}ustar|\xd0\xcf\x11\xe0|WARC/|!<arch>"
# Servers and mailers put bytes before the header. A text that only mentions it has no object.
_PDF = rb"\s*%PDF-|.*?%PDF-\d.*?\d\s+\d+\s+obj"
_SUFFIXES = re.compile(r"\.(pdf|png|jpe?g|tiff?|webp|jp[2x]|j2k|bmp|gif|avif|p[bgpn]m)", re.I)


def identify(head: bytes, suffix: str) -> str:
    """Return the format. The suffix only decides whether an unknown file fails or is skipped."""
    for name, signature in _IMAGES.items():
        if re.match(signature, head, re.DOTALL):
            return name
    if re.match(_PDF, head, re.DOTALL) and not re.match(_ARCHIVES, head, re.DOTALL):
        return "pdf"
    for name, signature in _UNSUPPORTED.items():
        if re.match(signature, head, re.DOTALL):
            raise InputError(
                "unsupported-format", f"{name} files cannot be read. Convert it to PDF or PNG."
            )
    if not _SUFFIXES.fullmatch(suffix):
        raise NotADocument("not-a-document", "The file is neither a PDF nor an image.")
    if not head:
        raise InputError("empty", "The file is empty (0 bytes). Copy or download it again.")
    content = "a web page or XML" if head.lstrip().startswith(b"<") else "something else"
    raise InputError(
        "damaged",
        f"The file is damaged or misnamed: it is called {suffix} but holds {content}. "
        "Copy or download it again.",
    )
