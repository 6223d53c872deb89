"""Character error rates of recorded model replies, before and after pagemill's guard.

    python -m bench.correction DATA_FOLDER

The folder holds `outputs_*.jsonl`, with `id`, `model`, `ocr`, `model_output` and `truth`. Documents
are split in two by a hash of their id. The guard's thresholds were chosen on the `tuning` half.
"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
import unicodedata
import zlib
from collections import Counter, defaultdict
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from pagemill.kinds.correct import guard
from tests.support.text_jobs import FunctionModel, jsonl, last_text, make_kind, run_file

TARGETS = {"open_models": 3.30, "bnf-mistral": 1.30, "boros2024": 2.02}
COLUMNS = ("OCR", "reply", "best of two", "standard", "strict")


def normalise(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def half(row: dict) -> str:
    document = row["id"].partition("#")[0].rpartition("/")[2]
    return "held out" if zlib.crc32(document.encode()) % 2 else "tuning"


def read_sets(folder: Path) -> dict[str, list[dict]]:
    sets = defaultdict(list)
    for path in sorted(folder.glob("outputs_*.jsonl")):
        for line in path.read_bytes().splitlines():
            row = json.loads(line)
            name = path.stem.removeprefix("outputs_")
            sets["bnf-mistral" if "bnf-mistral" in row["model"] else name].append(row)
    return sets


def errors(row: dict) -> Counter:
    truth = normalise(row["truth"])
    texts = {"OCR": row["ocr"], "reply": row["model_output"]}
    for level in ("standard", "strict"):
        texts[level] = guard.judge(row["ocr"], row["model_output"], level).text
    counts = {name: Levenshtein.distance(normalise(text), truth) for name, text in texts.items()}
    counts["best of two"] = min(counts["OCR"], counts["reply"])
    return Counter({**counts, "characters": len(truth)})


def report_accuracy(sets: dict[str, list[dict]]) -> bool:
    print(f"{'CER, %':30}" + "".join(f"{column:>13}" for column in COLUMNS))
    met = True
    for name, rows in sets.items():
        totals = {part: Counter() for part in ("tuning", "held out", "all")}
        for row in rows:
            counts = errors(row)
            totals[half(row)].update(counts)
            totals["all"].update(counts)
        for part, total in totals.items():
            rates = {column: 100 * total[column] / total["characters"] for column in COLUMNS}
            print(f"{name:20}{part:10}" + "".join(f"{rate:13.2f}" for rate in rates.values()))
        if name in TARGETS and rates["standard"] > TARGETS[name]:
            print(f"{name} misses its target of {TARGETS[name]:.2f}")
            met = False
    return met


async def report_speed(rows: list[dict]) -> None:
    """CPU time from a JSONL file to its parts, with the recorded replies in place of a model."""
    rows = [row for row in rows if 200 <= len(row["ocr"].split()) <= 300]
    replies = {row["ocr"]: row["model_output"] for row in rows}
    data = jsonl({"id": n, "text": rows[n % len(rows)]["ocr"]} for n in range(3000))
    answers = {"unchanged": last_text, "recorded": lambda request: replies[last_text(request)]}
    for name, answer in answers.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            kind = make_kind("correct", folder)
            started = time.process_time()
            outcome = await run_file(kind, folder, "a.jsonl", data, FunctionModel(answer))
            each = 1000 * (time.process_time() - started) / len(outcome.units)
        print(f"{each:.2f} ms of CPU for a chunk of 200 to 300 words, {name} replies")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    sets = read_sets(parser.parse_args().folder)
    if missing := TARGETS.keys() - sets.keys():
        parser.error(f"the folder has no replies for {', '.join(sorted(missing))}")
    met = report_accuracy(sets)
    asyncio.run(report_speed(sets["open_models"]))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
