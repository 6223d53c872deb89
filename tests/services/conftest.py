import shutil

import pytest

from pagemill.services import LocalServices


@pytest.fixture
def new_home(tmp_path):
    home = tmp_path / "new home"
    yield home
    LocalServices(home).down()


@pytest.fixture(scope="session")
def used_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("used")
    with LocalServices(home) as services:
        services.postgres()
    return home


@pytest.fixture
def home(new_home, used_home):
    """One whose cluster exists already, which saves an initdb."""
    shutil.copytree(used_home, new_home)
    yield new_home
    LocalServices(new_home).down()
    shutil.rmtree(new_home, ignore_errors=True)
