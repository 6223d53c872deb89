"""olmOCR and datatrove, each in an environment of its own that is made on first use."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from bench.harness.corpora import CACHE
from bench.harness.figure import require
from bench.harness.meter import Meter
from bench.harness.prose import mended
from bench.harness.session import asked_once_each
from pagemill.kinds.correct.prompt import INSTRUCTION
from tests.support.mill import read_lines
from tests.support.scripted_engine import MODEL

OLMOCR = ("olmocr==0.4.27", "img2pdf")
DATATROVE = ("datatrove==0.10.*", "httpx", "aiofiles", "aiosqlite", "orjson", "xxhash")
DATATROVE_JOB = Path(__file__).with_name("datatrove_job.py")


def _python(requirements, module):
    folder = CACHE / "peers" / module.partition(".")[0]
    python, receipt = folder / "bin" / "python", folder / "installed.txt"
    if not receipt.exists() or receipt.read_text().split() != list(requirements):
        uv = [find_uv_bin(), "--quiet", "--no-progress", "--directory", CACHE]
        CACHE.mkdir(parents=True, exist_ok=True)
        for command in (
            [*uv, "venv", "--allow-existing", "--python", sys.executable, folder],
            [*uv, "pip", "install", "--python", python, *requirements],
            [python, "-P", "-c", f"import {module}"],  # Or the first run would pay for bytecode.
        ):
            require(not subprocess.run(command).returncode, f"cannot install {requirements[0]}")
        receipt.write_text("\n".join(requirements))
    return python


def olmocr_command(engine, corpus, workspace):
    require(shutil.which("pdftoppm"), "olmOCR needs pdftoppm; install poppler-utils")
    return [
        *(_python(OLMOCR, "olmocr.pipeline"), "-m", "olmocr.pipeline", workspace, "--markdown"),
        *("--server", f"{engine.url}/v1", "--model", MODEL),
        *("--pdfs", *sorted(corpus.folder.iterdir())),
    ]


def start_peer(session, meter, command):
    # Left alone, olmOCR renders on two cores fewer than there are.
    cores = {"BEAKER_ASSIGNED_CPU_COUNT": str(len(os.sched_getaffinity(0)))}
    return meter.start(command, env=session.environment | cores, cwd=session.new_folder())


def _run(session, engine, corpus, command):
    with asked_once_each(engine, corpus), Meter() as meter:
        start_peer(session, meter, command).finish(0)
    return meter.usage


def run_olmocr(session, engine, corpus):
    workspace = session.new_folder()
    usage = _run(session, engine, corpus, olmocr_command(engine, corpus, workspace))
    facts = [result["metadata"] for result in read_lines(*workspace.glob("results/*.jsonl"))]
    read = sum(fact["pdf-total-pages"] - fact["total-fallback-pages"] for fact in facts)
    require(read == corpus.units, f"olmOCR wrote {read} of {corpus.units} pages")
    return usage


def run_datatrove(session, engine, corpus, resumable):
    out, python = session.new_folder(), _python(DATATROVE, "datatrove.pipeline.inference")
    command = [python, "-P", DATATROVE_JOB, corpus.folder, out, engine.url, MODEL, INSTRUCTION]
    if resumable:
        command.append(session.new_folder())
    usage = _run(session, engine, corpus, command)
    results = read_lines(*out.glob("*.jsonl"))
    right = {r["id"] for r in results if r["metadata"]["rollout_results"] == [mended(r["text"])]}
    require(len(right) == corpus.units, f"datatrove wrote {len(right)} of {corpus.units} records")
    return usage
