import pytest

from tests.interfaces.http.support import api_of


@pytest.fixture
def api(settings):
    with api_of(settings) as client:
        yield client
