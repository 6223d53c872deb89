import pytest

from pagemill.storage import Access, open_destination
from tests.support.s3 import FlakyProxy, S3Server


@pytest.fixture(scope="session")
def server():
    server = S3Server()
    yield server
    server.close()


@pytest.fixture
def proxy(server):
    proxy = FlakyProxy(server.endpoint)
    yield proxy
    proxy.close()


@pytest.fixture
def access(proxy):
    return Access(endpoint=proxy.endpoint)


@pytest.fixture
def bucket(server, access):
    """A destination in a new bucket, reached through the proxy."""
    return open_destination(f"s3://{server.new_bucket()}/out", access, 60)


@pytest.fixture
def folder(tmp_path):
    return open_destination(str(tmp_path / "out"), Access(), 60)


@pytest.fixture(params=["folder", "bucket"])
def store(request):
    return request.getfixturevalue(request.param)
