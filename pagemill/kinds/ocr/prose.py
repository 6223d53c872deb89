"""A page's prose as one text for a correcting model, and its corrections put back in blocks."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from pagemill.core.blocks import FURNITURE, Block
from pagemill.kinds.ocr import inline

_NOT_PROSE = FURNITURE | {"table", "formula", "code", "figure"}
_BREAK = "\n\n"
_TOKEN = re.compile(r"\s+|[^\W_]+|.")
_MARKUP = re.compile(r"\A(?:#{1,6} | *- )|[*_]+|\\.|&#?\w+;|</?\w+>|\]\([^()\s]*\)")

Correction = tuple[int, int, str]
"""A chunk's start and end in the prose, and its new text."""


class Prose:
    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks
        self._places = [
            place
            for place, block in enumerate(blocks)
            if block.label not in _NOT_PROSE and block.text.strip()
        ]
        self._sources = [blocks[place].markdown or blocks[place].text for place in self._places]
        self._starts = [0, *accumulate(len(source) + len(_BREAK) for source in self._sources)]
        self.text = _BREAK.join(self._sources)

    def corrected(self, corrections: Iterable[Correction]) -> list[Block]:
        """Apply corrections to the blocks, except those to maths, code, markup and breaks."""
        fixed = self._fixed()
        characters = list(self.text)
        edits = [
            (offset + start, offset + end, words)
            for offset, limit, new in corrections
            for start, end, words in _edits(self.text[offset:limit], new)
        ]
        # Replacements come first: they overwrite the characters that insertions attach to.
        for start, end, new in sorted(edits, key=lambda edit: edit[0] == edit[1]):
            if start < end and not any(fixed[start:end]):
                characters[start:end] = [new] + [""] * (end - start - 1)
            elif start == end and start > 0 and not fixed[start - 1]:
                characters[start - 1] += new
            elif start == end and start < len(fixed) and not fixed[start]:
                characters[start] = new + characters[start]
        blocks = list(self._blocks)
        for place, start, source in zip(self._places, self._starts, self._sources, strict=False):
            text = "".join(characters[start : start + len(source)])
            if text != source and text.strip():
                blocks[place] = _rewritten(blocks[place], text)
        return blocks

    def _fixed(self) -> list[bool]:
        """For each character, whether it must stay."""
        fixed = [True] * len(self.text)
        for place, start, source in zip(self._places, self._starts, self._sources, strict=False):
            fixed[start : start + len(source)] = [False] * len(source)
            patterns = [inline.VERBATIM, _MARKUP] if self._blocks[place].markdown else []
            for match in (match for pattern in patterns for match in pattern.finditer(source)):
                fixed[start + match.start() : start + match.end()] = [True] * len(match[0])
        return fixed


def _edits(old: str, new: str) -> Iterator[Correction]:
    """Find runs of changed words. Each is applied or left whole, so no half word is lost."""
    from rapidfuzz.distance import Indel

    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    places = [0, *accumulate(map(len, before))]
    shapes = ([" " if token.isspace() else token for token in side] for side in (before, after))
    left = right = 0
    for same in Indel.opcodes(*shapes).as_matching_blocks():
        if (left, right) != (same.a, same.b):
            yield places[left], places[same.a], "".join(after[right : same.b])
        left, right = same.a + same.size, same.b + same.size
        for place, token in enumerate(after[same.b : right], same.a):
            if token != before[place]:
                yield places[place], places[place + 1], token


def _rewritten(block: Block, source: str) -> Block:
    if not block.markdown:
        return replace(block, text=source)
    words = source.lstrip("# ") if block.label == "title" else source
    return replace(block, text=inline.plain(words), markdown=source)
