"""Packages that add a profile and an engine, installed for real from wheels that are made here."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.documents import scan_image
from tests.support.scripted_engine_process import FakeExecutable

MANUAL = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text()
EXAMPLE = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
ODD = """
from dataclasses import replace
from pagemill.plugins import LocalEngine
from acme_pagemill import PROFILE
UNREADABLE = replace(PROFILE, name="unreadable", format="runes")
class Bare(LocalEngine):
    name = "bare"
"""
PACKAGES = {
    "acme_pagemill": (EXAMPLE, {"acme-ocr": "PROFILE", "twice": "PROFILE"}, {"acme": "Acme"}),
    "broken": ("import no_such_module", {"crashes": "X", "generic": "X"}, {"vllm": "X"}),
    "odd": (
        ODD,
        {"twice": "PROFILE", "misnamed": "PROFILE", "unreadable": "UNREADABLE", "class": "Bare"},
        {"bare": "Bare", "instance": "PROFILE"},
    ),
}


def wheel(folder, package, source, profiles, engines):
    entry_points = "".join(
        f"[pagemill.{group}]\n" + "".join(f"{k} = {package}:{v}\n" for k, v in entries.items())
        for group, entries in {"profiles": profiles, "engines": engines}.items()
    )
    path, info = folder / f"{package}-1-py3-none-any.whl", f"{package}-1.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{package}.py", source)
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {package}\nVersion: 1")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr(f"{info}/entry_points.txt", entry_points)
        archive.writestr(f"{info}/RECORD", "")
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder for PYTHONPATH that holds the manual's example beside two faulty packages."""
    folder = tmp_path_factory.mktemp("plugins")
    wheels = [wheel(folder, package, *parts) for package, parts in PACKAGES.items()]
    install = [find_uv_bin(), "pip", "install", "--offline", "--no-cache", "--no-config"]
    subprocess.run(
        [*install, "--python", sys.executable, "--target", folder / "site", *wheels], check=True
    )
    return str(folder / "site")


def python(site, code):
    env = os.environ | {"PYTHONPATH": site}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_a_job_runs_with_a_packages_profile_and_engine(site, pagemill, tmp_path):
    (tmp_path / "scans").mkdir()
    scan_image(tmp_path / "scans" / "page.png", "Some words on a page.")
    script = tmp_path / "script.py"
    script.write_text("reply = lambda body: 'Asked: ' + body['messages'][0]['content'][1]['text']")
    server = FakeExecutable(tmp_path / "bin", script=script)
    pagemill.variables["PYTHONPATH"] = site
    choice = ["--model-profile", "acme-ocr", "--engine", "acme", "--engine-path", server.path]
    pagemill("ocr", "scans", "text", *choice)
    assert "Asked: Read this page." in (tmp_path / "text" / "page.png.md").read_text()
    (launch,) = server.launches
    assert launch["args"][:2] == ["serve", "acme/ocr-1b"]
    assert "--max-model-len 8192" in " ".join(launch["args"])
    assert launch["env"]["ACME_API_KEY"]


def test_engines_are_offered_by_name_without_being_imported(site):
    code = """
import sys
from pagemill.settings import ModelSettings
print(*ModelSettings.model_json_schema()["properties"]["engine"]["anyOf"][0]["enum"])
assert not {"acme_pagemill", "broken", "odd"} & sys.modules.keys()
"""
    names = python(site, code).stdout.split()
    assert names == [
        "vllm",
        "sglang",
        "trtllm",
        "fastdeploy",
        "llamacpp",
        "acme",
        "bare",
        "instance",
    ]


def test_each_fault_names_its_package_and_spares_the_other_names(site):
    code = """
from pagemill.core.errors import SettingsError
from pagemill.engines.backends import registry
from pagemill.kinds.ocr import profiles
names = "crashes twice misnamed unreadable class unknown generic acme-ocr"
for find, names in [(profiles.named, names), (registry.engine_named, "bare instance vllm")]:
    for name in names.split():
        try:
            print(name, find(name).name)
        except SettingsError as error:
            print(name, error)
print("owner", registry.identify("acme").name)
print("doctor", *(check.ok for check in registry.PLUGINS.checks()))
"""
    done = python(site, code)
    said = dict(line.split(" ", 1) for line in done.stdout.splitlines())
    for name, pattern in {
        "crashes": "package broken, cannot be loaded .*no_such_module",
        "twice": "package acme_pagemill and the package odd, is ambiguous",
        "misnamed": "package odd, .* its name is 'acme-ocr'",
        "unreadable": "package odd, .* 'runes' is not one of markdown",
        "class": "package odd, .* not a Profile",
        "unknown": "choose one of .* acme-ocr",
        "bare": "package odd, .* lacks executable, how_to_install, command",
        "instance": "package odd, .* not a subclass of LocalEngine",
    }.items():
        assert re.search(pattern, said[name])
    assert [said[name] for name in ("generic", "acme-ocr", "vllm")] == [
        "generic",
        "acme-ocr",
        "vllm",
    ]
    assert done.stderr.count("package broken, is ignored") == 2
    assert (said["owner"], said["doctor"]) == ("acme", "True False False False")
