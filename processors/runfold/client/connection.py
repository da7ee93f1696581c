"""Sends calls to a server. It imports no query, so a command loads only the query that it asks."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, Self

import httpx

from runfold.client.addresses import Http, http_client
from runfold.client.calls import Call, Reply, Server, call_of, is_json_lines
from runfold.engine.queries import Query


class BaseConnection(Generic[Http]):
    _http_class: type[Http]
    _send: Callable[..., Any]

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        read_token: str | None = None,
        write_token: str | None = None,
        timeout: float = 60,
    ) -> None:
        self._server = Server(url, token, read_token, write_token, timeout)
        self._http: Http = http_client(self._http_class, **self._server.options())

    def _ask(self, query: Query[..., Any], asked: object) -> Any:
        return self._send(call_of(query, **vars(asked)))


class Connection(BaseConnection[httpx.Client]):
    _http_class = httpx.Client

    def _stream(self, call: Call[bytes]) -> Iterator[bytes]:
        with self._server.reaching(), self._http.stream(**self._server.request(call)) as response:
            if not is_json_lines(response):
                response.read()
                raise self._server.error(response)
            yield from response.iter_bytes()

    def _send(self, call: Call[Reply]) -> Reply:
        with self._server.reaching():
            return self._server.answer(call, self._http.request(**self._server.request(call)))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
