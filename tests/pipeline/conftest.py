from functools import partial

import pytest

from tasks.runtime import attempt


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(attempt, "backoff", lambda attempts: 0)


@pytest.fixture
def correct(mill, engine):
    """Runs the job as `correct` on the scripted engine, which echoes each chunk."""
    return partial(mill.run, "correct", server=engine.url)


@pytest.fixture
def read(mill, engine):
    """Runs the job as `ocr`, with every page sent to the scripted engine."""
    return partial(mill.run, "ocr", server=engine.url, text_layer="never", image_size=256)
