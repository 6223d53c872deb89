"""The small files that users write themselves: jobs, keys and passwords."""

import codecs


def decode(data: bytes) -> str:
    """UTF-8, or UTF-16 with a byte order mark, as Windows saves it. Else `UnicodeDecodeError`."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig")
