"""pagemill as users get it: built, and installed outside the checkout without the lock file."""

import ast
import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
DESKTOP_LIBRARIES = ("libGL.so.1", "libglib-2.0.so.0", "libX11.so.6", "libxcb.so.1")


def run(*command, cwd, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env = inherited | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, folder):
    """The `bin` folder of a new environment that holds only this."""
    run(find_uv_bin(), "venv", "--python", sys.executable, "environment", cwd=folder)
    into = ("--python", folder / "environment", "--compile-bytecode")
    run(find_uv_bin(), "pip", "install", *into, requirement, cwd=folder)
    return folder / "environment" / "bin"


def source_files():
    paths = (path for package in PACKAGES for path in (ROOT / package).rglob("*"))
    return [path for path in paths if path.is_file() and "__pycache__" not in path.parts]


def imported_packages(node):
    """Wherever an import can run: most heavy ones are inside functions."""
    if isinstance(node, ast.Import):
        yield from (alias.name.partition(".")[0] for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and not node.level:
        yield node.module.partition(".")[0]
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported_packages(child)


def read_samples(commands, folder, **variables):
    shutil.copytree(ROOT / "samples", folder / "samples")
    command = (commands / "pagemill", "ocr", "samples", "out", "--json")
    result = json.loads(run(*command, cwd=folder, PAGEMILL_HOME=folder / "home", **variables))
    samples = sorted(path.name for path in (folder / "samples").iterdir())
    assert result["documents"]["done"] == len(samples)
    assert result["run"]["pages_by_method"].keys() >= {"builtin", "text-layer"}
    assert all((folder / "out" / f"{name}.md").read_text().strip() for name in samples)
    assert result["links"], "the run went on without Prefect"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that what either one lacks is missed."""
    folder = tmp_path_factory.mktemp("dist")
    run(find_uv_bin(), "build", "--out-dir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("from-wheel"))


def test_the_wheel_holds_all_code_and_package_data_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == {str(path.relative_to(ROOT)) for path in source_files()}
    assert names >= {
        "db/migrations/versions/0001_ledger.sql",
        "pagemill/engines/launch/pins/vllm.txt",
        "pagemill/reports/review/report.html",
        "pagemill/py.typed",
    }


def test_every_imported_package_is_installed(from_wheel, tmp_path):
    modules = (ast.parse(path.read_text()) for path in source_files() if path.suffix == ".py")
    packages = {name for module in modules for name in imported_packages(module)}
    script = (
        "import sys; from importlib.util import find_spec;"
        "print(*(name for name in sys.argv[1:] if not find_spec(name)))"
    )
    assert run(from_wheel / "python", "-c", script, *sorted(packages), cwd=tmp_path).split() == []


def test_the_wheel_runs_on_a_server_with_no_desktop_libraries(from_wheel, tmp_path):
    # The loader stops at the first file of the right name, and cannot load an empty one.
    (broken := tmp_path / "libraries").mkdir()
    for name in DESKTOP_LIBRARIES:
        (broken / name).touch()
    read_samples(from_wheel, tmp_path, LD_LIBRARY_PATH=broken)


def test_the_wheel_runs_in_a_folder_with_modules_named_like_its_own(from_wheel, tmp_path):
    marker = tmp_path / "imported"
    for name in ("flows/__init__.py", "tasks.py", "db/__init__.py", "pagemill.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"open({str(marker)!r}, 'w')\nraise RuntimeError({name!r})\n")
    read_samples(from_wheel, tmp_path)
    assert not marker.exists()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_the_last_commit_installs_from_a_git_url_and_runs(tmp_path):
    read_samples(install(f"git+{ROOT.as_uri()}", tmp_path), tmp_path)
