"""The encoding of the files that users bring. Every reader of such a file asks here."""

import codecs
import re
from itertools import islice

# Left out are encodings so rare that they would more often be chardet's mistake than be right.
_OTHER_LATIN = ("cp1250", "cp1254", "cp1257", "iso8859-2", "cp850")
_CANDIDATES = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le"),
    *("utf-32", "utf-32-be", "utf-32-le", "cp1252", "mac-roman", *_OTHER_LATIN),
    *("cp1251", "cp866", "koi8-r", "koi8-u", "iso8859-5", "cp1253", "cp1255", "cp1256", "cp1258"),
    *("cp874", "cp932", "euc_jis_2004", "cp949", "gb18030", "big5hkscs"),
)
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_CONTROLS = bytes([*range(9), *range(14, 26), *range(28, 32)])
_NON_ASCII = re.compile(rb"[\x80-\xff]+")
_CONTEXT, _MOST_RUNS = 100, 2000


def encoding_of(sample: bytes, named: str | None = None) -> str | None:
    """The codec for a file, given its start or a part that only ASCII precedes. None if binary.

    `named` is the user's word for a file that is neither UTF-8 nor UTF-16 or UTF-32.
    """
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    if sample.startswith(_MARKS) or controls > max(len(sample) / 20, 1):
        found = _detect(sample * (1 + 10 // len(sample)))  # chardet needs ten bytes of UTF-16.
        if found in ("utf-16-le", "utf-16-be"):  # chardet can take swapped Latin for Chinese.
            return "utf-16-be" if sample[::2].count(0) > sample[1::2].count(0) else "utf-16-le"
        # A few stray control characters do not make a short text binary.
        if found or controls > 8:
            return named if named and not (found or "").startswith("utf") else found
    if sample.isascii():
        return named or "utf-8"
    if _is_utf8(sample, is_whole=False):
        return "utf-8"
    runs = list(islice(_NON_ASCII.finditer(sample), _MOST_RUNS))
    # chardet rules UTF-8 out for one bad byte, which would garble all of a file for one bad line.
    in_utf8 = sum(len(run[0]) for run in runs if _shows_utf8(run[0]))
    is_mixed = in_utf8 * 8 >= sum(len(run[0]) for run in runs)
    return named or ("utf-8" if is_mixed else _detect(_evidence(sample, runs)))


def decode(data: bytes) -> str:
    """The text of a small file, such as a job file or a list of keys. Else `UnicodeError`."""
    if not (encoding := encoding_of(data)):
        raise UnicodeError("it holds binary data")
    return data.decode(encoding)


def _detect(evidence: bytes) -> str | None:
    import chardet

    guesses = chardet.detect_all(
        evidence, ignore_threshold=True, include_encodings=_CANDIDATES, compat_names=False
    )
    # A few accents fit many encodings, so the others must beat Windows-1252 by a lead that shrinks
    # as evidence grows. The more of its letters one shares, the less it can ever lead by.
    accents = max(sum(map(len, _NON_ASCII.findall(evidence))), 1)
    leads: dict[str | None, float] = {"cp1252": 0, "mac-roman": 0.1}
    leads |= dict.fromkeys(_OTHER_LATIN, 2 / accents)
    best = max(guesses, key=lambda g: g["confidence"] - leads.get(g["encoding"], 2) / len(evidence))
    return "utf-8" if best["encoding"] == "ascii" else best["encoding"]


def _evidence(sample: bytes, runs: list[re.Match[bytes]]) -> bytes:
    """The text around the bytes that are not ASCII. chardet scores only its input's first 16 kB."""
    # With the space, a text that begins "BM" or "OTTO" is not taken for a bitmap or a font.
    pieces, end = [b" "], 0
    for run in runs:
        start, end = max(end, run.start() - _CONTEXT), run.end() + _CONTEXT
        pieces.append(sample[start:end])
    return b"".join(pieces).translate(None, _CONTROLS + b"\x1a\x1b")


def _shows_utf8(run: bytes) -> bool:
    """Two bytes alone are often UTF-8 by chance, so they count only as a Latin letter or sign."""
    return (len(run) > 2 or run[0] < 0xC6) and _is_utf8(run, is_whole=True)


def _is_utf8(data: bytes, *, is_whole: bool) -> bool:
    try:
        return not codecs.utf_8_decode(data, "strict", is_whole)[0].isascii()
    except UnicodeDecodeError:
        return False
