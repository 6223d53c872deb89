"""The pool's children: what happens when they hang, crash, swell or lose their parent."""

import asyncio
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from pagemill.core import capacity
from pagemill.core.errors import InputError, NotADocument, OutageError, SourceChanged
from pagemill.documents import limits
from pagemill.documents.pool import DocumentPool
from pagemill.documents.types import Reading, View
from tests.support.documents import endless_pdf, scan_image, text_pdf

pytestmark = pytest.mark.timeout(240)


def workers(parent: int | None = None) -> set[psutil.Process]:
    found = set()
    for child in psutil.Process(parent).children():
        try:
            if "pagemill.documents.worker" in child.cmdline():
                found.add(child)
        except psutil.Error:
            continue
    return found


async def stuck_worker(known: set[psutil.Process], parent: int | None = None) -> psutil.Process:
    """A new child that has used more CPU than starting takes."""
    while True:
        for child in workers(parent) - known:
            if sum(child.cpu_times()[:2]) > 1.3:
                return child
        await asyncio.sleep(0.05)


@pytest.fixture
async def make_pool():
    pools = []

    def make(render_timeout: float = 100) -> DocumentPool:
        pools.append(DocumentPool(passwords=[], open_timeout=100, render_timeout=render_timeout))
        return pools[-1]

    before = workers()
    yield make
    for pool in pools:
        await pool.close()
    assert workers() == before


async def test_a_hang_fails_its_own_page_and_no_other(make_pool, tmp_path):
    path = endless_pdf(tmp_path / "a.pdf", ["The page before.", None])
    pool = make_pool(render_timeout=0.7)
    with pytest.raises(InputError, match="render-timeout") as caught:
        await pool.prepare(path, 1, text_layer="auto", view=None)
    assert caught.value.cause == "render-timeout"
    reading = await pool.read_layer(path, 0, has_model=False)
    assert [block.text for block in reading.blocks] == ["The page before."]


async def test_a_stalled_open_is_stopped_and_starting_up_is_not_timed(tmp_path):
    path = text_pdf(tmp_path / "a.pdf", ["One."])
    pool = DocumentPool(passwords=[], open_timeout=0.15, render_timeout=100)
    before = workers()
    try:
        assert (await pool.inspect(path)).pages == 1
        # A file without a cross-reference table is searched from end to end.
        path.write_bytes(b"%PDF-1.4\n" + b"1 0 obj <</A [1 2 3]>> endobj\n" * 3_000_000)
        with pytest.raises(InputError) as caught:
            await pool.inspect(path)
        assert caught.value.cause == "open-timeout"
    finally:
        await pool.close()
    assert workers() == before


