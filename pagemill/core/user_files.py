"""Tells the encoding of a file that a user brings. Every reader of such a file asks here.

Unicode is told by its own signs, and chardet chooses among the older encodings. Each rule around
its one call covers ordinary files that it would misread.
"""

import codecs
import re

# Left out are encodings so rare that they would more often be chardet's mistake than be right.
_CANDIDATES = (
    *("cp1252", "mac-roman", "cp1250", "cp1254", "cp1257", "iso8859-2", "cp850"),
    *("cp1251", "cp866", "koi8-r", "koi8-u", "iso8859-5", "cp1253", "cp1255", "cp1256", "cp1258"),
    *("cp874", "cp932", "euc_jis_2004", "cp949", "gb18030", "big5hkscs"),
)
_BYTE_ORDER_MARKS = {
    "utf-8-sig": (codecs.BOM_UTF8,),
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_CONTROLS = bytes([*range(9), *range(14, 26), *range(28, 32)])
_LONE_UTF8 = re.compile(rb"(?<![\x80-\xff])(?:[\xc2-\xc5]|\xe2\x80)[\x80-\xbf](?![\x80-\xff])")
"""One Latin letter or sign in UTF-8, with ASCII on both sides. That is hardly ever chance."""
_PASSAGE = re.compile(rb"[^\0-\x1f]{1,200}[^\0- ]*")
"""About 200 bytes of one line. It ends at a space, so no multibyte character is cut."""
_LEAST_LEAD = 1.4
"""By how much an encoding must beat Windows-1252, in chardet's confidence times bytes."""


def encoding_of(sample: bytes, named: str | None = None) -> str | None:
    """Return a file's codec, or None for binary data.

    `sample` is the file's start, or a part that only ASCII precedes. `named` is `--encoding`,
    which applies to any file that is not recognised as UTF-8, UTF-16 or UTF-32.
    """
    # chardet disbelieves a byte order mark if one later byte is bad.
    for name, marks in _BYTE_ORDER_MARKS.items():
        if sample.startswith(marks):
            return name
    # chardet can get the byte order of unmarked UTF-16 wrong. The place of the zeros cannot.
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if abs(even - odd) > max(len(sample) / 20, 8 * min(even, odd), 1):
        return "utf-16-be" if even > odd else "utf-16-le"
    # chardet rules UTF-8 out for one bad byte, which would garble a whole file for one bad line.
    text, length = codecs.utf_8_decode(sample, "ignore", False)
    good, bad = len(text) - len(text.encode("ascii", "ignore")), length - len(text.encode())
    if named and (bad or not good):
        return named
    # chardet takes some binary data for UTF-16, and a short text with one control byte for binary.
    if len(sample) - len(sample.translate(None, _CONTROLS)) > max(len(sample) / 20, 8):
        return None
    if sample.isascii() or (good and (good >= bad or 8 * len(_LONE_UTF8.findall(sample)) >= bad)):
        return "utf-8"
    # chardet scores only 16 kB, so it is shown each passage that is not ASCII, once. The leading
    # space keeps it from taking a text that begins "BM" or "OTTO" for a bitmap or a font.
    passages = dict.fromkeys(p for p in _PASSAGE.findall(sample) if not p.isascii())
    return _detect(b" " + b" ".join(passages))


def decode(data: bytes) -> str:
    """Decode a small file, such as a job file or a list of keys, or raise `UnicodeError`."""
    if not (encoding := encoding_of(data)):
        raise UnicodeError("it holds binary data")
    return data.decode(encoding)


def _detect(data: bytes) -> str | None:
    import chardet

    guesses = chardet.detect_all(
        data, ignore_threshold=True, include_encodings=_CANDIDATES, compat_names=False
    )
    # A few accents fit many encodings, and Windows-1252 is by far the commonest of them.
    bonus = _LEAST_LEAD / len(data)
    best = max(guesses, key=lambda g: g["confidence"] + bonus * (g["encoding"] == "cp1252"))
    return best["encoding"]
