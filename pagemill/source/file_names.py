"""What a listing can tell from a file's name."""

import re

_IMAGE = re.compile(r"\.(png|jpe?g|tiff?|webp|jp[2x]|j2k|bmp|gif|avif|p[bgpn]m)\Z", re.IGNORECASE)
_XML = re.compile(r"\.(xml|mets)\Z", re.IGNORECASE)
_METS = re.compile(r"(?<![a-z])mets(?![a-z])[^/]*\Z", re.IGNORECASE)


def is_image(key: str) -> bool:
    return _IMAGE.search(key) is not None


def is_xml(key: str) -> bool:
    return _XML.search(key) is not None


def is_named_mets(key: str) -> bool:
    return _METS.search(key) is not None


def folder_of(key: str) -> str:
    return key.rpartition("/")[0]
