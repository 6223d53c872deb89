"""When an upgrade changes a job's recipe, the commands that take only DEST go on working."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import pytest

from pagemill.core.errors import SettingsError
from pagemill.kinds.ocr import profiles
from pagemill.kinds.recipes import Recipe, digest, is_upgrade
from pagemill.settings.choices import BackfillChoice, FailureChoice
from tests.support.documents import text_pdf
from tests.support.mill import files_in
from tests.support.ocr_jobs import ocr_kind


@contextmanager
def built_in_as(name, profile):
    """Stands for another version of pagemill, which has this profile for the same models."""
    pattern = profiles.named(name).pattern
    with patch.dict(profiles.built_in(), {name: replace(profile, pattern=pattern)}):
        yield


@pytest.mark.parametrize(
    ("name", "model"), [("unlimited-ocr", "Unlimited-OCR"), ("glm-ocr", "GLM-OCR")]
)
def test_the_job_moves_on_and_redoes_nothing_unasked(mill, engine, caplog, name, model):
    engine.model = model
    text_pdf(mill.source / "a.pdf", ["One", "Two"])
    engine.reply = lambda body: "" if engine.count == 3 else "Text."
    job = {"server": engine.url, "text_layer": "never", "max_attempts": 1}
    with built_in_as(name, profiles.named(name).predecessor):
        mill.run("ocr", **job)
        text_pdf(mill.source / "b.pdf", ["Three", "Four"])
        assert mill.run("ocr", **job).counts.pages.failed == 1
    old, results = mill.job, files_in(mill.out)

    assert mill.resume("worker", concurrency=3).counts.documents.outdated == 2
    assert (engine.count, files_in(mill.out)) == (4, results)
    assert mill.job.settings == old.settings
    assert (mill.out / "_pagemill" / "recipes" / f"{mill.job.recipe}.json").exists()

    assert mill.resume("retry", FailureChoice()).counts.pages.failed == 0
    assert engine.count == 5
    assert mill.resume("backfill", BackfillChoice(outdated=True)).counts.documents.outdated == 0
    assert engine.count == 8
    assert sum("The recipe has changed" in message for message in caplog.messages) == 1

    with (
        built_in_as(name, profiles.named(name).predecessor),
        pytest.raises(SettingsError, match="recipe differs here"),
    ):
        mill.resume("worker")


def test_the_default_profile_knows_its_released_recipe():
    read, text, _ = ocr_kind(engine="vllm").stages
    (former,) = read.former_recipes
    hashes = {"read": digest(former), "text": digest({**text.recipe, "version": 1})}
    assert digest(hashes) == "0b4a894622f3cc96"


@pytest.mark.parametrize(("step", "expected"), [(-1, True), (1, False)])
def test_only_a_lower_version_of_a_stage_is_upgraded(step, expected):
    stages = ocr_kind().stages
    body = Recipe.of(stages).bodies["read"]
    assert is_upgrade(stages, {"read": {**body, "version": body["version"] + step}}) == expected


def test_a_recipe_that_no_earlier_version_made_is_refused(mill, engine, read):
    engine.model = "GLM-OCR"
    text_pdf(mill.source / "a.pdf", ["One"])
    with built_in_as("glm-ocr", replace(profiles.named("glm-ocr"), version=2)):
        read()
    recipe = mill.job.recipe
    with pytest.raises(SettingsError, match=r"recipe differs here \(profile_version\)"):
        mill.resume("worker")
    assert mill.job.recipe == recipe
