"""All that the release offered is still there."""

import json
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest

from pagemill.core.environment import Environment
from pagemill.kinds import build_kind
from pagemill.kinds.ocr import stages
from pagemill.kinds.recipes import Recipe
from pagemill.settings import JobSettings
from tests.release import interface

RELEASED = json.loads(interface.RELEASED.read_bytes())
RECIPES = tomllib.loads(Path(__file__).with_name("recipes.toml").read_text())


@pytest.mark.parametrize("part", ["commands", "settings", "flows"])
def test_nothing_released_is_gone_or_changed(part):
    assert set(RELEASED[part]) - set(getattr(interface, part)()) == set()


def test_every_released_json_key_is_still_there(pagemill, engine):
    assert set(RELEASED["json_keys"]) - set(interface.json_keys(pagemill, engine)) == set()


@pytest.mark.parametrize("module", ["flows.runner.__main__", "flows.runner.child"])
def test_the_modules_that_deployments_run_are_still_there(module):
    assert find_spec(module)


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_changes_only_on_purpose(name):
    pinned = RECIPES[name]
    settings = JobSettings(source="in", destination="out", **pinned["job"])
    recipe = Recipe.of(build_kind(settings, Environment()).stages)
    assert recipe.hash == (pinned.get("now") or pinned["released"])
    assert ("now" in pinned) == ("why" in pinned)


@pytest.mark.parametrize("name", RECIPES)
def test_the_readers_version_hides_no_change_to_what_a_model_is_asked(name, monkeypatch):
    monkeypatch.setattr(stages, "READERS_VERSION", 1)
    pinned = RECIPES[name]
    settings = JobSettings(source="in", destination="out", **pinned["job"])
    recipe = Recipe.of(build_kind(settings, Environment()).stages)
    assert recipe.hash == (pinned.get("with_first_readers") or pinned["released"])
