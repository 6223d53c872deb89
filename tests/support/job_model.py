"""What a `correct` job should hold, worked out from DEST and the engine's replies alone.

Every chunk is one numbered passage, and every reply names its passage, its recipe and itself.
So a result shows which inference each of its chunks came from.
"""

import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support.mill import read_lines
from tests.support.text_jobs import jsonl

CHUNK_WORDS = 10
PASSAGE = re.compile(r"Passage (\d+) (?:is noisy|was corrected by recipe (\d+) in reply (\d+))")


class Chunk(NamedTuple):
    passage: int
    recipe: int | None = None
    reply: int | None = None
    """None for a chunk that is not done, and so has its original text."""


def original(passage):
    return f"Passage {passage} is noisy and has ten words in all.\n\n"


def corrected(chunk):
    return "Passage {} was corrected by recipe {} in reply {}.".format(*chunk)


def is_record_file(key):
    return key.endswith(".jsonl")


def file_bytes(key, passages):
    if is_record_file(key):
        return jsonl({"id": passage, "text": original(passage)} for passage in passages)
    return "".join(map(original, passages)).encode()


def read_results(out):
    """Each result's chunks, by key. Parts count whether or not a KEY.json vouches for them."""
    results = {}
    for path in [*out.glob("*.txt"), *out.glob("*.jsonl")]:
        if path.is_dir():
            records = read_lines(*sorted(path.glob("part-*.jsonl")))
            text = "".join(record["corrected"] for record in records)
        else:
            text = path.read_text()
        found = PASSAGE.findall(text)
        results[path.name] = tuple(Chunk(*(int(n) for n in numbers if n)) for numbers in found)
    return {key: chunks for key, chunks in results.items() if chunks}


def describe(results):
    """For a failure's output: each passage with its recipe and reply, or alone if not done."""
    return "; ".join(
        f"{key} " + " ".join(":".join(str(n) for n in chunk if n is not None) for chunk in chunks)
        for key, chunks in sorted(results.items())
    )


def passages_of(chunks):
    return tuple(chunk.passage for chunk in chunks)


def done(chunks):
    return {chunk.passage for chunk in chunks if chunk.reply}


def work_in(chunks):
    """The passage and the recipe of each chunk that is done."""
    return {(chunk.passage, chunk.recipe) for chunk in chunks if chunk.reply}


def check_sidecar(out, key, passages):
    """Assert that KEY.json is for this version of the file, and vouches for all that is there."""
    sidecar = json.loads((out / f"{key}.json").read_bytes())
    assert sidecar["source"]["sha256"] == _sha256(file_bytes(key, passages)), key
    paths = (out / key).glob("part-*") if is_record_file(key) else [out / key]
    present = {str(path.relative_to(out)): _sha256(path.read_bytes()) for path in paths}
    assert {file["name"]: file["sha256"] for file in sidecar["files"]} == present, key
    return sidecar["status"]


def _sha256(data):
    return hashlib.sha256(data).hexdigest()


@dataclass
class LedgerModel:
    """The least that a ledger must know. It is copied and restored with the real one."""

    texts: set = field(default_factory=set)
    """The passage and recipe of each reply whose text it holds."""
    published: dict = field(default_factory=dict)
    """The chunks that it last wrote or took over, by key."""
    compacted: set = field(default_factory=set)
    """The keys of results whose text may be only in DEST."""
    backfilling: set = field(default_factory=set)
    """The keys that a backfill asked to have inferred afresh, until they are done."""
    listed: object = None
    """The source as it was when it was last listed."""
