import pytest

from runfold.storage.redis.store import Store
from tests.kafka.deployment import Deployment


@pytest.fixture
def deployment(kafka_settings, runfold):
    with Store.open(kafka_settings) as store:
        yield Deployment(store, runfold)
