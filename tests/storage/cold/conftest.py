import pytest
from pydantic import SecretStr

from runfold.storage.cold import trees
from tests.support.redis_server import RedisServer


@pytest.fixture(scope="module")
def own_redis_url():
    """A pass looks through every key of its Redis."""
    with RedisServer() as server:
        yield server.url


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, settings, monkeypatch):
    monkeypatch.setattr(trees, "NODE_BYTES", 100)  # So that small histories give deep trees.
    if request.param == "sqlite":
        return settings.model_copy(update={"redis_url": None})
    urls = {"redis_url": "own_redis_url", "archive_url": "postgres_url"}
    return settings.model_copy(update={name: SecretStr(request.getfixturevalue(url)) for name, url in urls.items()})
