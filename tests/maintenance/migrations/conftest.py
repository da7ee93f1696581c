import subprocess

import pytest

from runfold.settings import Settings
from tests.maintenance.migrations.stores import FORMAT_1_RELEASE, FORMAT_2_RELEASE, Release, SavedStore
from tests.support.redis_server import RedisServer


def unpacked(tmp_path_factory, commit):
    try:
        return Release(tmp_path_factory.mktemp("release"), commit)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"the release {commit} is not in this checkout's git history")


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return unpacked(tmp_path_factory, FORMAT_1_RELEASE)


@pytest.fixture(scope="session")
def release_2(tmp_path_factory):
    return unpacked(tmp_path_factory, FORMAT_2_RELEASE)


@pytest.fixture(scope="session")
def saved(request):
    return SavedStore(getattr(request, "param", 1))


@pytest.fixture
def own_redis():
    """For a test that sets its memory, or looks at all its keys."""
    with RedisServer() as server:
        yield server


@pytest.fixture
def own_settings(own_redis):
    return Settings(redis_url=own_redis.url)
