import asyncio
import inspect

import pytest

from runfold import AsyncClient, Client
from runfold.interfaces.http.server import serving


class Awaited:
    """An AsyncClient that waits for its own answers, so that each test runs on both clients."""

    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def __getattr__(self, name):
        def call(*args, **kwargs):
            result = call.method(*(getattr(one, "method", one) for one in args), **kwargs)
            return self._iterate(result) if inspect.isasyncgen(result) else self._runner.run(result)

        call.method = getattr(self._client, name)
        return call

    def _iterate(self, items):
        async def take():
            return await anext(items, None)

        return iter(lambda: self._runner.run(take()), None)


@pytest.fixture(params=["sync", "async"])
def connect(request):
    with asyncio.Runner() as runner:

        def connect(*args, **kwargs):
            if request.param == "sync":
                client = Client(*args, **kwargs)
                closing.append(client.close)
            else:
                client = Awaited(AsyncClient(*args, **kwargs), runner)
                closing.append(client.aclose)
            return client

        closing = []
        yield connect
        for close in closing:
            close()


@pytest.fixture
def url(settings):
    with serving(settings) as address:
        yield address


@pytest.fixture
def client(url, connect):
    return connect(url)
