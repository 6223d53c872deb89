"""The host's driver, tools and GPUs are checked by `doctor` and before a start."""

import pytest

from pagemill.core.environment import Environment
from pagemill.core.errors import SettingsError
from pagemill.engines.launch.preflight import check_before_start, checks_for, checks_without_job
from pagemill.settings import JobSettings
from tasks.doctor import engine_checks
from tests.support.fake_host import B200, H100, T4, V100, FakeHost, program
from tests.support.ocr_jobs import ocr_kind
from tests.support.scripted_engine import MODEL, ScriptedEngine
from tests.support.scripted_engine_asking import ask, grouped, say
from tests.support.scripted_engine_process import FakeExecutable

OLD_DRIVER = {"driver": "570.133.20", "cuda": "12.8"}
FAULTS = [
    ("vllm", "driver", lambda host: host.set_gpus(H100, **OLD_DRIVER), "driver to 580"),
    ("vllm", "GPU generation", lambda host: host.set_gpus(V100), "newer GPU"),
    ("vllm", "C compiler", lambda host: host.remove("gcc"), "build-essential"),
    ("vllm", "Python headers", lambda host: (host.headers / "Python.h").unlink(), "python3.11-dev"),
    ("vllm", "glibc", lambda host: host.set_glibc("2.17"), "container"),
    ("sglang", "glibc", lambda host: host.set_glibc("2.31"), "Ubuntu 22.04"),
    ("sglang", "nvcc", lambda host: host.remove("nvcc"), "CUDA_HOME"),
    ("sglang", "C++ compiler", lambda host: host.remove("c++"), "CXX"),
    ("sglang", "GPU generation", lambda host: host.set_gpus(B200, B200), "--engine vllm"),
    ("sglang", "GPU generation", lambda host: host.set_gpus(T4), "--engine vllm"),
]


@pytest.fixture
def host(tmp_path, monkeypatch):
    host = FakeHost(tmp_path, monkeypatch)
    host.install("vllm")
    host.install("sglang")
    return host


def job(engine, **settings):
    stage = ocr_kind(engine=engine, **settings).stages[0]
    return stage.model, stage.launch


def findings(host, engine, **settings):
    """False for each check that fails, and None for each remark."""
    checks = checks_for(*job(engine, **settings), host.home)
    return {c.name.removesuffix(f" for {engine}"): c.ok for c in checks if not c.ok}


@pytest.mark.parametrize(("engine", "count"), [("vllm", 5), ("sglang", 7)])
def test_a_healthy_host_passes_every_check(host, engine, count):
    assert [check.ok for check in checks_for(*job(engine), host.home)] == [True] * count


@pytest.mark.parametrize(("engine", "name", "damage", "remedy"), FAULTS)
def test_a_fault_stops_the_pinned_build_and_warns_of_another(
    host, caplog, engine, name, damage, remedy
):
    damage(host)
    assert findings(host, engine) == {name: False}
    with pytest.raises(SettingsError, match=remedy):
        check_before_start(*job(engine), host.home)

    path = str(host.install(engine))
    check_before_start(*job(engine, engine_path=path), host.home)
    assert remedy in caplog.text


def test_one_error_lists_every_fault(host):
    host.set_gpus(("K80", None), driver="470.256.02", cuda="11.4")
    host.remove("gcc", "nvcc")
    with pytest.raises(SettingsError, match=r"(?s)470\.256\.02.*C compiler.*nvcc"):
        check_before_start(*job("sglang"), host.home)


def test_vllm_needs_no_toolkit_and_runs_on_blackwell(host):
    host.remove("nvcc", "c++")
    host.set_gpus(B200)
    assert findings(host, "vllm") == {}


def test_only_the_flag_rules_out_blackwell_on_sglang(host):
    host.set_gpus(B200)
    assert findings(host, "sglang", model_profile="deepseek-ocr") == {}
    assert findings(host, "sglang", engine_args="--attention-backend=triton") == {}


def test_a_model_that_is_newer_than_the_pin_needs_another_build(host):
    model = {"model": "baidu/Unlimited-OCR-2"}
    with pytest.raises(SettingsError, match=r"(?s)1\.0\.1.*--engine-path"):
        check_before_start(*job("sglang", **model), host.home)
    assert findings(host, "sglang", engine_path=str(program(host.bin / "newer")), **model) == {}


