import pytest

from pagemill.core.errors import OutageError, SettingsError
from pagemill.engines.probe import diagnose, offered_model
from pagemill.settings import ModelSettings
from tests.support.scripted_engine import MODEL, ScriptedEngine
from tests.support.scripted_engine_process import FakeExecutable


def attached(*engines, **settings):
    return ModelSettings(server=[engine.url for engine in engines], **settings)


async def test_the_model_is_the_one_that_the_live_servers_offer():
    with ScriptedEngine() as up, ScriptedEngine() as down:
        down.die()
        assert await offered_model(attached(down, up), None, 0) == MODEL
        with pytest.raises(OutageError, match="refused"):
            await offered_model(attached(down), None, 0.1)


async def test_a_choice_of_models_is_left_to_the_user():
    with ScriptedEngine(model=["a", "b"]) as both, ScriptedEngine(model="c") as other:
        with pytest.raises(SettingsError, match="offers a, b; name the model"):
            await offered_model(attached(both), None, 0)
        both.model = "a"
        with pytest.raises(SettingsError, match="the same model"):
            await offered_model(attached(both, other), None, 0)


async def test_each_server_is_diagnosed_without_being_asked(tmp_path):
    with (
        ScriptedEngine() as well,
        ScriptedEngine(api_key="k") as locked,
        ScriptedEngine(model="another") as other,
        ScriptedEngine() as down,
    ):
        down.die()
        checks = diagnose(attached(well, locked, other, down, model=MODEL), tmp_path, None)
    assert [check.ok for check in checks] == [True, False, False, False]
    assert checks[0].detail == f"vllm offers {MODEL}"
    assert "PAGEMILL_API_KEY" in checks[1].remedy
    assert all(check.remedy for check in checks[1:])
    assert well.count == 0


def test_an_engine_is_diagnosed_without_being_started(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    fake = FakeExecutable(tmp_path)
    gpus, found = diagnose(ModelSettings(engine="vllm", engine_path=str(fake.path)), tmp_path, None)
    assert (gpus.ok, found.ok, fake.launches) == (True, True, [])
    _, missing = diagnose(ModelSettings(engine="vllm"), tmp_path, None)
    assert missing.ok is False
    assert "engine install vllm" in missing.remedy
    assert diagnose(None, tmp_path, None)[1].ok is None
