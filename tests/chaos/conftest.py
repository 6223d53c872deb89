from contextlib import closing

import pytest

from tests.support.postgres import Cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """These tests crash Postgres, so theirs runs with fsync, as pagemill's does."""
    with closing(Cluster(tmp_path_factory.mktemp("postgres"))) as cluster:
        yield cluster