async def test_a_page_that_eats_memory_is_stopped(make_pool, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MEMORY_BYTES", 160 * 2**20)
    path = endless_pdf(tmp_path / "a.pdf", [None], "0 0 m " + "9 9 l 7 1 l " * 500 + "S")
    with pytest.raises(InputError) as caught:
        await make_pool().render(path, 0, View(500))
    assert caught.value.cause == "too-much-memory"


async def test_a_page_is_blamed_for_a_crash_only_the_second_time(make_pool, tmp_path):
    path = endless_pdf(tmp_path / "a.pdf", [None])
    known = workers()
    call = asyncio.create_task(make_pool().plain_text(path, 0))
    for _ in range(2):
        child = await stuck_worker(known)
        assert not call.done()
        known.add(child)
        child.kill()
    with pytest.raises(InputError) as caught:
        await call
    assert caught.value.cause == "reader-crash"


async def test_cancelling_does_not_poison_the_next_call(make_pool, tmp_path):
    path = endless_pdf(tmp_path / "a.pdf", [None, "The next page."])
    pool = make_pool()
    await pool.inspect(path)
    call = asyncio.create_task(pool.plain_text(path, 0))
    await asyncio.sleep(0.2)
    call.cancel()
    assert await pool.plain_text(path, 1) == "The next page."


async def test_a_full_slow_lane_does_not_hold_up_the_quick_one(make_pool, tmp_path, monkeypatch):
    monkeypatch.setattr("pagemill.documents.pool.usable_cpus", lambda: 1)
    path = endless_pdf(tmp_path / "a.pdf", [None, "Quick."])
    pool = make_pool()
    stuck = [asyncio.create_task(pool.read_builtin(path, 0)) for _ in range(2)]
    assert (await pool.render(path, 1, View(300))).tiles
    assert not any(call.done() for call in stuck)
    await pool.close()
    results = await asyncio.gather(*stuck, return_exceptions=True)
    assert [type(result) for result in results] == [OutageError] * 2


async def test_children_outlive_signals_and_notice_changed_files(make_pool, tmp_path):
    path = text_pdf(tmp_path / "a.pdf", ["First."])
    pool, known = make_pool(), workers()
    assert await pool.plain_text(path, 0) == "First."
    (child,) = workers() - known
    child.send_signal(signal.SIGINT)
    child.send_signal(signal.SIGTERM)
    text_pdf(path, ["Other."])
    assert await pool.plain_text(path, 0) == "Other."
    assert workers() - known == {child}
    path.unlink()
    with pytest.raises(SourceChanged):
        await pool.inspect(path)
    os.mkfifo(path)
    with pytest.raises(NotADocument):
        await pool.inspect(path)


async def test_a_stuck_child_dies_with_its_parent(tmp_path):
    path = endless_pdf(tmp_path / "a.pdf", [None])
    script = (
        "import asyncio, pathlib, sys; from pagemill.documents.pool import DocumentPool\n"
        "pool = DocumentPool(passwords=[], open_timeout=200, render_timeout=200)\n"
        "asyncio.run(pool.plain_text(pathlib.Path(sys.argv[1]), 0))"
    )
    with subprocess.Popen([sys.executable, "-c", script, path]) as parent:
        try:
            child = await stuck_worker(set(), parent.pid)
        finally:
            parent.kill()
    deadline = time.monotonic() + 30
    try:
        while child.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        survived = child.status() != psutil.STATUS_ZOMBIE
        child.kill()
    except psutil.NoSuchProcess:
        survived = False
    assert not survived


def test_the_parent_stays_light_and_ignores_the_working_folder(tmp_path):
    scan_image(tmp_path / "a.png", "Clean rags wanted.")
    (tmp_path / "numpy.py").write_text("raise SystemExit('the working folder was searched')")
    script = (
        "import asyncio, pathlib, sys; from pagemill.documents.pool import DocumentPool\n"
        "pool = DocumentPool(passwords=[], open_timeout=200, render_timeout=200)\n"
        "reading = asyncio.run(pool.read_builtin(pathlib.Path('a.png'), 0))\n"
        "heavy = {'pymupdf', 'numpy', 'onnxruntime', 'PIL'} & set(sys.modules)\n"
        "print(type(reading).__name__, reading.blocks[0].text, heavy)"
    )
    done = subprocess.run(
        [sys.executable, "-P", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == (f"{Reading.__name__} Clean rags wanted. set()\n", "")


def test_slurms_limits_are_found_under_cgroup_v1(tmp_path, monkeypatch):
    (tmp_path / "membership").write_text("5:memory:/slurm/job\n3:cpu,cpuacct:/slurm\n0::/\n")
    for name, value in {
        "memory/slurm/job/memory.limit_in_bytes": 1_000_000,
        "cpu/slurm/cpu.cfs_quota_us": 50_000,
        "cpu/slurm/cpu.cfs_period_us": 100_000,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    monkeypatch.setattr(capacity, "CGROUPS", tmp_path)
    monkeypatch.setattr(capacity, "MEMBERSHIP", tmp_path / "membership")
    assert (capacity.usable_cpus(), capacity.usable_memory()) == (1, 1_000_000)


def test_quotas_of_any_enclosing_cgroup_count(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "membership").write_text("0::/job/step\n")
    (tmp_path / "job/step/cpu.max").write_text("max 100000\n")
    (tmp_path / "job/cpu.max").write_text("50000 100000\n")
    (tmp_path / "job/memory.max").write_text("1000000\n")
    monkeypatch.setattr(capacity, "CGROUPS", tmp_path)
    monkeypatch.setattr(capacity, "MEMBERSHIP", tmp_path / "membership")
    assert (capacity.usable_cpus(), capacity.usable_memory()) == (1, 1_000_000)
