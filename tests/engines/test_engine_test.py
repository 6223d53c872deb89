"""`pagemill engine test`, against a scripted engine that can tell the known pages apart."""

import base64
import io
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pymupdf
import pytest
from PIL import Image

from pagemill.core.environment import Environment
from pagemill.engines.group import EngineStats
from pagemill.kinds.known_pages import known_text, write_pdf
from pagemill.reports.engine_test.bottleneck import Bottleneck, find_bottleneck
from pagemill.settings import JobSettings
from tasks.engine_test import try_models
from tests.support.mill import Command
from tests.support.scripted_engine import ScriptedEngine, image_urls, last_text
from tests.support.scripted_engine_process import FakeExecutable

PAGES = 12


def thumbnail(png):
    small = Image.open(io.BytesIO(png)).convert("L").resize((70, 99), Image.Resampling.BOX)
    return np.asarray(small, dtype=float)


def page_png(number, dpi=200):
    with TemporaryDirectory() as folder:
        write_pdf(path := Path(folder, "page.pdf"), [number])
        with pymupdf.open(path) as document:
            return document[0].get_pixmap(dpi=dpi, colorspace="gray").tobytes("png")


@cache
def known_thumbnails():
    return {number: thumbnail(page_png(number, 100)) for number in range(1, PAGES + 1)}


def honest(body):
    """The true text of the page that the request shows, or the text that it asks to copy."""
    if not (urls := image_urls(body)):
        return last_text(body).partition("\n\n")[2]
    shown, known = thumbnail(base64.b64decode(urls[0].partition(",")[2])), known_thumbnails()
    return "# " + known_text(min(known, key=lambda n: np.abs(known[n] - shown).sum()))


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path, PAGEMILL_HOME=tmp_path / "home")


async def tried(tmp_path, most=PAGES, **settings):
    settings = JobSettings(**{"kind": "ocr", "source": "-", "destination": "-"} | settings)
    return await try_models(settings, Environment(home=tmp_path), 600, most)


def test_a_model_that_reads_passes_with_no_database(command, engine, tmp_path):
    engine.reply = honest
    ended = command("engine", "test", "--server", engine.url, "--samples", 5, "--json")
    [stage] = ended.json["stages"]
    assert (ended.json["ok"], stage["cer"], stage["samples"]) == (True, 0, 5)
    assert stage["per_second"] > 0
    assert all(heading in ended.err for heading in ("Speed", "Engine busy", "Limited by"))
    assert not (tmp_path / "home/services").exists()


def test_wrong_text_exits_3_after_a_few_pages_and_is_shown(command, engine):
    engine.reply = lambda body: "Notes from the valley. I cannot read this page."
    ended = command("engine", "test", "--server", engine.url, expect=3)
    assert "the text is wrong" in ended.out
    assert "I cannot read this page." in ended.out
    assert engine.count <= 4


def test_no_model_is_a_usage_error(command):
    assert "add --engine or --server" in command("engine", "test", expect=2).err


async def test_empty_replies_count_as_all_wrong(engine, tmp_path):
    engine.reply = lambda body: ""
    [report] = await tried(tmp_path, server=engine.url)
    assert (report.cer, report.failed, bool(report.last_error)) == (1, 3, True)


async def test_text_that_goes_wrong_only_under_load_fails(engine, tmp_path):
    engine.reply = lambda body: honest(body) if engine.count <= 4 else "Something else."
    [report] = await tried(tmp_path, server=engine.url)
    assert (report.samples, report.text_is_right) == (PAGES, False)


async def test_each_model_of_a_job_is_tested(engine, tmp_path):
    engine.reply = honest
    server = {"server": engine.url}
    reports = await tried(tmp_path, 3, **server, second_model=server, correction=server)
    assert [(r.unit, r.problem) for r in reports] == [("page", None)] * 2 + [("chunk", None)]


async def test_a_server_that_is_away_fails_the_test(engine, tmp_path):
    with ScriptedEngine() as gone:
        servers = [engine.url, gone.url]
    engine.reply = honest
    [report] = await tried(tmp_path, 3, kind="generate", server=servers, model=engine.model)
    assert "only 1 of 2" in report.problem


CRASHES_ONCE = """
from pathlib import Path
from tests.support.scripted_engine import Die, last_text
crashed = Path({marker!r})
reply = lambda body: last_text(body).partition("\\n\\n")[2]
fault = lambda body: not crashed.exists() and (crashed.touch() or Die())
"""


async def test_an_engine_that_crashes_and_recovers_fails_the_test(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (script := tmp_path / "script.py").write_text(CRASHES_ONCE.format(marker=f"{tmp_path}/crashed"))
    path = str(FakeExecutable(tmp_path, "vllm", script=script).path)
    [report] = await tried(tmp_path, 1, kind="correct", engine="vllm", engine_path=path, model="m")
    assert (report.text_is_right, report.copies_ready) == (True, 1)
    assert "had 1 restart" in report.problem


@pytest.mark.parametrize(
    ("slots", "concurrency", "expected"),
    [(2, None, Bottleneck.ENGINE), (None, 2, Bottleneck.CONCURRENCY)],
)
async def test_the_bottleneck_is_named(tmp_path, slots, concurrency, expected):
    with ScriptedEngine(honest, slots=slots, delay=0.3) as engine:
        job = {"kind": "correct", "server": engine.url, "concurrency": concurrency}
        [report] = await tried(tmp_path, 28, **job)
    assert report.bottleneck == expected


@pytest.mark.parametrize(
    ("in_flight", "running", "waiting", "expected"),
    [
        (100, 80, 20, Bottleneck.ENGINE),
        (100, None, None, Bottleneck.ENGINE),
        (100, 55, 0, Bottleneck.PREPROCESSING),
        (30, 30, 0, Bottleneck.RENDERING),
    ],
)
def test_a_reading_of_the_load_shows_its_bottleneck(in_flight, running, waiting, expected):
    reading = EngineStats("vllm", "ready", 100, in_flight, running, waiting, 0, 1, 9, 9)
    assert find_bottleneck([reading], None) == expected
    assert find_bottleneck([], None) == Bottleneck.UNKNOWN
