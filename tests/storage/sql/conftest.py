import pytest
from pydantic import SecretStr

from runfold.storage.sql import open_archive


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, settings):
    if request.param == "sqlite":
        update = {"redis_url": None}
    else:
        update = {"archive_url": SecretStr(request.getfixturevalue("postgres_url"))}
    with open_archive(settings.model_copy(update=update)) as opened:
        yield opened
