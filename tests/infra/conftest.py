import os
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def infra():
    return Path(__file__).resolve().parents[2] / "infra"


@pytest.fixture(scope="session")
def program():
    """A program's path. Where it is not installed, the test is skipped."""

    def find(name):
        places = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
        return shutil.which(name, path=places) or pytest.skip(f"{name} is not installed")

    return find


@pytest.fixture(scope="session")
def succeed():
    """Run a command that must exit with 0, and return all that it printed."""

    def run(*command, **variables):
        done = subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, timeout=400
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
