"""Whole jobs on real inference servers, which pagemill starts itself."""

import shutil
import subprocess
import threading

import psutil
import pytest

from pagemill.kinds.repetition import has_loop
from tests.support.mill import Command, wait_for, write_lines
from tests.support.real_engines import REAL_ENGINES, chat_settings, engine_path
from tests.support.shared import DATA, needs_shared_data

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

NOISY = [
    "It was tbe best of times, it was the worst of tirnes, it was the age of wisdom.",
    "Call me Ishmael. Sorne years ago, never mind how long precisely, I went to sea.",
    "It is a truth universally acknowledged, that a single rnan must be in want of a wife.",
]


def flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def engine_processes():
    children = psutil.Process().children(recursive=True)
    return [p for p in children if p.status() != "zombie" and "--served-model-name" in p.cmdline()]


@needs_shared_data
def test_granite_docling_on_vllm_reads_a_typewritten_scan(pagemill, mill):
    shutil.copy(DATA / "documents/files/scan-typewriter-palette.png", mill.source / "scan.png")
    model = {"engine": "vllm", "engine_path": engine_path("vllm")}
    model["model"] = "ibm-granite/granite-docling-258M"
    pagemill("ocr", "source", "out", *flags(model), seconds=1500)

    [page] = mill.sidecar("scan.png")["pages"]
    assert (page["status"], page["method"]) == ("done", "model")
    assert "De linzen wassen en in" in page["text"]
    assert "Alles aan de kook brengen" in page["text"]
    assert not has_loop(page["text"])


def test_engine_test_passes_on_vllm_with_granite_docling(tmp_path):
    model = {"engine": "vllm", "engine_path": engine_path("vllm")}
    model["model"] = "ibm-granite/granite-docling-258M"
    pagemill = Command(tmp_path, PAGEMILL_HOME=tmp_path / "home")
    [stage] = pagemill("engine", "test", *flags(model), "--json", seconds=1500).json["stages"]
    assert (stage["ok"], stage["profile"], stage["failed"]) == (True, "granite-docling", 0)


@pytest.mark.parametrize("engine", REAL_ENGINES)
def test_correct_generate_and_chat(pagemill, mill, engine):
    settings = flags(chat_settings(engine))
    question = {"role": "user", "content": "What is the capital of France?"}
    write_lines(mill.source / "noisy.jsonl", [{"text": text} for text in NOISY])
    write_lines(
        mill.source / "asks.jsonl", [{"messages": [question]}, {"prompt": "One, two, three,"}]
    )

    pagemill("correct", "source/noisy.jsonl", "out", *settings, seconds=900)
    records = mill.records("noisy.jsonl")
    # So small a model mostly chatters or invents, and the guard must let none of that through.
    assert all(abs(len(r["corrected"]) - len(r["text"])) <= 3 for r in records)
    assert all(record["pagemill"]["completion_tokens"] for record in records)

    mill.out = mill.out.with_name("answers")
    short = ["--greedy", "--max-tokens=16"]
    pagemill("generate", "source/asks.jsonl", "answers", *settings, *short, seconds=900)
    answer, continuation = (record["output"] for record in mill.records("asks.jsonl"))
    assert ("Paris" in answer, continuation.startswith(" four")) == (True, True)

    console = pagemill.start("chat", *settings, *short, stdin=subprocess.PIPE)
    assert "Paris" in pagemill.finish(console, 900, f"{question['content']}\nstop\n").out


def test_a_vllm_that_is_killed_in_mid_run_is_restarted_and_nothing_is_lost(mill):
    write_lines(mill.source / "r.jsonl", [{"prompt": f"Story {n}: Once"} for n in range(24)])
    settings = chat_settings("vllm") | {"concurrency": 4, "max_tokens": 24, "max_attempts": 1}
    mill.run("generate", purpose="plan", **settings)

    def kill():
        wait_for(lambda: mill.counts().chunks.done >= 4, 900)
        server = engine_processes()[-1]
        for process in [*server.children(recursive=True), server]:
            process.kill()

    killer = threading.Thread(target=kill)
    killer.start()
    outcome = mill.resume("worker")
    killer.join()
    assert (outcome.exit_code, outcome.counts.documents.done) == (0, 24)
    assert 1 <= outcome.stats.attempts["crash"] <= 4
    assert not engine_processes()
