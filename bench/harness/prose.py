"""Made-up English, with the slips that OCR makes."""

import random
from functools import cache

VOCABULARY = """the the the the the the and and and of of of to to in in a a which that was were had
with from for by at on it they mill long river paper town year water wheel rags sheet vat loft
summer winter spring autumn work master men women price market letter book printer ink press stone
bridge road cart horse field harvest parish council record account debt payment merchant ship
harbour cloth linen cotton fire flood repair roof timber iron lead small great old new first last
many few every other made sold bought carried built found wrote kept sent paid began ended stood
before after under over between against never often again there here"""
SLIPS = {" tbe ": " the ", " wbich ": " which ", " rnill ": " mill ", " aud ": " and "}
SENTENCE_WORDS = 10


@cache
def _sentences():
    draw, words = random.Random(0), VOCABULARY.split()
    return [" ".join(draw.sample(words, SENTENCE_WORDS)).capitalize() + "." for _ in range(5000)]


def prose(number, words):
    """A text that no other number gives."""
    sentences = random.Random(number).sample(_sentences(), words // SENTENCE_WORDS)
    return f"Entry {number}. " + " ".join(sentences)


def misread(text):
    """With about six slips in 250 words."""
    for wrong, right in SLIPS.items():
        text = text.replace(right, wrong, 2)
    return text


def mended(text):
    for wrong, right in SLIPS.items():
        text = text.replace(wrong, right)
    return text