def test_an_engine_on_the_path_may_be_another_build(tmp_path, monkeypatch):
    host = FakeHost(tmp_path, monkeypatch)
    host.set_gpus(H100, **OLD_DRIVER)
    assert findings(host, "vllm") == {"driver": False}
    program(host.bin / "vllm")
    assert findings(host, "vllm") == {"driver": None}
    host.remove("nvidia-smi", "gcc")
    assert findings(host, "vllm") == {}


def test_what_the_engines_accept_in_place_of_the_usual_passes(host, tmp_path, monkeypatch):
    host.set_gpus(H100, driver="535.183.01", cuda="13.0")
    host.remove("gcc", "c++", "nvcc")
    monkeypatch.setenv("CC", str(program(tmp_path / "tools" / "icx")))
    monkeypatch.setenv("CXX", f"{program(tmp_path / 'tools' / 'ccache')} icpx")
    monkeypatch.setenv("CUDA_HOME", str(program(tmp_path / "kit/bin/nvcc").parents[1]))
    (host.headers / "Python.h").rename(tmp_path / "Python.h")
    monkeypatch.setenv("CPATH", str(tmp_path))
    assert findings(host, "sglang") == {}


def test_what_may_well_work_is_only_remarked_on(host):
    host.set_glibc("2.28")
    assert findings(host, "vllm") == {"glibc": None}
    host.set_glibc("2.34")
    program(host.bin / "nvcc", "echo 'release 12.4, V12.4.131'")
    assert findings(host, "sglang") == {"nvcc": None}


def test_only_the_gpus_in_use_count(host, monkeypatch):
    host.set_gpus(V100, H100)
    assert findings(host, "vllm") == {"GPU generation": None}
    assert findings(host, "vllm", gpus="1") == findings(host, "vllm", gpus="GPU-1a") == {}
    with pytest.raises(SettingsError, match=r"V100 \(7\.0\).*--gpus 1"):
        check_before_start(*job("vllm", gpus="0"), host.home)
    # In CUDA's own order, GPU 0 is the fastest.
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert findings(host, "vllm") == {"GPU generation": None}


def test_a_driver_that_does_not_answer_is_quoted(host, caplog):
    complaint = "Failed to initialize NVML: Driver/library version mismatch"
    program(host.bin / "nvidia-smi", f"echo '{complaint}'; exit 18")
    check_before_start(*job("vllm"), host.home)
    assert complaint in caplog.text


def test_without_a_job_only_an_installed_engine_on_gpus_can_fail(tmp_path, monkeypatch):
    def verdicts():
        return {check.name: check.ok for check in checks_without_job(host.home) if not check.ok}

    host = FakeHost(tmp_path, monkeypatch)
    host.remove("gcc")
    assert verdicts() == {"C compiler for vllm": None}
    host.install("sglang")
    assert verdicts() == {"C compiler for sglang": False}
    host.remove("nvidia-smi")
    assert verdicts() == {"driver for sglang": None, "C compiler for sglang": None}


def test_doctor_checks_each_stage_with_its_profile(host):
    host.set_gpus(B200)
    with ScriptedEngine() as server:
        settings = JobSettings(
            kind="ocr",
            source="in",
            destination="out",
            engine="sglang",
            second_model={"engine": "vllm", "model_profile": "olmocr"},
            correction={"server": server.url},
        )
        checks = engine_checks(Environment(home=host.home), settings)
    assert "driver for vllm" in [check.name for check in checks]
    assert [check.name for check in checks if check.ok is False] == ["GPU generation for sglang"]


async def test_a_start_is_refused_before_any_process(host, tmp_path):
    fake = FakeExecutable(tmp_path / "fake")
    host.install("vllm", runs=fake.path)
    host.set_gpus(H100, **OLD_DRIVER)
    async with grouped(home=host.home, engine="vllm", model=MODEL) as group:
        with pytest.raises(SettingsError, match="older than 580"):
            await ask(group, say("Hello"))
    assert fake.launches == []
    host.set_gpus(H100)
    async with grouped(home=host.home, engine="vllm", model=MODEL) as group:
        assert (await ask(group, say("Hello"))).text
